package pid1

// A command that must be the first process replaces the init. This
// file leaves a second process behind, to forward its requests for AWS credentials.

import (
	"os"
	"syscall"
)

const (
	// AWSModeVariable is [ThenExec] if the command of a container with a role must
	// replace the init. The command does not get it.
	AWSModeVariable = "BERTH_INIT_AWS"

	// modeForward is its value in the second process, whose standard input is the listener.
	modeForward = "forward"
)

func isForwarder() bool { return os.Getenv(AWSModeVariable) == modeForward }

// startForwarder starts that second process, if the container has a role.
func startForwarder() {
	_ = os.Unsetenv(AWSModeVariable) // This never fails.
	listener, ok := listenForAWS()
	if !ok {
		return
	}

	// Unlike os.Args, this starts with the dynamic loader if the program needs one.
	commandLine, err := os.ReadFile("/proc/self/cmdline")
	if err == nil {
		_, err = syscall.ForkExec("/proc/self/exe", split(string(commandLine), 0), &syscall.ProcAttr{
			Env:   []string{AWSModeVariable + "=" + modeForward},
			Files: []uintptr{uintptr(listener), 1, 2},
			Sys:   &syscall.SysProcAttr{Setsid: true},
		})
	}
	if err != nil {
		_, _ = os.Stderr.WriteString("berth: AWS credentials cannot be served in this container: " + err.Error() + "\n")
	}
}
