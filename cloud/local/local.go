// Package local is the driver whose instances are processes on this machine:
// each is a real "berth agent", in a session of its own, that outlives the dispatcher.
//
// All that the driver knows is in one folder for each instance, so a new driver
// finds what an earlier one launched.
package local

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/berth-dispatch/berth/cloud"
)

// listedAfterEnd is how long an ended instance, and its log, are kept.
const listedAfterEnd = 10 * time.Minute

// A Driver is a [cloud.Driver].
type Driver struct {
	// Others, if set, returns the folders of other dispatchers on this machine, whose instances are this one's to list and end too.
	Others func() []string

	dir        string
	executable string
	log        *slog.Logger

	ctx       context.Context // ends at Close
	cancel    context.CancelFunc
	shutdowns sync.WaitGroup

	mu   sync.Mutex
	busy map[string]bool // the instances that a goroutine is starting or shutting down
}

// New returns a driver that keeps its instances in dir, and runs them from the
// berth program at executable.
func New(dir, executable string, log *slog.Logger) *Driver {
	ctx, cancel := context.WithCancel(context.Background())
	return &Driver{dir: dir, executable: executable, log: log, ctx: ctx, cancel: cancel, busy: map[string]bool{}}
}

// Close leaves the instances as they are. A later driver finishes any shutdown that it cuts short.
func (d *Driver) Close() {
	d.mu.Lock()
	d.cancel()
	d.mu.Unlock()
	d.shutdowns.Wait()
}

// claim gives the caller sole charge of an instance, if nobody has it.
func (d *Driver) claim(id string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	free := !d.busy[id]
	d.busy[id] = true
	return free
}

func (d *Driver) release(id string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.busy, id)
}

func (d *Driver) folders() []string {
	if d.Others == nil {
		return []string{d.dir}
	}
	return append(d.Others(), d.dir)
}

// instance returns one that exists in any folder, or else its place in this driver's own.
func (d *Driver) instance(id string) (in instance) {
	for _, folder := range d.folders() {
		if in = (instance{id: id, dir: filepath.Join(folder, id)}); in.has(".") {
			break
		}
	}
	return in
}

// Launch implements [cloud.Driver]. Ids follow from the token, which is what
// makes a repeated request find its instances.
func (d *Driver) Launch(ctx context.Context, req cloud.LaunchRequest) ([]cloud.Instance, error) {
	var launched []cloud.Instance
	for n := range req.Count {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d", req.Token, n))
		in := d.instance(fmt.Sprintf("local-%x", sum[:6]))
		if err := d.start(in, req); err != nil {
			if len(launched) > 0 {
				break // fewer is a success
			}
			return nil, &cloud.Error{Class: cloud.Misconfigured, Scope: cloud.ScopeAll, Message: "starting an agent: " + err.Error()}
		}
		launched = append(launched, cloud.Instance{ID: in.id, Type: req.Offering.Type, State: in.state(), Tags: req.Tags})
	}
	return launched, nil
}

func (d *Driver) start(in instance, req cloud.LaunchRequest) error {
	if !d.claim(in.id) {
		return nil
	}
	defer d.release(in.id)
	if in.has(startedFile) || in.has(endingFile) {
		return nil
	}
	err := in.start(d.executable, req)
	if err != nil {
		return errors.Join(err, os.RemoveAll(in.dir))
	}
	return nil
}

// Terminate implements [cloud.Driver].
func (d *Driver) Terminate(ctx context.Context, ids []string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var errs []error
	for _, id := range ids {
		if in := d.instance(id); filepath.IsLocal(id) && in.has(recordFile) {
			errs = append(errs, in.mark(endingFile))
			d.shutDown(in)
		}
	}
	return errors.Join(errs...)
}

// List implements [cloud.Driver]. An instance whose agent has died is ending:
// it is terminated only once all that it ran has been ended too.
func (d *Driver) List(ctx context.Context, req cloud.ListRequest) (cloud.Page, error) {
	if err := ctx.Err(); err != nil {
		return cloud.Page{}, err
	}
	var entries []os.DirEntry
	for _, folder := range d.folders() {
		more, err := os.ReadDir(folder)
		if entries = append(entries, more...); err != nil && !errors.Is(err, os.ErrNotExist) {
			return cloud.Page{}, err
		}
	}
	var page cloud.Page
	for _, entry := range entries {
		in := d.instance(entry.Name())
		if in.endedBefore(time.Now().Add(-listedAfterEnd)) {
			_ = os.RemoveAll(in.dir) // the next listing tries again
			continue
		}
		found, err := in.describe()
		if err != nil || found.Tags.Cluster != req.Cluster {
			continue // it is still being made, or is not an instance of this cluster
		}
		if found.State == cloud.Ending {
			d.shutDown(in)
		}
		page.Instances = append(page.Instances, found)
	}
	return page, nil
}

// shutDown ends an instance in the background. If that fails, the next listing tries again.
func (d *Driver) shutDown(in instance) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.busy[in.id] || d.ctx.Err() != nil {
		return
	}
	d.busy[in.id] = true
	d.shutdowns.Go(func() {
		defer d.release(in.id)
		if err := in.shutDown(d.ctx, d.executable); err != nil && d.ctx.Err() == nil {
			d.log.Warn("a local node has not ended yet", "instance", in.id, "error", err)
		}
	})
}
