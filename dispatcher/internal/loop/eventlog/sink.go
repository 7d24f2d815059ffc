package eventlog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"syscall"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/storage"
)

// A sink appends events to one log, as lines of JSON.
//
// A regular file is opened again for each write, so that its owner can rotate or
// remove it. A named pipe is kept open, because closing it would give its reader
// an end of file.
type sink struct {
	log     model.EventLog
	storage *storage.Access
	pipe    *os.File // nil unless the log has turned out not to be a regular file

	// inSync is true if the file is known to end exactly where the database says.
	// It is false at first and after any failure, when the file may already have
	// some of the next events.
	inSync bool
}

// checkWritable opens a log that is new or has failed, and writes nothing. That
// saves reading events from the database for a log that cannot take them.
func (s *sink) checkWritable(ctx context.Context) error {
	if s.inSync || s.pipe != nil {
		return nil
	}
	return s.appendToFile(ctx, nil)
}

// append writes events, and syncs them to disk. After a failure, the next call
// must start with the same events, so that those already written can be skipped.
func (s *sink) append(ctx context.Context, events []api.Event) error {
	if len(events) == 0 {
		return nil
	}
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	for _, event := range events {
		_ = encoder.Encode(event) // an event always encodes
	}

	var err error
	if s.pipe == nil {
		err = s.appendToFile(ctx, lines.Bytes())
	}
	// This is not an else, because appendToFile may have just found that the log is a pipe.
	if s.pipe != nil {
		err = s.writeToPipe(lines.Bytes())
	}
	s.inSync = err == nil
	return err
}

// writeToPipe writes one line at a time. A short write to a pipe is atomic, so
// the reader never gets half an event.
func (s *sink) writeToPipe(lines []byte) error {
	for line := range bytes.Lines(lines) {
		if _, err := s.pipe.Write(line); err != nil {
			s.closePipe()
			return err
		}
	}
	return nil
}

// appendToFile opens the log, and appends the lines if it is a regular file.
// Otherwise it writes nothing, and leaves the log open in s.pipe.
func (s *sink) appendToFile(ctx context.Context, lines []byte) error {
	location, err := s.storage.Locate(s.log.Owner, s.log.Path)
	if err != nil {
		return err
	}
	return s.storage.Do(ctx, location, func() error { return s.openAndAppend(location, lines) })
}

func (s *sink) openAndAppend(location storage.Location, lines []byte) error {
	// Without O_NONBLOCK, opening a pipe would block until it had a reader.
	file, err := s.storage.Open(location, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK)
	if errors.Is(err, syscall.ENXIO) {
		return errors.New("it is a pipe with no reader")
	}
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return errors.Join(err, file.Close())
	}
	if !info.Mode().IsRegular() {
		s.pipe = file
		return nil
	}
	if len(lines) == 0 {
		return file.Close()
	}

	if !s.inSync {
		// The extra byte shows whether a complete earlier copy starts on a line of its own.
		tail, err := s.readTail(location, info.Size(), int64(len(lines))+1)
		if err != nil {
			return errors.Join(err, file.Close())
		}
		lines = skipWritten(lines, tail)
	}
	_, err = file.Write(lines)
	return errors.Join(err, file.Sync(), file.Close())
}

// readTail returns the last maxBytes of a file, or all of it if it is shorter.
func (s *sink) readTail(location storage.Location, fileSize, maxBytes int64) ([]byte, error) {
	length := min(fileSize, maxBytes)
	if length == 0 {
		return nil, nil
	}
	file, err := s.storage.Open(location, os.O_RDONLY|syscall.O_NONBLOCK)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	tail := make([]byte, length)
	_, err = file.ReadAt(tail, fileSize-length)
	return tail, err
}

// skipWritten returns what must be appended so that a file that ends with tail
// ends with lines, with no event repeated. An earlier try may have written any
// part of lines before it failed, even half a line.
func skipWritten(lines, tail []byte) []byte {
	// Drop one line of the tail at a time, until what is left is the start of lines.
	// If the file ends with a newline, then at worst the empty string matches.
	for {
		if unwritten, ok := bytes.CutPrefix(lines, tail); ok {
			return unwritten
		}
		_, laterLines, found := bytes.Cut(tail, []byte("\n"))
		if !found {
			// The file ends in the middle of a line that somebody else wrote.
			return append([]byte("\n"), lines...)
		}
		tail = laterLines
	}
}

func (s *sink) closePipe() {
	if s.pipe != nil {
		_ = s.pipe.Close() // nothing is buffered, so nothing can be lost
		s.pipe = nil
	}
}
