package host

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A dispatcher writes these files in its state folder, so that commands on the same machine can
// reach it with no configuration.
const (
	URLFile   = "url"         // The dispatcher's URL.
	TokenFile = "admin.token" // An admin token.
	CertFile  = "tls.crt"     // The TLS certificate, if the dispatcher generated its own.
)

// StateDir returns the default for the state_dir setting: $XDG_STATE_HOME/berth, or
// ~/.local/state/berth if that variable is not an absolute path. It does not make the folder.
func StateDir() (string, error) {
	base := os.Getenv("XDG_STATE_HOME")
	if filepath.IsAbs(base) {
		return filepath.Join(base, "berth"), nil
	}

	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("there is no default state folder (%w); set state_dir", err)
	}
	return filepath.Join(home, ".local", "state", "berth"), nil
}

// WriteFile creates or replaces a file that only this user can read. After a crash the file has
// either its old contents or all of the new, and the new are on disk when WriteFile returns. The
// file's folder must exist.
func WriteFile(path string, data []byte) error {
	dir := filepath.Dir(path)
	temp, err := os.CreateTemp(dir, ".new-*")
	if err != nil {
		return err
	}

	if err := writeAndClose(temp, data); err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	if err := os.Rename(temp.Name(), path); err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return SyncDir(dir)
}

// writeAndClose writes data to disk, and closes the file even if that fails.
func writeAndClose(file *os.File, data []byte) error {
	_, writeErr := file.Write(data)
	syncErr := file.Sync()
	closeErr := file.Close()
	return errors.Join(writeErr, syncErr, closeErr)
}

// SyncDir writes a folder's list of entries to disk. Until that is done, a crash can undo the
// creation, renaming or removal of a file in it, even if the file itself was synced.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// A LockedError is the error from [LockDir] when another process holds the lock.
type LockedError struct {
	// Dir is the folder that is locked.
	Dir string

	// PID is the process that holds the lock, or 0 if that is not known.
	PID int
}

// Error names the folder and the process.
func (e *LockedError) Error() string { return fmt.Sprintf("%s is in use by process %d", e.Dir, e.PID) }

// LockDir keeps other processes from locking a folder, until the result is closed or this process
// ends. If the folder is missing, LockDir makes it, readable only by this user. It does not wait: if
// another process has the lock, the error is a [*LockedError].
//
// The lock is a POSIX record lock, so it does not keep the same process from locking the folder twice.
func LockDir(dir string) (io.Closer, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}

	lock := unix.Flock_t{Type: unix.F_WRLCK}
	err = unix.FcntlFlock(file.Fd(), unix.F_SETLK, &lock)
	if err == nil {
		return file, nil
	}
	defer file.Close()

	heldByAnother := errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES)
	if !heldByAnother {
		return nil, fmt.Errorf("locking %s: %w", dir, err)
	}
	_ = unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock) // This only finds the PID for the message.
	return nil, &LockedError{Dir: dir, PID: int(lock.Pid)}
}
