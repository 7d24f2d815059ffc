// Package cache keeps the input files that a node has downloaded, so that later attempts need not download them again.
//
// It owns the files and the disk space that they take. It knows nothing of where they come
// from: package stage chooses the keys, downloads the content, and asks the source on every use
// whether the copy is still current and the owner may read it.
//
// Each attempt has a [Session], and takes a [Hold] on each file that it needs. A file is never
// evicted while it is held. Of the holders of an incomplete file, one at a time downloads it.
//
// The index is only in memory, and the files are not synced. A new agent therefore begins by
// deleting what the last one left, and can never serve a file that a crash cut short.
package cache

import (
	"container/list"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"
)

// A Cache is one node's cache of inputs. It is safe for concurrent use.
type Cache struct {
	dir string

	// capacityBytes is the node's disk, which the attempts' reservations and the cache share.
	capacityBytes int64

	// measure is replaced by tests.
	measure func(dir string) diskSpace

	// mu guards the fields below, and those of every entry and session.
	mu sync.Mutex

	// The folder is made when it is first needed. canClone is set if copies in it share their blocks.
	hasDir   bool
	canClone bool

	entries map[string]*entry
	// unused lists the complete entries that nobody holds, with the least recently used first.
	unused list.List
	// lastFileNumber names the files. No name is used twice.
	lastFileNumber int64

	bytes byteCounts

	// promisedBytes is the disk that all sessions have reserved. The cache does not grow into it.
	// claimedBytes is the part whose commands have started, for which it also shrinks: see [Session.Claim].
	promisedBytes int64
	claimedBytes  int64

	// lastMountedBytes is the size of the read-only inputs of the last attempt that had any.
	lastMountedBytes int64

	// watchdog is set while a check of the free space is scheduled.
	watchdog *time.Timer
}

// byteCounts holds the total size of the entries, and of those that are in each of three conditions.
type byteCounts struct {
	total      int64
	mounted    int64
	unused     int64
	incomplete int64
}

// An entry is one file of the cache.
type entry struct {
	key  string
	path string

	// sizeBytes is the space that the whole file takes. It is zero until that is known.
	sizeBytes int64

	// holders counts the holds, and mounters those of them that are for read-only inputs.
	holders  int
	mounters int

	// downloader is the holder whose turn it is to write the file, or nil.
	downloader *Hold
	isComplete bool

	// isDropped is set once the entry has left the index. Its file goes with its last holder.
	isDropped bool

	// wasShared is set if the file was complete while others could find it.
	wasShared bool

	// changed is closed and replaced when there is news for the holders that wait.
	changed chan struct{}

	// unusedElement is the entry's element of Cache.unused, or nil.
	unusedElement *list.Element

	download Download

	// readers lists the owners to whom the source has sent some of the content.
	readers []string
}

// New returns an empty cache in dir, for a node with the given amount of disk. The caller
// must delete whatever an earlier agent left in dir before the cache is used.
func New(dir string, capacityBytes int64) *Cache {
	return &Cache{dir: dir, capacityBytes: capacityBytes, measure: measureDisk, entries: map[string]*entry{}}
}

// Clear deletes everything in the cache's folder. No session may be open.
func (c *Cache) Clear() error {
	c.FreeUnused()

	c.mu.Lock()
	defer c.mu.Unlock()
	c.hasDir = false
	return os.RemoveAll(c.dir)
}

// FreeUnused deletes every file that no attempt is using, and reports whether there was any.
func (c *Cache) FreeUnused() bool {
	c.mu.Lock()
	defer c.mu.Unlock()

	hadUnused := c.unused.Len() > 0
	for c.unused.Len() > 0 {
		c.evictOldest()
	}
	return hadUnused
}

// The caller of each method below must hold c.mu.

func (c *Cache) ensureDir() error {
	if c.hasDir {
		return nil
	}
	// Every user may read the files, so only the folder keeps the node's other users out.
	if err := os.Mkdir(c.dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	c.hasDir = true
	c.canClone = canClone(c.dir)
	return nil
}

// findOrAdd returns the entry with the given key. The empty key gives a new entry that nobody else can find.
func (c *Cache) findOrAdd(key string) *entry {
	if e, ok := c.entries[key]; ok {
		return e
	}

	c.lastFileNumber++
	e := &entry{
		key:       key,
		path:      filepath.Join(c.dir, strconv.FormatInt(c.lastFileNumber, 10)),
		isDropped: key == "",
		changed:   make(chan struct{}),
	}
	if !e.isDropped {
		c.entries[key] = e
	}
	return e
}

// update changes an entry, and keeps the totals and the list of unused entries in step with it.
func (c *Cache) update(e *entry, change func()) {
	c.count(e, -e.sizeBytes)
	if e.unusedElement != nil {
		c.unused.Remove(e.unusedElement)
		e.unusedElement = nil
	}

	change()

	isWorthKeeping := e.isComplete && !e.isDropped
	if e.holders == 0 && !isWorthKeeping {
		c.unindex(e)
		_ = os.Remove(e.path) // It may never have been made. Whatever stays is deleted with the folder.
		return
	}
	c.count(e, e.sizeBytes)
	if e.holders == 0 {
		e.unusedElement = c.unused.PushBack(e)
		c.watchFreeSpace()
	}
}

func (c *Cache) count(e *entry, bytes int64) {
	c.bytes.total += bytes
	if e.mounters > 0 {
		c.bytes.mounted += bytes
	}
	if e.holders == 0 {
		c.bytes.unused += bytes
	}
	if !e.isComplete {
		c.bytes.incomplete += bytes
	}
}

// unindex keeps later attempts from finding an entry.
func (c *Cache) unindex(e *entry) {
	if !e.isDropped {
		e.isDropped = true
		delete(c.entries, e.key)
	}
}

func (c *Cache) evictOldest() {
	oldest, _ := c.unused.Front().Value.(*entry)
	c.update(oldest, func() { c.unindex(oldest) })
}

// wakeWaiters makes the holders that wait for an entry look at it again.
func (e *entry) wakeWaiters() {
	close(e.changed)
	e.changed = make(chan struct{})
}
