package pid1

// A command such as systemd must be the first process, but needs the init to get its secrets or its
// AWS role. The init then replaces itself with the command. If there is a role, it first starts
// a second process, the forwarder, which passes on the requests for credentials in its place.

import (
	"errors"
	"os"
	"syscall"
)

const (
	// ModeVariable is set if the init is not to supervise the command. The command does not get it.
	ModeVariable = "BERTH_INIT_MODE"

	// ModeReplace is its value if the command is to replace the init.
	ModeReplace = "replace"

	// modeForward is its value in the forwarder, whose standard input is the listener.
	modeForward = "forward"
)

func isForwarder() bool { return os.Getenv(ModeVariable) == modeForward }

// startForwarder starts the forwarder, if the container has a role.
func startForwarder() {
	listener, ok := listenForAWS()
	if !ok {
		return
	}

	// Unlike os.Args, this starts with the dynamic loader if the program needs one.
	commandLine, err := os.ReadFile("/proc/self/cmdline")
	if err == nil {
		_, err = syscall.ForkExec("/proc/self/exe", split(string(commandLine), 0), &syscall.ProcAttr{
			Env:   []string{ModeVariable + "=" + modeForward},
			Files: []uintptr{uintptr(listener), 1, 2},
			Sys:   &syscall.SysProcAttr{Setsid: true},
		})
	}
	if err != nil {
		_, _ = os.Stderr.WriteString("berth: AWS credentials cannot be served in this container: " + err.Error() + "\n")
	}
}

// becomeCommand replaces the init with a command whose program is given by its path. It returns only if that fails.
func becomeCommand(agent reporter, command []string) (status int) {
	const (
		statusCannotExecute = 126
		statusNotFound      = 127
	)
	_ = os.Unsetenv(ModeVariable) // This never fails.
	startForwarder()

	agent.send(factStarted, 0) // Nothing can be sent afterwards.
	err := syscall.Exec(command[0], command, os.Environ())

	_, _ = os.Stderr.WriteString("berth: it could not be started: exec: " + command[0] + ": " + err.Error() + "\n")
	if errors.Is(err, syscall.ENOENT) {
		return statusNotFound
	}
	return statusCannotExecute
}
