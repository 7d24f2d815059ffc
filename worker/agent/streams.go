package agent

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/mask"
	"github.com/berth-dispatch/berth/worker/agent/internal/stage"
)

const (
	// tailBytes is how much of the end of each stream is kept for an executor's record.
	tailBytes = 10 << 10

	// maxRecentBytes is how far a stream's buffer grows before it is cut back to
	// tailBytes. The extra room avoids moving the tail on every write.
	maxRecentBytes = 4 * tailBytes
)

// streams holds the standard input, output and error of one executor.
type streams struct {
	// stdin is nil if the executor has no standard input.
	stdin  *os.File
	stdout stream
	stderr stream

	attemptOutput io.Writer
}

// newStreams returns streams that write to the attempt's output.
func newStreams(attemptOutput io.Writer) *streams {
	return &streams{
		stdout:        stream{log: attemptOutput},
		stderr:        stream{log: attemptOutput},
		attemptOutput: attemptOutput,
	}
}

// redirect opens the files that an executor names for its streams. The caller must
// call close afterwards, even if redirect fails.
func (s *streams) redirect(area *stage.Area, executor container.Executor) error {
	if executor.Stdin != "" {
		file, err := area.Open(executor.Stdin)
		if err != nil {
			return fmt.Errorf("stdin: %s is not a file among the inputs, "+
				"or one that an executor has left in a volume or an output", executor.Stdin)
		}
		s.stdin = file
	}

	if err := s.stdout.redirect(area, executor.Stdout); err != nil {
		return fmt.Errorf("stdout: %w", err)
	}
	if err := s.stderr.redirect(area, executor.Stderr); err != nil {
		return fmt.Errorf("stderr: %w", err)
	}

	// Two streams that go to one file must share its offset, or they would overwrite each other.
	if isSameFile(s.stdout.file, s.stderr.file) {
		_ = s.stderr.file.Close()
		s.stderr.file = s.stdout.file
	}

	if s.stdout.file != nil {
		s.stdout.live = newLiveCopy(s.attemptOutput, "stdout", executor.Stdout)
	}
	if s.stderr.file != nil {
		s.stderr.live = newLiveCopy(s.attemptOutput, "stderr", executor.Stderr)
	}
	return nil
}

// isSameFile reports whether two open files are one. It is false if either is nil.
func isSameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// usesFiles reports whether any of the streams is redirected.
func (s *streams) usesFiles() bool {
	return s.stdin != nil || s.stdout.file != nil || s.stderr.file != nil
}

// writeError returns an error if some of the executor's output could not be written.
func (s *streams) writeError() error {
	if err := cmp.Or(s.stdout.err, s.stderr.err); err != nil {
		return fmt.Errorf("its stdout or stderr could not be written: %w", err)
	}
	return nil
}

// record describes the executor's run. The result must have an exit code.
func (s *streams) record(result wire.Result) wire.ExecutorRecord {
	return wire.ExecutorRecord{
		Started:  cmp.Or(result.Started, result.Ended), // A command that could not start has only an end time.
		Ended:    result.Ended,
		ExitCode: *result.ExitCode,
		Stdout:   s.stdout.tailText(),
		Stderr:   s.stderr.tailText(),
	}
}

// close closes the files, once the end of each redirected stream is in the attempt's output.
func (s *streams) close() {
	for _, output := range []*stream{&s.stdout, &s.stderr} {
		if output.live != nil {
			output.live.close()
		}
	}

	// Closing a nil file, or the same file twice, only returns an error.
	for _, file := range []*os.File{s.stdin, s.stdout.file, s.stderr.file} {
		_ = file.Close()
	}
}

// A stream is an executor's standard output or standard error.
//
// It needs no lock. One goroutine of the runtime writes to it, and the attempt's
// goroutine reads it only after cleanUp has waited for that goroutine.
type stream struct {
	// log is the attempt's output.
	log io.Writer

	// file is nil unless the stream is redirected.
	file *os.File

	// live is nil unless the stream is redirected.
	live *liveCopy

	// masker is nil unless the executor has secrets. It hides them, and passes the rest to [stream.show].
	masker *mask.Writer

	recent tailBuffer

	// err is the first error from file. Nothing more is written to it after that.
	err error
}

// redirect sends the stream to a new file in the area. It does nothing if name is empty.
//
// The file is not opened for appending. Cromwell's script uses tee to write its output both
// to the stream and to this same file, which is harmless only if each writer has its own offset.
func (s *stream) redirect(area *stage.Area, name string) error {
	if name == "" {
		return nil
	}

	file, err := area.Create(name)
	if err != nil {
		return err
	}
	s.file = file
	return file.Chmod(0o666) // Create makes the file executable, which captured output should not be.
}

// Write never returns an error, so that the executor does not get a broken pipe.
func (s *stream) Write(data []byte) (int, error) {
	if s.file != nil && s.err == nil {
		_, s.err = s.file.Write(data)
	}
	if s.masker != nil {
		return s.masker.Write(data)
	}
	s.show(data)
	return len(data), nil
}

// show adds data to the stream's tail, and to the attempt's output.
func (s *stream) show(data []byte) {
	s.recent.write(data)
	if s.live != nil {
		s.live.write(data)
	} else {
		_, _ = s.log.Write(data) // Writing to an attempt's output never fails.
	}
}

// tailText returns the tail as valid UTF-8. The tail can be binary, or begin in the middle of a character.
func (s *stream) tailText() string {
	return strings.ToValidUTF8(string(s.recent.tail()), "\ufffd")
}

// A tailBuffer keeps the last tailBytes that were written to it. Its zero value is empty.
type tailBuffer struct{ data []byte }

func (b *tailBuffer) write(data []byte) {
	b.data = append(b.data, lastBytes(data, tailBytes)...)
	if len(b.data) > maxRecentBytes {
		b.data = append(b.data[:0], b.tail()...)
	}
}

func (b *tailBuffer) tail() []byte { return lastBytes(b.data, tailBytes) }

func (b *tailBuffer) reset() { b.data = b.data[:0] }

func lastBytes(data []byte, n int) []byte {
	return data[max(0, len(data)-n):]
}
