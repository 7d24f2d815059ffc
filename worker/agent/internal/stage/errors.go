package stage

import (
	"errors"
	"fmt"
	"io/fs"
)

// ErrDispatcherUnreachable means that no dispatcher answered. It is never the container's fault.
var ErrDispatcherUnreachable = errors.New("the dispatcher cannot be reached")

// A transientError marks a failure that is worth retrying.
type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

func isTransient(err error) bool {
	_, ok := errors.AsType[transientError](err)
	return ok
}

// A fileError tells a user which input or output failed, and why.
type fileError struct {
	summary string
	cause   error
}

func (e *fileError) Error() string {
	cause := e.cause
	if pathErr, ok := errors.AsType[*fs.PathError](cause); ok {
		// Leave out the path on the node, which would mean nothing to the user.
		cause = pathErr.Err
	}
	return e.summary + ": " + cause.Error()
}

func (e *fileError) Unwrap() error { return e.cause }

// wrapFileError wraps cause in a [fileError] with a formatted summary. It returns nil if cause is nil.
func wrapFileError(cause error, format string, args ...any) error {
	if cause == nil {
		return nil
	}
	return &fileError{summary: fmt.Sprintf(format, args...), cause: cause}
}

// A firstError remembers the first error of a loop that carries on after failures.
type firstError struct{ err error }

func (f *firstError) add(err error) {
	if f.err == nil {
		f.err = err
	}
}
