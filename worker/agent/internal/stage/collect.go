package stage

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

// An ArchiveFunc returns a path in a container as a tar archive. It returns nil
// and no error if the container has no such path.
type ArchiveFunc func(name string) (io.ReadCloser, error)

// A StoppedContainer is the container of an executor that has ended.
type StoppedContainer struct {
	Archive ArchiveFunc

	// AddedPaths lists what the container's own file system has and its image lacks. It can be slow.
	AddedPaths func() ([]string, error)

	// IsLast is set if no executor comes after this one.
	IsLast bool
}

// Collect copies into the area what is still needed of a container's own file system: the outputs,
// what their links lead to and, for later executors, the files that were copied in. It skips the
// mounts, which are in the area already.
func (v *View) Collect(stopped StoppedContainer) error {
	c := collector{area: v.area, archive: stopped.Archive, mounted: v.notCollected(), stale: pathSet{}, fetched: pathSet{}}
	for _, name := range v.copied {
		// A link is left as it is, because Podman would return its target.
		if !v.area.isLink(name) {
			c.stale[name] = true
		}
	}

	outputs := slices.Concat(v.area.files.Outputs, v.linkedOutputs)
	var forLater []string
	if !stopped.IsLast {
		forLater = slices.Sorted(maps.Keys(c.stale))
	}
	c.copyOutTogether(slices.Concat(forLater, c.plainSources(outputs)))
	if err := c.refresh(forLater); err != nil {
		return err
	}

	for _, output := range outputs {
		if err := c.collectOutput(output); err != nil {
			return wrapFileError(err, "the output %s could not be copied out of the container", output.Path)
		}
		// This comes second, because it depends on whether the output exists under its own name.
		for _, implied := range v.area.impliedPatterns(output) {
			if err := c.collectOutput(implied); err != nil {
				return wrapFileError(err, "the output %s could not be copied out of the container", output.Path)
			}
		}
	}
	return v.collectLinkTargets(c, stopped)
}

// A collector copies files out of a container.
type collector struct {
	area    *Area
	archive ArchiveFunc
	mounted pathSet

	// stale holds the files of which the container had a copy, which it may have changed or removed.
	stale pathSet

	// fetched holds the paths that have been copied out whole.
	fetched pathSet

	// matches chooses among the paths in an archive. If it is nil, all are copied.
	matches func(name string) bool

	// skipLimit is nil if any amount of an archive may be skipped.
	skipLimit *skipLimit
}

// refresh brings files that were copied into the container up to date.
func (c collector) refresh(names []string) error {
	for _, name := range names {
		if c.fetched[name] {
			continue
		}
		if err := c.copyOut(name); err != nil {
			return wrapFileError(err, "%s could not be copied out of the container", name)
		}
		c.fetched[name] = true
	}
	return nil
}

func (c collector) collectOutput(output container.Output) error {
	root := c.area.outputRoot(output)
	if c.mounted.covers(root) {
		return nil
	}

	// Docker returns a link as it is, so after each copy the path is resolved again, in case it now leads further.
	previous := ""
	for range maxLinks {
		source, err := c.area.realPath(root)
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ELOOP) {
			// A folder that the agent cannot read is in a mount, which needs no copy. A loop has nothing to copy.
			return nil
		}
		if err != nil {
			return err
		}

		isInArea := source == previous || c.fetched[source] || c.mounted.covers(source)
		isSystemPath := source != "/" && !container.CanStage(source)
		if isInArea || isSystemPath {
			return nil
		}

		c.matches = c.area.matcher(output, source)
		if err := c.copyOut(source); err != nil {
			return err
		}
		previous = source
		c.fetched[source] = !isPattern(output) // A pattern copies only its matches.
	}
	return nil
}

// wants reports whether a path in an archive should be copied.
func (c collector) wants(name string) bool {
	return !c.mounted.covers(name) && (c.matches == nil || c.matches(name))
}

// copyOut copies a file or folder from the container to the same path in the area.
func (c collector) copyOut(source string) error {
	if err := c.removeStale(source); err != nil {
		return err
	}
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

// removeStale removes the stale files that an archive of source will bring back, if the container still has them.
func (c collector) removeStale(source string) error {
	for name := range c.stale {
		if !isWithin(name, source) || !c.wants(name) {
			continue
		}
		delete(c.stale, name)
		if err := c.area.removeFile(name); err != nil {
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
			if err := c.skipLimit.skip(header, name == source); err != nil {
				return nil, err
			}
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
		return a.unpackFile(name, header, content)
	case tar.TypeSymlink:
		return a.unpackSymlink(name, header.Linkname)
	default:
		return nil
	}
}

// unpackFile keeps the file's time and its permissions, except that its owner may always read and write it.
func (a *Area) unpackFile(name string, header *tar.Header, content io.Reader) error {
	const ownerReadWrite = 0o600

	// An earlier executor may have left a link here, which must not be written through.
	if err := a.removeFile(name); err != nil {
		return err
	}
	file, err := a.Create(name)
	if err != nil {
		return err
	}
	_, copyErr := io.Copy(file, content)
	chmodErr := file.Chmod(fs.FileMode(header.Mode).Perm() | ownerReadWrite)
	if err := errors.Join(copyErr, chmodErr, file.Close()); err != nil {
		return err
	}

	resolved, err := a.resolve(name)
	if err != nil {
		return err
	}
	return a.root.Chtimes(resolved, time.Time{}, header.ModTime)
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
