package storage

// This file limits the threads that hung file systems can hold.
//
// A call to a file system that does not answer cannot be interrupted, and keeps an operating system
// thread. Go ends a program that has 10,000 of those. So a call must hold one of a limited
// number of slots, and waiting for one takes no thread. Each file system has its own slots, so that
// a hung one delays no other.

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	maxSlotsPerFileSystem = 16

	// maxSlots is the limit for the process.
	maxSlots = 512

	// Once the process has busySlots taken, each file system gets only maxSlotsWhenBusy.
	// The healthy ones then keep working even if a hundred others hang.
	busySlots        = 64
	maxSlotsWhenBusy = 4

	// hungAfter is how long a file system that has calls waiting may finish none, before it counts as hung.
	hungAfter = time.Second

	// maxLinks is how many links are followed to find the file system of a path. It is Linux's own limit.
	maxLinks = 40
)

// fileSystems returns the one scheduler of the process. Threads belong to the process, so a
// limit for each [Access] would not be a bound.
var fileSystems = sync.OnceValue(func() *slotScheduler { return &slotScheduler{queues: map[string]*slotQueue{}} })

// Do runs work, a function that uses the file system at l. Only a few such functions run at a time
// on each file system, so Do may first wait for a slot. If ctx ends meanwhile, Do returns its error.
// Once work has begun, Do waits for it whatever happens to ctx.
//
// work must wait for nothing but that file system. It must use no method of Access that takes a
// context, because that would wait for a second slot while it holds the first.
func (a *Access) Do(ctx context.Context, l Location, work func() error) error {
	slot, err := fileSystems().wait(ctx, l.Path)
	if err != nil {
		return err
	}
	defer slot.release()
	return work()
}

// FileSystem identifies the file system that a file's path is on, without following links.
// It does not touch that file system.
func (l Location) FileSystem() string {
	return fileSystems().mounts.fileSystemOf(l.Path)
}

// A slotScheduler hands out slots to call file systems.
type slotScheduler struct {
	mounts mountTable

	mu     sync.Mutex
	taken  int
	queues map[string]*slotQueue // only for the file systems that are in use
}

// A slotQueue holds the slots of one file system.
type slotQueue struct {
	taken int
	// waiting has a channel for each caller, oldest first. Closing it gives the caller a slot.
	waiting []chan struct{}
	// lastProgress is when a slot last began or ended.
	lastProgress time.Time
}

// A slot is the right to call one file system.
type slot struct {
	scheduler  *slotScheduler
	fileSystem string
}

// wait returns a slot on the file system that a path leads to. A link can lead from a healthy file
// system to a hung one, so each link is read with a slot of the file system that it is on.
func (s *slotScheduler) wait(ctx context.Context, path string) (slot, error) {
	for links := 0; ; links++ {
		candidate := slot{scheduler: s, fileSystem: s.mounts.fileSystemOf(path)}
		if err := candidate.acquire(ctx); err != nil {
			return slot{}, err
		}
		target, hasLink := followFirstLink(path)
		if !hasLink || links == maxLinks {
			return candidate, nil
		}
		candidate.release()
		path = target
	}
}

// followFirstLink replaces the first symbolic link in an absolute path with its target.
func followFirstLink(path string) (target string, hasLink bool) {
	elements := strings.Split(path, "/")
	parent := "/"
	for i, element := range elements {
		name := filepath.Join(parent, element)
		info, err := os.Lstat(name)
		if err != nil {
			return "", false
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			parent = name
			continue
		}

		target, err := os.Readlink(name)
		if !filepath.IsAbs(target) {
			target = filepath.Join(parent, target)
		}
		return filepath.Join(target, filepath.Join(elements[i+1:]...)), err == nil
	}
	return "", false
}

// isHung reports whether a new call to the file system of a path would wait behind calls that are stuck.
func (s *slotScheduler) isHung(path string) bool {
	fileSystem := s.mounts.fileSystemOf(path)
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queues[fileSystem]
	return q != nil && !s.hasRoom(q) && time.Since(q.lastProgress) > hungAfter
}

// hasRoom reports whether a file system may have another slot. The caller holds s.mu.
func (s *slotScheduler) hasRoom(q *slotQueue) bool {
	if q.taken < maxSlotsWhenBusy {
		return s.taken < maxSlots
	}
	return q.taken < maxSlotsPerFileSystem && s.taken < busySlots
}

// grantSlots gives slots to as many waiting callers as the limits allow. The caller holds s.mu.
func (s *slotScheduler) grantSlots() {
	for fileSystem, q := range s.queues {
		for len(q.waiting) > 0 && s.hasRoom(q) {
			close(q.waiting[0])
			q.waiting = q.waiting[1:]
			q.taken++
			q.lastProgress = time.Now()
			s.taken++
		}
		if q.taken == 0 && len(q.waiting) == 0 {
			delete(s.queues, fileSystem)
		}
	}
}

func (sl slot) acquire(ctx context.Context) error {
	s := sl.scheduler
	granted := make(chan struct{})

	s.mu.Lock()
	q := s.queues[sl.fileSystem]
	if q == nil {
		q = &slotQueue{}
		s.queues[sl.fileSystem] = q
	}
	q.waiting = append(q.waiting, granted)
	s.grantSlots()
	s.mu.Unlock()

	select {
	case <-granted:
		return nil
	case <-ctx.Done():
	}

	s.mu.Lock()
	position := slices.Index(q.waiting, granted)
	if position >= 0 {
		q.waiting = slices.Delete(q.waiting, position, position+1)
	}
	s.mu.Unlock()
	if position < 0 {
		sl.release() // It was granted just as ctx ended.
	}
	return ctx.Err()
}

// reacquire takes the slot again, for a file that is open. The wait cannot be cancelled,
// because even closing the file needs the slot.
func (sl slot) reacquire() {
	_ = sl.acquire(context.Background()) // That context never ends.
}

func (sl slot) release() {
	s := sl.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queues[sl.fileSystem]
	q.taken--
	q.lastProgress = time.Now()
	s.taken--
	s.grantSlots()
}

// A yieldingReader gives up its caller's slot while it reads, so that a slow sender holds none.
type yieldingReader struct {
	slot   slot
	reader io.Reader
}

func (r yieldingReader) Read(buffer []byte) (int, error) {
	r.slot.release()
	defer r.slot.reacquire()
	return r.reader.Read(buffer)
}
