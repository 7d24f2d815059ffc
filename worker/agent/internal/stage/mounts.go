package stage

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/lib/storage"
	"github.com/berth-dispatch/berth/lib/wire"
)

// folders returns those that must be there before a container starts. An output
// is not among them, since some commands insist on making their own.
func (a *Area) folders() []string {
	folders := slices.Clone(a.Volumes)
	for _, out := range a.Outputs {
		folder := path.Dir(out.Path) // which is the path itself if that ends in a slash
		if out.PathPrefix != "" {
			folder = baseOf(storage.Pattern(out))
		}
		folders = append(folders, folder)
	}
	return folders
}

// Mounts returns the paths to mount in a container, so that it sees all of the
// area and nothing of its image is hidden but by a volume or an input. Where the image
// has something in a folder, what the area has there is mounted one by one. inImage is asked about those.
func (a *Area) Mounts(inImage func(folder string) (bool, error)) (mounts []string, err error) {
	whole := map[string]bool{"/tmp": true} // no image keeps anything there
	for _, volume := range a.Volumes {
		whole[path.Clean(volume)] = true
	}
	for i, in := range a.Inputs {
		whole[path.Clean(in.Path)] = whole[path.Clean(in.Path)] || a.record.Inputs[i] == wire.Folder
	}
	err = fs.WalkDir(a.root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if !entry.IsDir() {
			if entry.Type().IsRegular() { // an engine would follow a link on the node
				mounts = append(mounts, "/"+name)
			}
			return nil
		}
		if !whole["/"+name] {
			if has, err := inImage("/" + name); has || err != nil {
				return err
			}
		}
		mounts = append(mounts, "/"+name)
		return fs.SkipDir
	})
	return mounts, err
}

func under(mounts []string, name string) bool {
	return slices.ContainsFunc(mounts, func(mount string) bool { return name == mount || strings.HasPrefix(name, mount+"/") })
}

// Collect copies the outputs that no mount covers out of a container that has ended.
// archive returns a path of it as a tar archive, or nil if there is no such path.
func (a *Area) Collect(mounts []string, archive func(name string) (io.ReadCloser, error)) error {
	for _, out := range a.Outputs {
		from, wanted := path.Clean(out.Path), func(name string) bool { return !under(mounts, name) }
		if out.PathPrefix != "" {
			pattern := storage.Pattern(out)
			from, wanted = baseOf(pattern), func(name string) bool { return !under(mounts, name) && covers(pattern, name) }
		}
		if under(mounts, from) {
			continue
		}
		if err := a.copyOut(archive, from, wanted); err != nil {
			return fault(err, "the output %s could not be copied out of the container", out.Path)
		}
	}
	return nil
}

func (a *Area) copyOut(archive func(string) (io.ReadCloser, error), from string, wanted func(string) bool) error {
	content, err := archive(from)
	if err != nil || content == nil {
		return err
	}
	twins, err := a.extract(tar.NewReader(content), from, wanted)
	err = errors.Join(err, content.Close())
	for i := 0; i < len(twins) && err == nil; i++ {
		err = a.copyOut(archive, twins[i], wanted)
	}
	return err
}

// extract takes an archive whose entries begin with the last name of from.
// It returns the hard links, whose content an archive has only under another name.
func (a *Area) extract(archive *tar.Reader, from string, wanted func(string) bool) (twins []string, err error) {
	for err == nil {
		var header *tar.Header
		if header, err = archive.Next(); err != nil {
			break
		}
		name := path.Clean("/" + header.Name)
		if from != "/" {
			_, name, _ = strings.Cut(name[1:], "/")
		}
		switch name = path.Join(from, name); {
		case !wanted(name):
		case header.Typeflag == tar.TypeLink && name != from:
			twins = append(twins, name)
		default:
			err = a.unpack(header, name, archive)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return twins, err
}

func (a *Area) unpack(header *tar.Header, name string, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return a.MakeFolder(name)
	case tar.TypeReg:
		file, err := a.Create(name)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Chmod(fs.FileMode(header.Mode)&0o111|0o666), file.Close())
	case tar.TypeSymlink:
		folder, err := a.resolve(path.Dir(name))
		if err := errors.Join(err, a.MakeFolder(path.Dir(name))); err != nil {
			return err
		}
		link := path.Join(folder, path.Base(name))
		_ = a.root.Remove(link) // an earlier executor may have left one
		return a.root.Symlink(header.Linkname, link)
	default:
		return nil
	}
}
