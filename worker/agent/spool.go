package agent

import (
	"os"
	"sync"

	"github.com/berth-dispatch/berth/lib/wire"
)

// A spool buffers an attempt's output on disk until the dispatcher has stored it.
//
// Its file is a ring buffer: the byte at offset n of the output is at position
// n % Capacity of the file. A command can therefore print without limit, and never
// waits for the dispatcher. When the ring is full, the oldest output is overwritten.
//
// The runtime's goroutines write to a spool while the connection reads from it.
type spool struct {
	path string

	// onWrite is called after each write, while mu is held. It must not block or take a lock.
	onWrite func()

	// mu guards the fields below, and the contents of the file.
	mu      sync.Mutex
	offsets spoolOffsets

	// file is opened on first use, so an attempt with no output costs no file.
	file *os.File

	// err is the first I/O error that caused output to be lost.
	err error
}

// spoolOffsets says which part of the output a spool's file holds. It is saved in result.json.
type spoolOffsets struct {
	// Capacity is the maximum size of the file, in bytes.
	Capacity int64 `json:"capacity"`

	// Size is the number of bytes ever written, including those that were dropped.
	Size int64 `json:"size"`

	// KeptFrom is the offset of the oldest byte that can still be read.
	KeptFrom int64 `json:"kept"`
}

// Write never returns an error, so that a full disk does not break the command's
// pipe. Output that cannot be written to the file is dropped.
func (s *spool) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()

	start := s.offsets.Size
	s.offsets.Size += int64(len(data))
	s.offsets.KeptFrom = max(s.offsets.KeptFrom, s.offsets.Size-s.offsets.Capacity)

	// If data is larger than the ring, only its end is kept.
	from := max(start, s.offsets.KeptFrom)
	if err := s.accessRing((*os.File).WriteAt, data[from-start:], from); err != nil {
		s.dropAll(err)
	}

	s.onWrite()
	return len(data), nil
}

// readChunk returns the output that starts at an offset. If that has been dropped,
// the chunk starts at the oldest byte that is kept. It is empty if nothing is kept.
func (s *spool) readChunk(offset int64) *wire.Chunk {
	s.mu.Lock()
	defer s.mu.Unlock()

	offset = max(offset, s.offsets.KeptFrom)
	data := make([]byte, min(s.offsets.Size-offset, wire.MaxChunk))
	if err := s.accessRing((*os.File).ReadAt, data, offset); err != nil {
		s.dropAll(err)
		return &wire.Chunk{Offset: s.offsets.Size}
	}
	return &wire.Chunk{Offset: offset, Data: data}
}

// accessRing reads or writes data at an offset of the output, wrapping around at the
// end of the ring. The caller must hold s.mu.
func (s *spool) accessRing(readOrWrite func(*os.File, []byte, int64) (int, error), data []byte, offset int64) error {
	if s.file == nil {
		file, err := os.OpenFile(s.path, os.O_CREATE|os.O_RDWR, 0o600)
		if err != nil {
			return err
		}
		s.file = file
	}

	position := offset % s.offsets.Capacity
	beforeWrap := min(int64(len(data)), s.offsets.Capacity-position)
	if _, err := readOrWrite(s.file, data[:beforeWrap], position); err != nil {
		return err
	}
	_, err := readOrWrite(s.file, data[beforeWrap:], 0)
	return err
}

// dropAll gives up on all the output so far, because the file cannot be trusted
// after an I/O error. Later output may still be kept. The caller must hold s.mu.
func (s *spool) dropAll(err error) {
	s.offsets.KeptFrom = s.offsets.Size
	if s.err == nil {
		s.err = err
	}
}

func (s *spool) snapshot() spoolOffsets {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.offsets
}

// size returns the number of bytes ever written.
func (s *spool) size() int64 {
	return s.snapshot().Size
}

// firstError returns the first I/O error that caused output to be lost, or nil.
func (s *spool) firstError() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// close is called once the dispatcher has stored the output, so an error no longer matters.
func (s *spool) close() {
	s.mu.Lock()
	defer s.mu.Unlock()

	if s.file != nil {
		_ = s.file.Close()
	}
}
