package stage

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"

	"github.com/berth-dispatch/berth/lib/storage"
	"github.com/berth-dispatch/berth/lib/wire"
)

// Copying a file directly on a shared file system is only an optimisation. If this
// node lacks the mount, or sees something other than the dispatcher does, the
// caller sends the file through the dispatcher instead.

// sharedCopyBytes is how much of a shared file is copied between checks for cancellation.
const sharedCopyBytes = 8 << 20

// locateShared returns the location of a file that this node can reach directly.
// The file must be within both storage.shared and storage.allow, even after its
// symbolic links are resolved.
func (a *Area) locateShared(ctx context.Context, remote remotePath) (storage.Location, bool) {
	if _, ok := locate(ctx, a.shared, a.files.Owner, remote); !ok {
		return storage.Location{}, false
	}
	return locate(ctx, a.allowed, a.files.Owner, remote)
}

// locate returns a file's location, and whether access lets the owner reach it on this machine.
func locate(ctx context.Context, access *storage.Access, owner string, remote remotePath) (storage.Location, bool) {
	base, err := access.Locate(owner, remote.url)
	if err != nil {
		return storage.Location{}, false
	}
	location, err := base.Join(remote.name)
	if err != nil || location.Bucket != "" {
		return storage.Location{}, false
	}

	reaches := false
	err = access.Do(ctx, location, func() error {
		reaches = access.Reaches(location)
		return nil
	})
	return location, err == nil && reaches
}

// unlessCancelled runs work, a function that uses a shared file system, and returns its results.
// A call to a hung file system cannot be interrupted, so work is left running if ctx ends first.
func unlessCancelled(ctx context.Context, work func() (done bool, err error)) (bool, error) {
	type result struct {
		done bool
		err  error
	}
	ended := make(chan result, 1)
	go func() {
		done, err := work()
		ended <- result{done: done, err: err}
	}()

	select {
	case r := <-ended:
		return r.done, r.err
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// A likeness reports whether the file that this node sees can stand for the one that the dispatcher listed.
type likeness func(seen fs.FileInfo, listed wire.Entry) bool

func sameSize(seen fs.FileInfo, listed wire.Entry) bool { return seen.Size() == listed.Size }

// sameVersion is for a file that will be cached under the listed version. NFS can show a node an older one for a while.
func sameVersion(seen fs.FileInfo, listed wire.Entry) bool {
	return storage.Version(seen) == listed.Version
}

// tryReadShared copies an input directly, if this node sees a file like the listed one. It reports whether it did.
func (a *Area) tryReadShared(ctx context.Context, item inputItem, isLike likeness, to *os.File, progress *Progress) (bool, error) {
	if len(a.files.Shared) == 0 || item.source().isS3() {
		return false, nil
	}
	return unlessCancelled(ctx, func() (bool, error) {
		from, opened := a.openShared(ctx, item.source())
		if from == nil {
			return false, nil
		}
		defer from.Close()
		if !isLike(opened, item.entry) {
			return false, nil
		}

		if err := copyShared(ctx, from, to, progress); err != nil {
			return false, err
		}
		now, err := from.Stat()
		if err == nil && storage.Version(now) != storage.Version(opened) {
			return false, errFileChanged
		}
		return true, err
	})
}

// openShared opens an input directly. It returns nil if it cannot.
func (a *Area) openShared(ctx context.Context, from remotePath) (*os.File, fs.FileInfo) {
	location, ok := a.locateShared(ctx, from)
	if !ok {
		return nil, nil
	}
	file, info, err := a.allowed.Read(location)
	if err != nil {
		return nil, nil
	}
	return file, info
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
func (a *Area) tryWriteShared(ctx context.Context, file *os.File, size int64, to remotePath, attributes storage.Attributes) bool {
	// After a cancellation, the caller's other route fails at once with the same error.
	stored, _ := unlessCancelled(ctx, func() (bool, error) {
		return a.writeShared(ctx, file, size, to, attributes), nil
	})
	return stored
}

func (a *Area) writeShared(ctx context.Context, file *os.File, size int64, to remotePath, attributes storage.Attributes) bool {
	location, ok := a.locateShared(ctx, to)
	if !ok {
		return false
	}
	// Ask the dispatcher first, because storage.allow may have changed since the attempt started.
	before, err := a.list(ctx, to)
	if err != nil && !hasStatus(err, http.StatusNotFound) {
		return false
	}

	writerID := a.dispatcher.Attempt.Container.String()
	content := newPartReader(ctx, file, part{size: size}, func() {})
	if err := a.allowed.Store(ctx, location, writerID, content, attributes); err != nil {
		return false
	}

	// If the shared file system is not mounted here, the write went to the node's own
	// disk and would be lost with the node. It only counts if the dispatcher sees it too.
	after, err := a.list(ctx, to)
	if err != nil {
		return false
	}
	// An old file with the same size and time looks just like the new one, and proves nothing.
	if len(before) > 0 && before[0].Version == after[0].Version {
		return false
	}
	written, err := os.Stat(location.Path)
	return err == nil && after[0].Version == storage.Version(written)
}
