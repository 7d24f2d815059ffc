package stage

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/berth-dispatch/berth/lib/storage"
)

// Copying a file directly on a shared file system is only an optimisation. If this
// node lacks the mount, or sees something other than the dispatcher does, the
// caller sends the file through the dispatcher instead.

// sharedCopyBytes is how much of a shared file is copied between checks for cancellation.
const sharedCopyBytes = 8 << 20

// locateShared returns the location of a file that this node can reach directly.
// The file must be within both storage.shared and storage.allow, even after its
// symbolic links are resolved.
func (a *Area) locateShared(remote remotePath) (storage.Location, bool) {
	if _, ok := locate(a.shared, a.files.Owner, remote); !ok {
		return storage.Location{}, false
	}
	return locate(a.allowed, a.files.Owner, remote)
}

// locate returns a file's location, and whether access lets the owner reach it on this machine.
func locate(access *storage.Access, owner string, remote remotePath) (storage.Location, bool) {
	base, err := access.Locate(owner, remote.url)
	if err != nil {
		return storage.Location{}, false
	}
	location, err := base.Join(remote.name)
	if err != nil {
		return storage.Location{}, false
	}
	return location, access.Reaches(location)
}

// openShared opens an input directly. It returns nil unless this node sees a file
// of the size that the dispatcher listed.
func (a *Area) openShared(from remotePath, listedSize int64) *os.File {
	location, ok := a.locateShared(from)
	if !ok {
		return nil
	}

	file, info, err := a.allowed.Read(location)
	if err != nil {
		return nil
	}
	if info.Size() != listedSize {
		_ = file.Close()
		return nil
	}
	return file
}

// copyShared copies a file in large steps, with no wrapper around either file. That
// lets the kernel move the data itself, and still allows progress and cancellation.
func copyShared(ctx context.Context, from, to *os.File, progress *Progress) error {
	for ctx.Err() == nil {
		n, err := io.CopyN(to, from, sharedCopyBytes)
		progress.FetchedBytes.Add(n)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// tryWriteShared tries to write an output directly, and reports whether it is now stored.
func (a *Area) tryWriteShared(ctx context.Context, file *os.File, size int64, to remotePath, executable bool) bool {
	location, ok := a.locateShared(to)
	if !ok || !a.isStillAllowed(ctx, to) {
		return false
	}

	writerID := a.dispatcher.Attempt.Container.String()
	content := newPartReader(ctx, file, part{size: size}, func() {})
	if err := a.allowed.Write(location, writerID, content, executable); err != nil {
		return false
	}

	// If the shared file system is not mounted here, the write went to the node's own
	// disk and would be lost with the node. It only counts if the dispatcher sees it too.
	listed, err := a.list(ctx, to)
	if err != nil {
		return false
	}
	written, err := os.Stat(location.Path)
	return err == nil && listed[0].Version == storage.Version(written)
}

// isStillAllowed asks the dispatcher whether the job may use a path, because
// storage.allow may have changed since the attempt started.
func (a *Area) isStillAllowed(ctx context.Context, remote remotePath) bool {
	_, err := a.list(ctx, remote)
	return err == nil || isNotFound(err)
}
