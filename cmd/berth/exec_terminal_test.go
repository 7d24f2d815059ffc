package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/term"

	"github.com/berth-dispatch/berth/lib/realpart"
)

// A terminalExec is a berth exec that runs in a real terminal.
type terminalExec struct {
	execTarget
	process *exec.Cmd

	// keyboard is the test's end of the terminal, and device is berth's.
	keyboard, device *os.File
	original         *term.State

	mu     sync.Mutex
	screen strings.Builder
}

func (e execTarget) startInTerminal() *terminalExec {
	keyboard, device, err := pty.Open()
	must(e, err)
	e.Cleanup(func() {
		_ = device.Close()
		_ = keyboard.Close()
	})
	must(e, pty.Setsize(keyboard, &pty.Winsize{Rows: 31, Cols: 101}))

	t := &terminalExec{execTarget: e, process: e.server.command("exec", e.id.String()), keyboard: keyboard, device: device}
	t.original = t.mode()
	t.process.Env = append(t.process.Env, "TERM=vt220")
	t.process.Stdin = device
	t.process.Stdout = device
	t.process.Stderr = device
	t.process.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	must(e, t.process.Start())
	e.Cleanup(func() { _ = t.process.Process.Kill() })
	go func() { _, _ = io.Copy(t, keyboard) }()

	realpart.Eventually(e, func() error {
		if *t.mode() == *t.original {
			return fmt.Errorf("the terminal is not in raw mode, and shows %q", t.text())
		}
		return nil
	})
	return t
}

func (t *terminalExec) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.screen.Write(data)
}

func (t *terminalExec) text() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.screen.String()
}

func (t *terminalExec) mode() *term.State {
	state, err := term.GetState(int(t.device.Fd()))
	must(t, err)
	return state
}

func (t *terminalExec) press(keys string) {
	_, err := t.keyboard.WriteString(keys)
	must(t, err)
}

func (t *terminalExec) await(phrase string) {
	t.Helper()
	realpart.Eventually(t, func() error {
		if !strings.Contains(t.text(), phrase) {
			return fmt.Errorf("the terminal shows %q, want %q", t.text(), phrase)
		}
		return nil
	})
}

func (t *terminalExec) expectEnd(status int) {
	t.Helper()
	_ = t.process.Wait() // The status says more.
	assertEqual(t, t.process.ProcessState.ExitCode(), status)
	if *t.mode() != *t.original {
		t.Error("the terminal was left in raw mode")
	}
}

func testExecInTerminal(e execTarget) {
	shell := e.startInTerminal()
	shell.press("echo $TERM $(stty size)\r")
	shell.await("vt220 31 101\r\n")

	must(e, pty.Setsize(shell.keyboard, &pty.Winsize{Rows: 300, Cols: 120}))
	shell.press(`until [ "$(stty size)" = "300 120" ]; do sleep 0.02; done; echo re''sized` + "\r")
	shell.await("resized")

	job := newSleeper()
	shell.press(job.String() + "\r")
	job.await(e.T, true)
	shell.press("\x03") // Ctrl-C
	job.await(e.T, false)
	shell.press("exit 9\r")
	shell.expectEnd(9)

	// A job has a process group of its own, which must be ended too.
	shell = e.startInTerminal()
	shell.press(job.String() + " &\r")
	job.await(e.T, true)
	must(e, shell.process.Process.Signal(syscall.SIGTERM))
	shell.expectEnd(statusCancelled)
	job.await(e.T, false)
}
