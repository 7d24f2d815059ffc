package frame

import (
	"errors"
	"io"
	"sync"
)

const (
	// On a stream, each frame begins with its kind, and then its length in three bytes.
	streamHeaderBytes = 4

	// maxStreamData has room for the largest environment that a program can be given.
	maxStreamData = 8 << 20
)

var errTooLong = errors.New("a frame is too long")

// A Stream carries frames on a pair of pipes. It reuses its buffers, because inside
// a container, garbage would count towards the container's memory limit.
type Stream struct {
	reader     io.Reader
	readBuffer []byte

	// mu guards the fields below.
	mu          sync.Mutex
	writer      io.Writer
	writeBuffer []byte
}

// NewStream returns a stream that reads frames from r and writes them to w.
func NewStream(r io.Reader, w io.Writer) *Stream {
	return &Stream{reader: r, writer: w, readBuffer: make([]byte, MaxData)}
}

// Read returns the next frame, whose data is valid until the next call. Only one goroutine may call it.
func (s *Stream) Read() (Frame, error) {
	header := s.readBuffer[:streamHeaderBytes]
	if _, err := io.ReadFull(s.reader, header); err != nil {
		return Frame{}, err
	}
	kind := Kind(header[0])
	length := int(header[1])<<16 | int(header[2])<<8 | int(header[3])
	if length > maxStreamData {
		return Frame{}, errTooLong
	}

	if length > len(s.readBuffer) {
		s.readBuffer = make([]byte, length)
	}
	data := s.readBuffer[:length]
	_, err := io.ReadFull(s.reader, data)
	return Frame{Kind: kind, Data: data}, err
}

// Write sends a frame. It is safe for concurrent use.
func (s *Stream) Write(f Frame) error {
	length := len(f.Data)
	if length > maxStreamData {
		return errTooLong
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.writeBuffer = append(s.writeBuffer[:0], byte(f.Kind), byte(length>>16), byte(length>>8), byte(length))
	s.writeBuffer = append(s.writeBuffer, f.Data...)
	_, err := s.writer.Write(s.writeBuffer)
	return err
}
