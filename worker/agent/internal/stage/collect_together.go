package stage

// This file fetches several files of one folder with a single archive. Each call to
// an engine mounts the container anew, which takes Podman a large part of a second.

import (
	"archive/tar"
	"errors"
	"maps"
	"path"

	"github.com/berth-dispatch/berth/lib/container"
)

const (
	// minFetchedTogether is how many paths of one folder make it worth reading the rest of the folder too.
	minFetchedTogether = 3

	// The folder's other files can be huge. For each wanted path, these allow
	// about as much unwanted reading as a call of its own would have cost.
	skippedEntriesPerPath = 200
	skippedBytesPerPath   = 4 << 20
)

// errFetchSingly abandons the archive of a folder. No user sees it.
var errFetchSingly = errors.New("the folder's files must be fetched one by one")

// plainSources returns where the outputs that are neither patterns nor mounted are in the container.
func (c collector) plainSources(outputs []container.Output) []string {
	var sources []string
	for _, output := range outputs {
		if isPattern(output) || c.mounted.covers(path.Clean(output.Path)) {
			continue
		}
		source, err := c.area.realPath(output.Path)
		if err == nil && container.CanStage(source) && !c.mounted.covers(source) {
			sources = append(sources, source)
		}
	}
	return sources
}

// copyOutTogether fetches those of the paths that share a folder with enough others, and adds them to
// c.fetched. It reports no errors, because the caller then fetches each remaining path by itself.
func (c collector) copyOutTogether(names []string) {
	byFolder := map[string]pathSet{}
	for _, name := range names {
		folder := path.Dir(name)
		if byFolder[folder] == nil {
			byFolder[folder] = pathSet{}
		}
		byFolder[folder][name] = true
	}

	for folder, wanted := range byFolder {
		if folder == "/" || len(wanted) < minFetchedTogether {
			continue
		}
		c.matches = wanted.covers
		c.skipLimit = &skipLimit{entries: len(wanted) * skippedEntriesPerPath, bytes: int64(len(wanted)) * skippedBytesPerPath}
		err := c.copyOut(folder)
		if err == nil {
			maps.Copy(c.fetched, wanted)
		}
	}
}

// A skipLimit is how much more of a folder's archive may be read without being wanted.
type skipLimit struct {
	entries int
	bytes   int64
}

// skip counts an unwanted entry, and returns an error if the archive should be
// abandoned. isTop is set for the entry of the folder itself.
func (l *skipLimit) skip(header *tar.Header, isTop bool) error {
	if l == nil {
		return nil
	}
	l.entries--
	l.bytes -= header.Size

	// If the container has put a link in the folder's place, Docker's archive has only that link.
	isReplaced := isTop && header.Typeflag != tar.TypeDir
	if isReplaced || l.entries < 0 || l.bytes < 0 {
		return errFetchSingly
	}
	return nil
}
