package dispatcher

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/queue"
	"github.com/berth-dispatch/berth/lib/host"
)

// Backup writes all that a dispatcher has stored to a new file, whether or not it is running.
func Backup(ctx context.Context, c config.Config, file string) (err error) {
	if c.StateDir, err = absolute(c.StateDir); err != nil {
		return fmt.Errorf("state_dir: %w", err)
	}
	key, err := os.ReadFile(filepath.Join(c.StateDir, keyFile))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return queue.Backup(ctx, c.Database, c.StateDir, file, key)
}

// Restore fills an empty database from a backup of either kind of database.
//
// It takes a new identity, and so knows nothing of the original's nodes, unless it is to take over from it.
func Restore(ctx context.Context, c config.Config, file string, takeOver bool) (err error) {
	if c.StateDir, err = absolute(c.StateDir); err != nil {
		return fmt.Errorf("state_dir: %w", err)
	}
	lock, err := lockState(ctx, c.StateDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	key, err := queue.Restore(ctx, c.Database, c.StateDir, file, takeOver, time.Now())
	if err != nil || !takeOver || len(key) == 0 {
		return err
	}
	return host.WriteFile(filepath.Join(c.StateDir, keyFile), key) // the nodes have pinned it
}
