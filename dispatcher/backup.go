package dispatcher

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/host"
)

// inheritedFile, in the state folder, lists the folders of the local nodes that a restore has taken over.
const inheritedFile = "inherited-nodes"

func inheritedNodes(stateDir string) []string {
	text, _ := os.ReadFile(filepath.Join(stateDir, inheritedFile)) // there is seldom one
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

// Backup writes all that a dispatcher has stored to a new file, whether or not it is running.
func Backup(ctx context.Context, c config.Config, file string) (err error) {
	if c.StateDir, err = absolute(c.StateDir); err != nil {
		return fmt.Errorf("state_dir: %w", err)
	}
	key, err := os.ReadFile(filepath.Join(c.StateDir, keyFile))
	if pinned := !c.TLS.Disabled && c.TLS.CertFile == "" && advertised(&c, c.Listen).Scheme == "https"; err != nil && (pinned || !errors.Is(err, os.ErrNotExist)) {
		return fmt.Errorf("the key that nodes trust cannot be read (%w); back up on the dispatcher's machine, with settings whose state_dir is its own", err)
	}
	return store.Backup(ctx, c.Database, c.StateDir, file, store.Keepsakes{TLSKey: key, Nodes: append(inheritedNodes(c.StateDir), nodeFolder(&c))})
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
	kept, err := store.Restore(ctx, c.Database, c.StateDir, file, takeOver, time.Now())
	if err != nil || !takeOver {
		return err
	}
	if len(kept.TLSKey) > 0 {
		err = host.WriteFile(filepath.Join(c.StateDir, keyFile), kept.TLSKey)
	}
	others := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(kept.Nodes))), func(folder string) bool { return folder == nodeFolder(&c) })
	return errors.Join(err, host.WriteFile(filepath.Join(c.StateDir, inheritedFile), []byte(strings.Join(others, "\n"))))
}
