package stage

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/berth-dispatch/berth/lib/container"
)

// An ArchiveFunc returns a path in a container as a tar archive. It returns nil
// and no error if the container has no such path.
type ArchiveFunc func(name string) (io.ReadCloser, error)

// CollectOutputs copies outputs from the file system of a stopped container into
// the area. It skips whatever is under one of the mounts, which is in the area already.
func (a *Area) CollectOutputs(mounts []string, archive ArchiveFunc) error {
	for _, output := range a.files.Outputs {
		if err := a.collectOutput(output, mounts, archive); err != nil {
			return err
		}
		// This comes second, because it depends on whether the output exists under its own name.
		for _, implied := range a.impliedPatterns(output) {
			if err := a.collectOutput(implied, mounts, archive); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *Area) collectOutput(output container.Output, mounts []string, archive ArchiveFunc) error {
	c := collector{area: a, archive: archive, mounts: mounts}
	source := path.Clean(output.Path)
	if isPattern(output) {
		c.pattern = new(a.compilePattern(output))
		source = c.pattern.base
	}

	if isMounted(mounts, source) {
		return nil
	}
	return wrapFileError(c.copyOut(source), "the output %s could not be copied out of the container", output.Path)
}

// A collector copies one output out of a container.
type collector struct {
	area    *Area
	archive ArchiveFunc
	mounts  []string

	// pattern is nil unless the output's path has wildcards.
	pattern *pattern
}

// wants reports whether a path in an archive should be copied.
func (c collector) wants(name string) bool {
	if isMounted(c.mounts, name) {
		return false
	}
	return c.pattern == nil || c.pattern.covers(name)
}

// copyOut copies a file or folder from the container to the same path in the area.
func (c collector) copyOut(source string) error {
	content, err := c.archive(source)
	if err != nil || content == nil {
		return err
	}
	hardLinks, extractErr := c.extract(tar.NewReader(content), source)
	if err := errors.Join(extractErr, content.Close()); err != nil {
		return err
	}

	// An archive holds the data of a hard link under another name, which may have
	// been skipped. An archive of the link alone holds it as a regular file.
	for _, link := range hardLinks {
		if err := c.copyOut(link); err != nil {
			return err
		}
	}
	return nil
}

// extract unpacks the archive of source, except for its hard links, whose paths it returns.
func (c collector) extract(archive *tar.Reader, source string) (hardLinks []string, err error) {
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return hardLinks, nil
		}
		if err != nil {
			return nil, err
		}

		name := entryPath(source, header.Name)
		if !c.wants(name) {
			continue
		}
		if header.Typeflag == tar.TypeLink && name != source {
			hardLinks = append(hardLinks, name)
			continue
		}
		if err := c.area.unpack(header, name, archive); err != nil {
			return nil, err
		}
	}
}

// entryPath returns the container path of an entry in the archive of source. Entries
// begin with the last element of source, so the archive of /opt/app has "app/bin/tool".
func entryPath(source, entryName string) string {
	name := path.Clean("/" + entryName)
	if source != "/" {
		_, name, _ = strings.Cut(name[1:], "/")
	}
	return path.Join(source, name)
}

// unpack writes one entry of an archive into the area. It ignores devices and named pipes.
func (a *Area) unpack(header *tar.Header, name string, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return a.MakeFolder(name)
	case tar.TypeReg:
		return a.unpackFile(name, fs.FileMode(header.Mode), content)
	case tar.TypeSymlink:
		return a.unpackSymlink(name, header.Linkname)
	default:
		return nil
	}
}

// unpackFile keeps the file's execute permissions, and lets any user read and write it.
func (a *Area) unpackFile(name string, mode fs.FileMode, content io.Reader) error {
	const (
		executeBits   = 0o111
		readWriteBits = 0o666
	)

	file, err := a.Create(name)
	if err != nil {
		return err
	}
	_, copyErr := io.Copy(file, content)
	chmodErr := file.Chmod(mode&executeBits | readWriteBits)
	return errors.Join(copyErr, chmodErr, file.Close())
}

func (a *Area) unpackSymlink(name, target string) error {
	parent, err := a.resolve(path.Dir(name))
	if err != nil {
		return err
	}
	if err := a.MakeFolder(path.Dir(name)); err != nil {
		return err
	}

	link := path.Join(parent, path.Base(name))
	_ = a.root.Remove(link) // An earlier executor may have left a link with this name.
	return a.root.Symlink(target, link)
}
