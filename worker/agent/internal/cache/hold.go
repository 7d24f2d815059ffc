package cache

import (
	"context"
	"os"
	"slices"
	"syscall"
	"time"
)

// progressInterval is how often a holder that waits is told how far the download is.
const progressInterval = 250 * time.Millisecond

// A Hold keeps one file from being evicted. It belongs to one goroutine at a time.
type Hold struct {
	cache      *Cache
	entry      *entry
	use        Use
	isReleased bool
}

// A Download describes the content of a file, and how much of it has arrived. If its
// downloader is cancelled, the next holder reads it to go on from there.
type Download struct {
	// ReceivedBytes says how much of each part is in the file.
	ReceivedBytes []int64

	// The rest is what a web server said about the file. Other sources have their version in the key.
	ETag      string
	Validator string
	Encoding  string
	Location  string
	Modified  time.Time
	SizeBytes int64
}

// A State is what a holder finds when its wait is over.
type State int

const (
	// Complete means that the whole file is there.
	Complete State = iota

	// MustDownload means that it is this holder's turn to write the file. The turn
	// ends with [Hold.Commit], or passes to another holder with [Hold.Release].
	MustDownload

	// Dropped means that the file is of no use, and the holder must release it.
	Dropped
)

// Wait waits while another holder downloads the file. Now and then it calls onProgress with the number of bytes so far.
func (h *Hold) Wait(ctx context.Context, onProgress func(bytes int64)) (State, error) {
	for {
		state, changed := h.stateOrClaim()
		if changed == nil {
			return state, nil
		}

		select {
		case <-ctx.Done():
			return Dropped, ctx.Err()
		case <-changed:
		case <-time.After(progressInterval):
			onProgress(writtenBytes(h.entry.path))
		}
	}
}

// stateOrClaim returns the file's state, and makes this holder the downloader if the file
// needs one. While another holder is downloading, it returns a channel on which to wait instead.
func (h *Hold) stateOrClaim() (State, <-chan struct{}) {
	h.cache.mu.Lock()
	defer h.cache.mu.Unlock()

	e := h.entry
	switch {
	case e.downloader == h:
		return MustDownload, nil
	case e.isDropped:
		return Dropped, nil
	case e.isComplete:
		return Complete, nil
	case e.downloader == nil:
		e.downloader = h
		return MustDownload, nil
	default:
		return Dropped, e.changed
	}
}

// writtenBytes counts a file's blocks. Its length would mislead, because its parts are written at once.
func writtenBytes(path string) int64 {
	const statBlockBytes = 512
	var stat syscall.Stat_t
	if err := syscall.Stat(path, &stat); err != nil {
		return 0
	}
	return stat.Blocks * statBlockBytes
}

// Path returns where the file is. Only the holder whose turn it is may create or change it.
func (h *Hold) Path() string { return h.entry.path }

// Download returns the file's description. Only the holder whose turn it is may change it. The
// others may read it once the file is complete.
func (h *Hold) Download() *Download { return &h.entry.download }

// CopiesAreFree reports whether a copy of the file would share its blocks, and so take no time and no space.
func (h *Hold) CopiesAreFree() bool {
	h.cache.mu.Lock()
	defer h.cache.mu.Unlock()
	return h.cache.canClone
}

// Admit makes room for a file of the given size, and reports whether the cache can keep it. It always
// can if the file is to be mounted. Otherwise there must be room for both the file and a copy.
func (h *Hold) Admit(sizeBytes int64) bool {
	c := h.cache
	c.mu.Lock()
	defer c.mu.Unlock()

	e := h.entry
	c.update(e, func() { e.sizeBytes = roundUpToBlock(sizeBytes) })
	if e.mounters > 0 {
		c.evictFor(demand{reservedBytes: c.claimedBytes})
		return true
	}
	return c.tryEvictFor(demand{reservedBytes: c.promisedBytes, writingBytes: e.sizeBytes})
}

// Commit declares that the whole file has been written, and has the given size.
func (h *Hold) Commit(sizeBytes int64) {
	c := h.cache
	c.mu.Lock()
	defer c.mu.Unlock()

	e := h.entry
	c.update(e, func() {
		e.sizeBytes = roundUpToBlock(sizeBytes)
		e.isComplete = true
		e.wasShared = !e.isDropped
		e.downloader = nil
	})
	e.wakeWaiters()
}

// Drop keeps the file from being given to anyone else. Those that are using it already may go on.
func (h *Hold) Drop() {
	h.cache.mu.Lock()
	defer h.cache.mu.Unlock()

	h.cache.unindex(h.entry)
	h.entry.wakeWaiters()
}

// MoveOrMakeRoom prepares for a copy of a complete file at the path to, where nothing may be yet. If the cache has no room to
// keep the file beside that copy, and nobody else holds it, it moves the file itself there, and reports true.
func (h *Hold) MoveOrMakeRoom(to string) (moved bool) {
	c := h.cache
	c.mu.Lock()
	defer c.mu.Unlock()

	e := h.entry
	copying := demand{reservedBytes: c.promisedBytes, writingBytes: e.sizeBytes}
	if !e.isDropped && c.tryEvictFor(copying) {
		return false
	}

	// A link that a finished attempt failed to delete would let the new owner change that attempt's file.
	if e.holders == 1 && hasOneName(e.path) && os.Rename(e.path, to) == nil {
		c.unindex(e)
		return true
	}
	c.evictFor(copying)
	return false
}

func hasOneName(path string) bool {
	var stat syscall.Stat_t
	return syscall.Stat(path, &stat) == nil && stat.Nlink == 1
}

// AddReader records that the source has sent some of the file's content to an owner.
func (h *Hold) AddReader(owner string) {
	h.cache.mu.Lock()
	defer h.cache.mu.Unlock()

	if !slices.Contains(h.entry.readers, owner) {
		h.entry.readers = append(h.entry.readers, owner)
	}
}

// HasReader reports whether [Hold.AddReader] has been called for an owner.
func (h *Hold) HasReader(owner string) bool {
	h.cache.mu.Lock()
	defer h.cache.mu.Unlock()
	return slices.Contains(h.entry.readers, owner)
}

// Release ends the hold. An incomplete file is kept only if another holder can finish it. Releasing twice does nothing.
func (h *Hold) Release() {
	h.cache.mu.Lock()
	defer h.cache.mu.Unlock()
	h.release()
}

// release is Release for a caller that holds the cache's lock.
func (h *Hold) release() {
	if h.isReleased {
		return
	}
	h.isReleased = true

	e := h.entry
	h.cache.update(e, func() {
		e.holders--
		if h.use == Mount {
			e.mounters--
		}
	})
	if e.downloader == h {
		e.downloader = nil
		e.wakeWaiters()
	}
}
