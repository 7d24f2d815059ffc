package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"

	"github.com/berth-dispatch/berth/lib/host"
)

// The program's exit statuses. The run command has more, in run.go.
const (
	statusFailed   = 1
	statusUsage    = 2
	statusOrphaned = 3 // The agent gave up waiting for a dispatcher.
)

// An exitError makes the program exit with a particular status.
type exitError struct {
	status int
	// err is printed on standard error. If it is nil, the program exits silently.
	err error
}

func (e *exitError) Error() string {
	return fmt.Sprintf("status %d: %v", e.status, e.err)
}

// usageErrorf returns an error that says that the command line is wrong.
func usageErrorf(format string, args ...any) error {
	return &exitError{status: statusUsage, err: fmt.Errorf(format, args...)}
}

// withExitStatus gives err an exit status, unless it is nil or already has one.
func withExitStatus(status int, err error) error {
	if err == nil {
		return nil
	}
	if _, ok := errors.AsType[*exitError](err); ok {
		return err
	}
	return &exitError{status: status, err: explainError(err)}
}

// explainError rewords the standard library's errors that users often meet,
// because those do not say what to do. It returns other errors unchanged.
func explainError(err error) error {
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted")
	}
	if certErr, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the dispatcher's certificate is not trusted (%w); "+
			"set %s to a copy of %s from its state_dir, and connect with the host name in its advertise_url",
			certErr.Err, caFileVariable, host.CertFile)
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("cannot reach the dispatcher (%w); start one with berth serve, or set %s",
			urlErr.Err, urlVariable)
	}
	return err
}

// errorInFile puts a file's name in front of an error about its content.
func errorInFile(file string, err error) error {
	return fmt.Errorf("%s: %w", file, err)
}
