package agent

// This file gives a task its secrets without writing them to disk, and keeps them out of its output.

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"syscall"

	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/mask"
	"github.com/berth-dispatch/berth/worker/agent/internal/pid1"
)

// secretEnv returns the task's secrets as NAME=value pairs. They must never be given to a container engine.
func (t *task) secretEnv() []string {
	var env []string
	for variable, value := range t.Secrets {
		env = append(env, variable+"="+value)
	}
	return env
}

// maskSecrets hides the task's secrets in all of its output that berth keeps. A stream's own
// file is the command's data, and is not changed. Call flush when the output has ended.
func (t *task) maskSecrets() (flush func()) {
	values := slices.Collect(maps.Values(t.Secrets))

	// Each stream has its own writer, because the other's output can arrive in the middle of a value.
	var stdout, stderr *mask.Writer
	if t.streams == nil {
		stdout = mask.NewWriter(t.output, values)
		stderr = mask.NewWriter(t.output, values)
		t.maskedStdout = stdout
		t.maskedStderr = stderr
	} else {
		stdout = t.streams.stdout.maskValues(values)
		stderr = t.streams.stderr.maskValues(values)
	}
	return func() {
		stdout.Flush()
		stderr.Flush()
	}
}

// maskValues hides some values in the stream's tail, and in what it adds to the attempt's output.
func (s *stream) maskValues(values []string) *mask.Writer {
	s.masker = mask.NewWriter(writerFunc(s.show), values)
	return s.masker
}

// A writerFunc is an [io.Writer] that cannot fail.
type writerFunc func(data []byte)

func (f writerFunc) Write(data []byte) (int, error) {
	f(data)
	return len(data), nil
}

// offerSecrets puts a task's secrets, if it has any, in a named pipe from which the init can read
// them once. What is in a pipe is only in memory. The attempt's folder keeps the node's other users out.
func (i *containerInit) offerSecrets(t *task) error {
	if len(t.Secrets) == 0 {
		return nil
	}

	path := t.dir.secretsPipe()
	_ = os.Remove(path) // An earlier executor may have left one.
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return err
	}
	// Opening it for writing alone would wait for the init.
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	i.secretsPipe = pipe
	if err := pipe.Chmod(0o644); err != nil { // The init runs as the container's user.
		return err
	}
	i.files = append(i.files, initFile{source: path, target: pid1.SecretsPath, isOurs: true})

	// The secrets may be more than a pipe holds. If the init never reads them, closing the pipe ends the write.
	encoded := pid1.EncodeSecrets(t.Secrets)
	go func() { _, _ = pipe.Write(encoded) }()
	return nil
}

// secretsWithoutInitError returns the error for a task with secrets that did not start under
// the init. Such a task is not tried without the init, so the error alone must show what is at fault.
func secretsWithoutInitError(initErr error) error {
	failure, engineWasAsked := errors.AsType[*initStartError](initErr)
	if engineWasAsked && !errors.Is(failure.err, errInitSilent) && !isAboutInit(failure.err) {
		return containerStartError(failure.action, failure.err)
	}
	return newTaskError(wire.BadSecret, fmt.Sprintf("only berth's init can pass secrets to a container, and %v; "+
		"the init needs a container engine on the same Linux machine as the agent", initErr))
}

// An initStartError is the failure to create or start a container whose init never ran.
type initStartError struct {
	action string
	err    error
}

func (e *initStartError) Error() string { return e.action + ": " + e.err.Error() }
func (e *initStartError) Unwrap() error { return e.err }
