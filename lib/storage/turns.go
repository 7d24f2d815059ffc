package storage

// This file limits the threads that hung file systems can hold.
//
// A call to a file system that does not answer cannot be interrupted, and keeps an operating system
// thread. Go ends a program that has 10,000 of those. So a call first waits for a turn, which takes
// no thread. Each file system has its own turns, so that a hung one delays no other.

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
	maxTurnsPerFileSystem = 16

	// maxTurns is the limit for the process. Once maxSharedTurns are taken, a file system gets
	// only minTurns. The healthy ones then keep working even if a hundred others hang.
	maxTurns       = 512
	maxSharedTurns = 64
	minTurns       = 4

	// hungAfter is how long a file system that has calls waiting may finish none, before it counts as hung.
	hungAfter = time.Second

	// maxLinks is how many links are followed to find the file system of a path. It is Linux's own limit.
	maxLinks = 40
)

// fileSystems returns the one scheduler of the process. Threads belong to the process, so a
// limit for each [Access] would not be a bound.
var fileSystems = sync.OnceValue(func() *turnScheduler { return &turnScheduler{queues: map[string]*turnQueue{}} })

// Do runs calls, which uses the file system at l, when that file system has a turn free. If ctx
// ends first, Do returns its error. Once calls has begun, Do waits for it whatever happens to ctx.
//
// calls must wait for nothing but that file system, and must use no method of Access that takes a context.
func (a *Access) Do(ctx context.Context, l Location, calls func() error) error {
	turn, err := fileSystems().wait(ctx, l.Path)
	if err != nil {
		return err
	}
	defer turn.release()
	return calls()
}

// FileSystem identifies the file system that a file's path is on, without following links.
// It does not touch that file system.
func (l Location) FileSystem() string {
	return fileSystems().mounts.fileSystemOf(l.Path)
}

// A turnScheduler hands out turns to call file systems.
type turnScheduler struct {
	mounts mountTable

	mu     sync.Mutex
	taken  int
	queues map[string]*turnQueue // only for the file systems that are in use
}

// A turnQueue holds the turns of one file system.
type turnQueue struct {
	taken int
	// waiting has a channel for each caller, oldest first. Closing it gives the caller a turn.
	waiting []chan struct{}
	// lastProgress is when a turn last began or ended.
	lastProgress time.Time
}

// A turn is the right to call one file system.
type turn struct {
	scheduler  *turnScheduler
	fileSystem string
}

// wait returns a turn on the file system that a path leads to. A link can lead from a healthy file
// system to a hung one, so each link is read in a turn of the file system that holds it.
func (s *turnScheduler) wait(ctx context.Context, path string) (turn, error) {
	for links := 0; ; links++ {
		t := turn{scheduler: s, fileSystem: s.mounts.fileSystemOf(path)}
		if err := t.acquire(ctx); err != nil {
			return turn{}, err
		}
		target, hasLink := followFirstLink(path)
		if !hasLink || links == maxLinks {
			return t, nil
		}
		t.release()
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
func (s *turnScheduler) isHung(path string) bool {
	fileSystem := s.mounts.fileSystemOf(path)
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queues[fileSystem]
	return q != nil && !s.hasRoom(q) && time.Since(q.lastProgress) > hungAfter
}

// hasRoom reports whether a file system may have another turn. The caller holds s.mu.
func (s *turnScheduler) hasRoom(q *turnQueue) bool {
	if q.taken < minTurns {
		return s.taken < maxTurns
	}
	return q.taken < maxTurnsPerFileSystem && s.taken < maxSharedTurns
}

// grantTurns gives turns to as many waiting callers as the limits allow. The caller holds s.mu.
func (s *turnScheduler) grantTurns() {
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

func (t turn) acquire(ctx context.Context) error {
	s := t.scheduler
	granted := make(chan struct{})

	s.mu.Lock()
	q := s.queues[t.fileSystem]
	if q == nil {
		q = &turnQueue{}
		s.queues[t.fileSystem] = q
	}
	q.waiting = append(q.waiting, granted)
	s.grantTurns()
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
		t.release() // It was granted just as ctx ended.
	}
	return ctx.Err()
}

// reacquire takes a turn for a file that is open. It cannot be given up, because closing the file
// is a call too.
func (t turn) reacquire() {
	_ = t.acquire(context.Background()) // That context never ends.
}

func (t turn) release() {
	s := t.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queues[t.fileSystem]
	q.taken--
	q.lastProgress = time.Now()
	s.taken--
	s.grantTurns()
}

// A yieldingReader gives up its caller's turn while it reads, so that a slow sender holds none.
type yieldingReader struct {
	turn   turn
	reader io.Reader
}

func (r yieldingReader) Read(buffer []byte) (int, error) {
	r.turn.release()
	defer r.turn.reacquire()
	return r.reader.Read(buffer)
}
