package eventlog

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"syscall"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/storage"
)

// A sink appends to one file. A plain file is opened anew for each write, so it
// may be rotated or removed; a pipe is kept open, so that its reader sees no end.
type sink struct {
	model.EventLog
	storage *storage.Access
	pipe    *os.File
	sure    bool // the file ends where the stored cursor says
}

// reach tries a file that is new or has failed, so that no events are read for one that cannot take them.
func (s *sink) reach() error {
	if s.sure || s.pipe != nil {
		return nil
	}
	return s.appendToFile(nil)
}

// append makes the events durable. After a failure it must be given the same events again, and perhaps more.
func (s *sink) append(events []api.Event) (err error) {
	if len(events) == 0 {
		return nil
	}
	var lines bytes.Buffer
	for _, e := range events {
		_ = json.NewEncoder(&lines).Encode(e) // an event always encodes
	}
	if s.pipe == nil {
		err = s.appendToFile(lines.Bytes())
	}
	if s.pipe != nil {
		err = s.writeToPipe(lines.Bytes())
	}
	s.sure = err == nil
	return err
}

// writeToPipe writes a line at a time, since a pipe takes a short write whole or not at all.
func (s *sink) writeToPipe(lines []byte) error {
	for line := range bytes.Lines(lines) {
		if _, err := s.pipe.Write(line); err != nil {
			s.close()
			return err
		}
	}
	return nil
}

// appendToFile leaves anything but a plain file open in s.pipe, and unwritten.
func (s *sink) appendToFile(lines []byte) error {
	location, err := s.storage.Locate(s.Owner, s.Path)
	if err != nil {
		return err
	}
	file, err := s.storage.Open(location, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK)
	if errors.Is(err, syscall.ENXIO) {
		return errors.New("it is a pipe with no reader")
	}
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		s.pipe = file
		return nil
	}
	if len(lines) == 0 {
		return errors.Join(err, file.Close())
	}
	if err == nil && !s.sure {
		lines, err = s.withoutRepeats(location, info, lines)
	}
	if err == nil {
		_, err = file.Write(lines)
	}
	return errors.Join(err, file.Sync(), file.Close())
}

// withoutRepeats drops what a write that failed, or was never recorded, has left of the lines at the end of the file.
func (s *sink) withoutRepeats(location storage.Location, info fs.FileInfo, lines []byte) ([]byte, error) {
	tail := make([]byte, min(info.Size(), int64(len(lines))+1))
	if len(tail) == 0 {
		return lines, nil
	}
	file, err := s.storage.Open(location, os.O_RDONLY|syscall.O_NONBLOCK)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if _, err := file.ReadAt(tail, info.Size()-int64(len(tail))); err != nil {
		return nil, err
	}
	for rest, more := tail, true; more; _, rest, more = bytes.Cut(rest, []byte("\n")) {
		if bytes.HasPrefix(lines, rest) { // the empty rest of a file that ends a line, if nothing else
			return lines[len(rest):], nil
		}
	}
	return append([]byte("\n"), lines...), nil // another's line is unfinished
}

func (s *sink) close() {
	if s.pipe != nil {
		_ = s.pipe.Close() // all that it took is with its reader
		s.pipe = nil
	}
}
