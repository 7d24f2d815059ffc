package host

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// The files in a dispatcher's state folder that local clients read.
const (
	URLFile   = "url"
	TokenFile = "admin.token"
	CertFile  = "tls.crt" // the generated certificate
)

// StateDir returns where berth keeps its state when the settings do not say.
func StateDir() (string, error) {
	if base := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(base) {
		return filepath.Join(base, "berth"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("there is no default state folder (%w); set state_dir", err)
	}
	return filepath.Join(home, ".local", "state", "berth"), nil
}

// WriteFile replaces a private file, whole and durably.
func WriteFile(path string, data []byte) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return SyncDir(filepath.Dir(path))
}

// SyncDir makes the entries of a folder durable.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// A LockedError says that another process has locked a folder.
type LockedError struct {
	Dir string
	PID int // 0 if it is not known
}

func (e *LockedError) Error() string { return fmt.Sprintf("%s is in use by process %d", e.Dir, e.PID) }

// LockDir makes a private folder if need be, and keeps other processes from
// locking it until the lock is closed or this process ends.
func LockDir(dir string) (io.Closer, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if err = unix.FcntlFlock(file.Fd(), unix.F_SETLK, &lock); err == nil {
		return file, nil
	}
	defer file.Close()
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		_ = unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock) // the holder is a courtesy
		return nil, &LockedError{Dir: dir, PID: int(lock.Pid)}
	}
	return nil, fmt.Errorf("locking %s: %w", dir, err)
}
