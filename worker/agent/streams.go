package agent

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/stage"
)

// tailSize is how much of the end of each stream an executor's record keeps.
const tailSize = 10 << 10

// streams is the standard input, output and error of one executor.
type streams struct {
	stdin          *os.File // nil if it has none
	stdout, stderr stream
	output         io.Writer // the attempt's
}

// A stream goes to a file, or else to the attempt's output.
type stream struct {
	file *os.File
	to   io.Writer
	tail []byte
	err  error
}

func openStreams(area *stage.Area, e container.Executor, output io.Writer) (s *streams, err error) {
	s = &streams{stdout: stream{to: output}, stderr: stream{to: output}, output: output}
	if e.Stdin != "" {
		if s.stdin, err = area.Open(e.Stdin); err != nil {
			return s, fmt.Errorf("stdin: %s is not a file among the inputs, or one that an executor has left in a volume or an output", e.Stdin)
		}
	}
	if err := s.stdout.redirect(area, e.Stdout); err != nil {
		return s, fmt.Errorf("stdout: %w", err)
	}
	if e.Stderr != "" && path.Clean(e.Stderr) == path.Clean(e.Stdout) {
		s.stderr.file, s.stderr.to = s.stdout.file, s.stdout.file
	} else if err := s.stderr.redirect(area, e.Stderr); err != nil {
		return s, fmt.Errorf("stderr: %w", err)
	}
	return s, nil
}

func (s *stream) redirect(area *stage.Area, name string) (err error) {
	if name == "" {
		return nil
	}
	if s.file, err = area.Create(name); err == nil {
		s.to, err = s.file, s.file.Chmod(0o666)
	}
	return err
}

// Write never fails, so that the executor is not left with a broken pipe.
func (s *stream) Write(data []byte) (int, error) {
	if s.tail = append(s.tail, data[max(0, len(data)-tailSize):]...); len(s.tail) > 4*tailSize {
		s.tail = append(s.tail[:0], s.end()...)
	}
	if s.err == nil {
		_, s.err = s.to.Write(data)
	}
	return len(data), nil
}

func (s *stream) end() []byte { return s.tail[max(0, len(s.tail)-tailSize):] }

func (s *streams) failure() error {
	if err := cmp.Or(s.stdout.err, s.stderr.err); err != nil {
		return fmt.Errorf("its stdout or stderr could not be written: %w", err)
	}
	return nil
}

func (s *streams) record(result wire.Result) wire.ExecutorRecord {
	text := func(s *stream) string { return strings.ToValidUTF8(string(s.end()), "\ufffd") }
	return wire.ExecutorRecord{Started: cmp.Or(result.Started, result.Ended), Ended: result.Ended, ExitCode: *result.ExitCode, Stdout: text(&s.stdout), Stderr: text(&s.stderr)}
}

// close also gives the attempt's output the end of what went to files, which may have been data in bulk.
func (s *streams) close() {
	for _, each := range []*stream{&s.stdout, &s.stderr} {
		if each.file != nil {
			_, _ = s.output.Write(each.end()) // a spool takes everything
		}
	}
	for _, file := range []*os.File{s.stdin, s.stdout.file, s.stderr.file} {
		_ = file.Close() // it may be nil, or the other stream's too
	}
}
