package agent

import (
	"os"
	"sync"

	"github.com/berth-dispatch/berth/lib/wire"
)

// A spool keeps the end of an attempt's output, in a file that it writes as a ring.
type spool struct {
	path   string
	notify func()

	mu sync.Mutex
	extent
	file *os.File // nil until it is needed
	err  error    // the first that lost output
}

// An extent says how to read a spool's file.
type extent struct {
	Capacity int64 `json:"capacity"`
	Size     int64 `json:"size"` // of all that was ever written
	Kept     int64 `json:"kept"` // the offset before which it is lost
}

// Write never fails, so that a full disk does not break the container's pipe.
// What cannot be kept is dropped, like what does not fit.
func (s *spool) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	start, end := s.Size, s.Size+int64(len(data))
	s.Size, s.Kept = end, max(s.Kept, end-s.Capacity)
	from := max(start, s.Kept)
	if err := s.around(data[from-start:], from, (*os.File).WriteAt); err != nil {
		s.lose(err)
	}
	s.notify()
	return len(data), nil
}

func (s *spool) lose(err error) {
	if s.Kept = s.Size; s.err == nil {
		s.err = err
	}
}

// around reads or writes at an offset of the output, wrapping at the end of the file.
func (s *spool) around(data []byte, offset int64, transfer func(*os.File, []byte, int64) (int, error)) (err error) {
	if s.file == nil {
		if s.file, err = os.OpenFile(s.path, os.O_CREATE|os.O_RDWR, 0o600); err != nil {
			return err
		}
	}
	at := offset % s.Capacity
	first := min(int64(len(data)), s.Capacity-at)
	if _, err = transfer(s.file, data[:first], at); err == nil {
		_, err = transfer(s.file, data[first:], 0)
	}
	return err
}

// chunk returns the output from an offset, or from the first byte after it that
// is kept. It is empty if all the rest is lost.
func (s *spool) chunk(from int64) *wire.Chunk {
	s.mu.Lock()
	defer s.mu.Unlock()
	from = max(from, s.Kept)
	data := make([]byte, min(s.Size-from, wire.MaxChunk))
	if err := s.around(data, from, (*os.File).ReadAt); err != nil {
		s.lose(err)
		return &wire.Chunk{Offset: s.Size}
	}
	return &wire.Chunk{Offset: from, Data: data}
}

func (s *spool) snapshot() extent {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.extent
}

func (s *spool) size() int64 { return s.snapshot().Size }

func (s *spool) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

func (s *spool) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file != nil {
		_ = s.file.Close() // the dispatcher has what was in it
	}
}
