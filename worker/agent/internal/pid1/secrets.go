package pid1

import (
	"errors"
	"os"
	"slices"
	"syscall"
)

// An engine writes a container's environment to its disk, and shows it to anyone who
// inspects the container. So secrets bypass it: the init reads them from a named pipe.
const (
	// SecretsPath is that pipe. It carries NAME=value pairs that each end in a NUL, and then one more NUL.
	SecretsPath = Folder + "/secrets"

	// SecretsVariable is set if there are secrets to read. The command does not get it.
	SecretsVariable = "BERTH_INIT_SECRETS"
)

// EncodeSecrets returns what to write to [SecretsPath], given values by variable.
func EncodeSecrets(secrets map[string]string) []byte {
	var encoded []byte
	for variable, value := range secrets {
		encoded = append(encoded, variable+"="+value+"\x00"...)
	}
	return append(encoded, 0)
}

// loadSecrets adds the secrets to the environment that the command will inherit. It
// reports whether it got them all. The kernel's record of the init's own environment does not change.
func loadSecrets() bool {
	_ = os.Unsetenv(SecretsVariable) // This never fails.
	encoded, complete := readSecrets()
	if !complete {
		return false
	}

	for _, pair := range split(string(encoded), 0) {
		equals := slices.Index([]byte(pair), '=')
		if equals < 0 || os.Setenv(pair[:equals], pair[equals+1:]) != nil {
			return false
		}
	}
	return true
}

// readSecrets returns the contents of the pipe, without the two NULs at their end.
func readSecrets() (encoded []byte, complete bool) {
	// A blocking open would wait for ever if the agent had died.
	pipe, err := syscall.Open(SecretsPath, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, false
	}
	defer syscall.Close(pipe) //nolint:errcheck // Nothing was written.
	if err := syscall.SetNonblock(pipe, false); err != nil {
		return nil, false
	}

	var buffer [4096]byte
	for {
		length, err := syscall.Read(pipe, buffer[:])
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		if err != nil || length == 0 {
			return nil, false
		}
		encoded = append(encoded, buffer[:length]...)
		if end := len(encoded) - 2; end >= 0 && encoded[end] == 0 && encoded[end+1] == 0 {
			return encoded[:end], true
		}
	}
}
