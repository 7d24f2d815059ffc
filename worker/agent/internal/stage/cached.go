package stage

// This file fetches an input by way of the node's cache. cached_listed.go and cached_web.go
// say, for each kind of source, how a file is downloaded and how a cached copy is revalidated.

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/cache"
)

// maxSharedTries is how many times a fetch tries to share a download before it makes its own.
// One try may find a stale copy, and the next then shares the download of the new version.
const maxSharedTries = 2

var (
	// errCopyUnusable means that the cached file is stale, or that its download was given up.
	errCopyUnusable = errors.New("the cached copy cannot be used")

	// errBypassCache means that the file is to be downloaded straight into the area.
	errBypassCache = errors.New("the file cannot be cached")
)

// A source is where a cached file comes from.
type source interface {
	// key identifies the file in the cache. It is empty if a change to the file could go unnoticed.
	key() string

	// download writes what the held file lacks.
	download(ctx context.Context, to *cacheWriter) error

	// revalidate asks, with this owner's access, whether a complete file is current. It returns errCopyUnusable if not.
	revalidate(ctx context.Context, hold *cache.Hold) error

	// attributes returns the time and the mode of a complete file's source.
	attributes(hold *cache.Hold) wire.Entry

	// abandon takes back what was added to the total of the progress, before the file is fetched in another way.
	abandon()
}

// UseCache makes the area fetch its inputs through the node's cache. It must be called before [Area.FetchInputs].
// canMount says whether every executor runs in a container. If not, read-only inputs are copies like the others.
func (a *Area) UseCache(session *cache.Session, canMount bool) {
	a.cache = session
	a.readOnly.isEnabled = canMount
}

// A cachedFetch puts one file in the area.
type cachedFetch struct {
	area     *Area
	item     inputItem
	source   source
	use      cache.Use
	progress *Progress

	// waitedBytes is how much of another attempt's download has been reported as progress.
	waitedBytes int64

	// wroteTwice is set once the file has begun to take space both in the cache and in the area.
	wroteTwice bool
}

// fetchThroughCache puts a file in the area, unless it returns errBypassCache.
func (a *Area) fetchThroughCache(ctx context.Context, item inputItem, progress *Progress) error {
	f := &cachedFetch{area: a, item: item, source: a.sourceOf(item, progress), use: cache.Copy, progress: progress}
	if a.mountsReadOnly(item.input) {
		f.use = cache.Mount
	}

	err := f.fetchShared(ctx)
	if isOutOfSpace(err) {
		// The cache must never be the reason that an input does not fit.
		freedAny := a.cache.FreeUnused()
		switch {
		case f.use == cache.Mount && freedAny:
			return f.fetchShared(ctx)
		case freedAny || f.wroteTwice:
			f.source.abandon()
			return errBypassCache
		}
	}
	if errors.Is(err, errBypassCache) {
		a.cache.MakeRoom(item.entry.Size)
	}
	return err
}

// fetchShared shares the file with other attempts if it can. Otherwise a read-only input gets a file of its own in the cache.
func (f *cachedFetch) fetchShared(ctx context.Context) error {
	key := f.source.key()
	for try := 0; key != "" && try < maxSharedTries; try++ {
		err := f.fetch(ctx, key)
		if !errors.Is(err, errCopyUnusable) {
			return err
		}
	}
	if f.use == cache.Mount {
		return f.fetch(ctx, "")
	}
	return errBypassCache
}

func (a *Area) sourceOf(item inputItem, progress *Progress) source {
	switch {
	case item.input.Content != nil:
		return inlineSource(*item.input.Content)
	case item.fromWeb:
		return &webSource{area: a, url: item.input.URL, progress: progress}
	default:
		return &listedSource{area: a, item: item, progress: progress}
	}
}

func isOutOfSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// fetch makes one try with the cache's file of the given key.
func (f *cachedFetch) fetch(ctx context.Context, key string) error {
	hold, err := f.area.cache.Hold(key, f.use)
	if err != nil {
		return err
	}
	err = f.fetchHeld(ctx, hold)
	if err != nil || f.use == cache.Copy {
		hold.Release()
	}
	return err
}

func (f *cachedFetch) fetchHeld(ctx context.Context, hold *cache.Hold) error {
	state, err := hold.Wait(ctx, f.reportWaited)
	if err != nil {
		return err
	}

	hasCopy := false
	switch state {
	case cache.Complete:
		err = f.source.revalidate(ctx, hold)
	case cache.MustDownload:
		hasCopy, err = f.download(ctx, hold)
	case cache.Dropped:
		err = errCopyUnusable
	}
	if err != nil {
		return err
	}

	if f.use == cache.Mount {
		size, err := f.area.linkReadOnly(ctx, hold.Path(), f.item.path)
		if state == cache.Complete {
			f.reportWaited(size)
		}
		return err
	}
	if !hasCopy {
		if err := f.copyOut(ctx, hold); err != nil {
			return err
		}
	}
	return f.area.copyAttributes(f.item.path, f.source.attributes(hold))
}

