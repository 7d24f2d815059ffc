package cache

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/berth-dispatch/berth/lib/realpart"
)

// Sizes in these tests are in blocks, on a disk of 100.
const diskBlocks = 100

// A fixture is a cache on a pretend disk, which holds only the cache and otherBlocks.
type fixture struct {
	*Cache
	t           *testing.T
	otherBlocks atomic.Int64
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{Cache: New(filepath.Join(t.TempDir(), "cache"), diskBlocks*blockBytes), t: t}
	f.measure = func(dir string) diskSpace {
		space := diskSpace{totalBytes: diskBlocks * blockBytes, freeBytes: (diskBlocks - f.otherBlocks.Load()) * blockBytes}
		files, _ := filepath.Glob(dir + "/*")
		for _, file := range files {
			if info, err := os.Stat(file); err == nil {
				space.freeBytes -= info.Size()
			}
		}
		return space
	}
	t.Cleanup(func() { f.FreeUnused() })
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) hold(s *Session, key string, use Use) (*Hold, State) {
	f.t.Helper()
	h, err := s.Hold(key, use)
	f.must(err)
	state, err := h.Wait(f.t.Context(), func(int64) {})
	f.must(err)
	return h, state
}

// fetch holds a file, and writes it if it is missing and the cache admits it.
func (f *fixture) fetch(s *Session, key string, blocks int64, use Use) *Hold {
	f.t.Helper()
	h, state := f.hold(s, key, use)
	if state == MustDownload && h.Admit(blocks*blockBytes) {
		f.must(os.WriteFile(h.Path(), make([]byte, blocks*blockBytes), 0o600))
		h.Commit(blocks * blockBytes)
	}
	return h
}

// run is a whole attempt with one input.
func (f *fixture) run(key string, blocks int64, use Use) {
	f.t.Helper()
	s := f.Begin(0)
	h := f.fetch(s, key, blocks, use)
	if use == Copy {
		h.Release()
	}
	s.End()
}

// keys returns the keys in the index, or a complaint if the folder has other files.
func (f *fixture) keys() string {
	f.mu.Lock()
	defer f.mu.Unlock()

	var keys []string
	for key := range f.entries {
		keys = append(keys, key)
	}
	if files, _ := os.ReadDir(f.dir); len(files) != len(keys) {
		return "files that the index lacks"
	}
	slices.Sort(keys)
	return strings.Join(keys, " ")
}

func (f *fixture) expect(want string) {
	f.t.Helper()
	if got := f.keys(); got != want {
		f.t.Fatalf("the cache has %q, want %q", got, want)
	}
}

func (f *fixture) await(want string) {
	f.t.Helper()
	realpart.Eventually(f.t, func() error {
		if f.keys() != want {
			return os.ErrExist
		}
		return nil
	})
}

func TestTheLeastRecentlyUsedFileIsEvictedAtHalfOfTheDisk(t *testing.T) {
	f := newFixture(t)
	for _, key := range []string{"a", "b", "c", "d", "a"} {
		f.run(key, 10, Copy)
	}
	f.expect("a b c d")
	f.run("e", 10, Copy)
	f.expect("a c d e")
}

func TestAFileThatCannotBeKeptEvictsNothing(t *testing.T) {
	f := newFixture(t)
	f.run("a", 10, Copy)
	f.run("huge", 40, Copy)
	f.expect("a")
}

func TestReservationsEvictOnlyWhatIsUnused(t *testing.T) {
	f := newFixture(t)
	running := f.Begin(0)
	f.fetch(running, "mounted", 20, Mount)
	f.run("old", 10, Copy)
	f.run("new", 10, Copy)

	large := f.Begin(65 * blockBytes)
	f.expect("mounted new old") // One of them may be its input.
	large.Claim()
	f.expect("mounted new")
	f.run("more", 16, Copy)
	f.expect("mounted new")

	f.Begin(35 * blockBytes).Claim()
	f.FreeUnused()
	f.expect("mounted")
	running.End()
	f.await("")
}

func TestTheCacheShrinksAsTheDiskFills(t *testing.T) {
	f := newFixture(t)
	f.run("a", 10, Copy)
	f.run("b", 10, Copy)
	f.otherBlocks.Store(70)
	f.await("b")
	f.otherBlocks.Store(85)
	f.await("")
}

func TestAHugeReadOnlyInputLastsFromOneContainerToTheNext(t *testing.T) {
	f := newFixture(t)
	f.run("huge", 80, Mount)
	f.Begin(5 * blockBytes).Claim()
	f.expect("huge")
}

func TestAFileIsMovedIfThereIsNoRoomToCopyIt(t *testing.T) {
	f := newFixture(t)
	f.run("a", 30, Copy)
	destination := filepath.Join(t.TempDir(), "copy")

	s := f.Begin(80 * blockBytes)
	first := f.fetch(s, "a", 30, Copy)
	second := f.fetch(s, "a", 30, Copy)
	if first.MoveOrMakeRoom(destination) {
		t.Fatal("it was moved while another attempt held it")
	}
	first.Release()
	if !second.MoveOrMakeRoom(destination) {
		t.Fatal("it was not moved")
	}
	second.Release()
	f.expect("")
	_, err := os.Stat(destination)
	f.must(err)
}

func TestAPartialFileIsHandedOverOrDeleted(t *testing.T) {
	f := newFixture(t)
	s := f.Begin(0)
	first, _ := f.hold(s, "a", Copy)
	f.must(os.WriteFile(first.Path(), []byte("part"), 0o600))
	second, err := s.Hold("a", Copy)
	f.must(err)

	first.Release()
	state, err := second.Wait(t.Context(), func(int64) {})
	f.must(err)
	if state != MustDownload {
		t.Fatalf("the next holder found the state %d", state)
	}
	f.expect("a")

	second.Release()
	f.expect("")
	if f.bytes != (byteCounts{}) {
		t.Errorf("an empty cache counts %+v", f.bytes)
	}
}

func TestOnlyAFileThatWasNeverSharedIsPrivate(t *testing.T) {
	f := newFixture(t)
	s := f.Begin(0)
	defer s.End()

	f.fetch(s, "cached", 16, Mount)
	f.fetch(s, "changed at its source", 16, Mount).Drop()
	f.fetch(s, "", 2, Mount)
	if got := s.PrivateBytes(); got != 2*blockBytes {
		t.Errorf("%d bytes are private, want %d", got, 2*blockBytes)
	}
}
