package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/term"

	"github.com/berth-dispatch/berth/lib/client"
)

// followTerminal describes the terminal on standard output, and reports its later sizes until ctx ends.
func followTerminal(ctx context.Context) *client.Terminal {
	// Listen first, so that no change after the first size is missed.
	changes := make(chan os.Signal, 1)
	signal.Notify(changes, syscall.SIGWINCH)

	sizes := make(chan client.TerminalSize)
	go func() {
		defer signal.Stop(changes)
		for {
			select {
			case <-changes:
			case <-ctx.Done():
				return
			}
			select {
			case sizes <- terminalSize():
			case <-ctx.Done():
				return
			}
		}
	}()
	return &client.Terminal{Type: os.Getenv("TERM"), Size: terminalSize(), Resizes: sizes}
}

// terminalSize returns zeros if the size is not known.
func terminalSize() client.TerminalSize {
	columns, rows, _ := term.GetSize(syscall.Stdout)
	return client.TerminalSize{Rows: uint16(rows), Columns: uint16(columns)}
}

// A rawTerminal is standard input and standard output, in raw mode: no key has its usual meaning.
// It enters that mode only when it is first used, so Ctrl-C still interrupts berth while it is connecting.
type rawTerminal struct {
	mu       sync.Mutex
	original *term.State // nil until raw mode is entered
	restored bool
}

func (r *rawTerminal) Read(buffer []byte) (int, error) {
	if err := r.enterRawMode(); err != nil {
		return 0, err
	}
	return os.Stdin.Read(buffer)
}

func (r *rawTerminal) Write(data []byte) (int, error) {
	if err := r.enterRawMode(); err != nil {
		return 0, err
	}
	return os.Stdout.Write(data)
}

func (r *rawTerminal) enterRawMode() error {
	r.mu.Lock()
	defer r.mu.Unlock()

	if r.restored {
		return os.ErrClosed
	}
	if r.original != nil {
		return nil
	}
	original, err := term.MakeRaw(syscall.Stdin)
	if err != nil {
		return fmt.Errorf("putting the terminal in raw mode: %w", err)
	}
	r.original = original
	return nil
}

// restore leaves raw mode for good.
func (r *rawTerminal) restore() {
	r.mu.Lock()
	defer r.mu.Unlock()

	r.restored = true
	if r.original != nil {
		_ = term.Restore(syscall.Stdin, r.original) // This fails only if the terminal has gone.
	}
}
