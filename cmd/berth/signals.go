package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// cancelOnHangUp returns a context that is also cancelled when the terminal
// closes. Under nohup it is not, because the user wants the program to go on.
func cancelOnHangUp(ctx context.Context) (context.Context, context.CancelFunc) {
	if signal.Ignored(syscall.SIGHUP) {
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}

// discardSignals keeps the given signals from killing the program. For SIGPIPE,
// the write that caused it returns an error instead.
//
// It does not use [signal.Ignore], because child processes would inherit that.
func discardSignals(signals ...os.Signal) {
	signal.Notify(make(chan os.Signal, 1), signals...)
}