// reportWaited counts another attempt's download as this one's progress, so that a long wait does not look like a stall.
func (f *cachedFetch) reportWaited(bytes int64) {
	if bytes > f.waitedBytes {
		f.progress.FetchedBytes.Add(bytes - f.waitedBytes)
		f.waitedBytes = bytes
	}
}

// download completes the held file, and reports whether it wrote the area's copy along the way.
func (f *cachedFetch) download(ctx context.Context, hold *cache.Hold) (hasCopy bool, err error) {
	file, err := os.OpenFile(hold.Path(), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return false, err
	}
	w := &cacheWriter{hold: hold, file: file}
	if f.use == cache.Copy {
		w.createCopy = func() (*os.File, error) { return f.area.Create(f.item.path) }
	}

	err = f.source.download(ctx, w)
	f.wroteTwice = w.copy != nil
	if closeErr := w.close(); err == nil && closeErr != nil {
		hold.Drop() // Some of what counts as received may not have been written.
		return false, closeErr
	}
	if err != nil {
		// After a cancellation or a refusal, the next holder goes on with its own access. But if the
		// source is failing, fifty holders must not each wait for the others to use up their tries.
		isFailing := isTransient(err) || errors.Is(err, errFileChanged) || errors.Is(err, ErrDispatcherUnreachable)
		if isFailing && ctx.Err() == nil {
			hold.Drop()
		}
		return false, err
	}
	return w.copy != nil, commit(hold, f.source.attributes(hold))
}

// commit gives a whole file the attributes with which it is mounted, and offers it to the other holders.
func commit(hold *cache.Hold, source wire.Entry) error {
	// Its owner is the agent, and a container of any user must be able to read it.
	mode := fs.FileMode(0o644)
	isExecutable := source.Mode == 0 || source.Mode&0o111 != 0
	if isExecutable {
		mode = 0o755
	}

	info, err := os.Stat(hold.Path())
	if err == nil {
		err = errors.Join(os.Chmod(hold.Path(), mode), os.Chtimes(hold.Path(), time.Time{}, source.Modified))
	}
	if err != nil {
		hold.Drop()
		return err
	}
	hold.Commit(info.Size())
	return nil
}

// copyOut gives the area a file of its own with the content of the held one.
func (f *cachedFetch) copyOut(ctx context.Context, hold *cache.Hold) error {
	a := f.area
	if err := errors.Join(a.MakeFolder(path.Dir(f.item.path)), a.removeFile(f.item.path)); err != nil {
		return err
	}
	// No command has run yet, so the area has no links that could lead this path elsewhere.
	moved := hold.MoveOrMakeRoom(a.HostPath(f.item.path))
	if moved {
		return a.root.Chmod(relative(f.item.path), anyUser)
	}
	f.wroteTwice = true
	return a.copyIn(ctx, hold.Path(), f.item.path, f.progress)
}

// copyIn copies one of the node's files to a path in the area. The two share their blocks if the file system allows.
func (a *Area) copyIn(ctx context.Context, hostPath, name string, progress *Progress) error {
	from, err := os.Open(hostPath)
	if err != nil {
		return err
	}
	defer from.Close()

	to, err := a.Create(name)
	if err != nil {
		return err
	}
	return errors.Join(copyShared(ctx, from, to, progress), to.Close())
}

// A cacheWriter writes a download to the cache, and may write the area's copy at the same time.
type cacheWriter struct {
	hold *cache.Hold
	file *os.File

	// createCopy is nil if the attempt needs no copy. copy is nil unless startCopy has created it.
	createCopy func() (*os.File, error)
	copy       *os.File
}

// startCopy makes everything that is written go to the area's copy too, which is quicker
// than copying the file afterwards. It must be called before the file's first byte is written.
func (w *cacheWriter) startCopy() (err error) {
	if w.createCopy != nil && w.copy == nil && !w.hold.CopiesAreFree() {
		w.copy, err = w.createCopy()
	}
	return err
}

func (w *cacheWriter) WriteAt(data []byte, offset int64) (int, error) {
	if w.copy != nil {
		if _, err := w.copy.WriteAt(data, offset); err != nil {
			return 0, err
		}
	}
	return w.file.WriteAt(data, offset)
}

func (w *cacheWriter) Truncate(size int64) error {
	// After any truncation to nothing, ext4 writes the whole file out when it is closed.
	if info, err := w.file.Stat(); err == nil && info.Size() == size {
		return nil
	}
	if w.copy != nil {
		if err := w.copy.Truncate(size); err != nil {
			return err
		}
	}
	return w.file.Truncate(size)
}

func (w *cacheWriter) close() error {
	if w.copy == nil {
		return w.file.Close()
	}
	return errors.Join(w.file.Close(), w.copy.Close())
}

// An inlineSource is the content that a request gives for an input. It is never shared.
type inlineSource string

func (inlineSource) key() string                                   { return "" }
func (inlineSource) revalidate(context.Context, *cache.Hold) error { return nil }
func (inlineSource) attributes(*cache.Hold) wire.Entry             { return wire.Entry{} }
func (inlineSource) abandon()                                      {}

func (s inlineSource) download(_ context.Context, to *cacheWriter) error {
	_, err := to.WriteAt([]byte(s), 0)
	return err
}
