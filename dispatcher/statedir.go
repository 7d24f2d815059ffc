package dispatcher

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/host"
)

// A dispatcher that has just been killed can hold its lock and its port for a
// moment longer. The next one waits this long for them, and tries this often.
const (
	releaseTimeout      = 2 * time.Second
	releasePollInterval = 20 * time.Millisecond
)

// lockStateDir makes sure that no other dispatcher uses a state folder until the lock is closed.
func lockStateDir(ctx context.Context, dir string) (io.Closer, error) {
	lock, err := retryWhileHeld(ctx, func() (io.Closer, error) { return host.LockDir(dir) })
	if _, held := errors.AsType[*host.LockedError](err); held {
		return nil, fmt.Errorf("another dispatcher is running: %w; stop it, or set another state_dir "+
			"(two dispatchers can share their work only on PostgreSQL)", err)
	}
	if err != nil {
		return nil, fmt.Errorf("state_dir: %w", err)
	}
	return lock, nil
}

// retryWhileHeld acquires something that the previous dispatcher may not have released yet.
func retryWhileHeld[T any](ctx context.Context, acquire func() (T, error)) (T, error) {
	deadline := time.Now().Add(releaseTimeout)
	for {
		acquired, err := acquire()
		if err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return acquired, err
		}
		time.Sleep(releasePollInterval)
	}
}

// writeClientFiles leaves the server's URL and admin token in the state folder, so
// that the command line on this machine needs no setup. It returns the admin token.
//
// A token that was given to the server is not written to disk.
func writeClientFiles(stateDir, url, givenToken string) (adminToken string, err error) {
	if err := host.WriteFile(filepath.Join(stateDir, host.URLFile), []byte(url+"\n")); err != nil {
		return "", err
	}
	if token := strings.TrimSpace(givenToken); token != "" {
		return token, nil
	}
	return loadOrCreateToken(filepath.Join(stateDir, host.TokenFile))
}

func loadOrCreateToken(path string) (string, error) {
	stored, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return "", err
	}
	if token := strings.TrimSpace(string(stored)); token != "" {
		return token, nil
	}
	token := store.NewSecret()
	return token, host.WriteFile(path, []byte(token+"\n"))
}
