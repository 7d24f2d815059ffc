// Package local is the [cloud.Driver] whose instances are processes on this
// machine. It lets berth run with no cloud account.
//
// Each instance is a real "berth agent" process. It runs in its own session, so
// it survives a restart of the dispatcher, as a virtual machine would. The driver
// keeps all its state on disk, in one folder for each instance, so a new driver
// finds the instances that an earlier one launched.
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
	"github.com/berth-dispatch/berth/lib/wire"
)

// terminatedRetention is how long a terminated instance stays in listings, and its log on disk.
const terminatedRetention = 10 * time.Minute

// A Driver runs nodes as local processes. It implements [cloud.Driver].
type Driver struct {
	// Others, if set, returns the instance folders of the cluster's other
	// dispatchers on this machine. The driver lists and terminates their instances
	// too, which lets a new leader manage them after a failover.
	Others func() []string

	dir        string
	executable string
	log        *slog.Logger

	// ctx is the context of the background shutdowns. Close cancels it.
	ctx       context.Context
	cancel    context.CancelFunc
	shutdowns sync.WaitGroup

	mu sync.Mutex
	// busy holds the IDs of the instances that are being started or shut down.
	// Only one goroutine at a time may do either to an instance.
	busy map[string]bool

	// peersMu guards peers, and orders the writes of that list to the instances' folders.
	peersMu sync.Mutex
	peers   []wire.Peer
}

// New returns a driver that keeps its instances' folders in dir. executable is
// the path of the berth program, which the instances run.
func New(dir, executable string, log *slog.Logger) *Driver {
	ctx, cancel := context.WithCancel(context.Background())
	return &Driver{
		dir:        dir,
		executable: executable,
		log:        log,
		ctx:        ctx,
		cancel:     cancel,
		busy:       map[string]bool{},
	}
}

// Close stops the driver's background work and leaves the instances running. If
// it interrupts a shutdown, the next driver finishes that.
func (d *Driver) Close() {
	// Cancelling under the lock ensures that no shutdown starts after Wait has begun.
	d.mu.Lock()
	d.cancel()
	d.mu.Unlock()
	d.shutdowns.Wait()
}

// Launch implements [cloud.Driver] by starting an agent for each instance.
func (d *Driver) Launch(ctx context.Context, req cloud.LaunchRequest) ([]cloud.Instance, error) {
	var launched []cloud.Instance
	for index := range req.Count {
		if err := ctx.Err(); err != nil {
			return nil, err
		}

		in := d.locate(instanceID(req.Token, index))
		if err := d.startOnce(in, req); err != nil {
			if len(launched) > 0 {
				// An error would tell the dispatcher that nothing was launched.
				return launched, nil
			}
			return nil, &cloud.Error{
				Class:   cloud.Misconfigured,
				Scope:   cloud.ScopeAll,
				Message: "starting an agent: " + err.Error(),
			}
		}
		launched = append(launched, cloud.Instance{ID: in.id, Type: req.Offering.Type, State: in.state(), Tags: req.Tags})
	}
	return launched, nil
}

// instanceID derives an ID from the launch's token. This makes Launch idempotent:
// a repeated request arrives at the same folders, and finds them started.
func instanceID(token string, index int) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d", token, index))
	return fmt.Sprintf("local-%x", sum[:6])
}

// startOnce starts an instance, unless an earlier or concurrent call has done so.
func (d *Driver) startOnce(in instance, req cloud.LaunchRequest) error {
	claimed := d.tryClaim(in.id)
	if !claimed {
		return nil
	}
	defer d.release(in.id)

	if in.has(startedFile) || in.has(endingFile) {
		return nil
	}
	if err := in.start(d.executable, req); err != nil {
		// A refused launch must leave nothing that a listing could find.
		return errors.Join(err, os.RemoveAll(in.dir))
	}
	d.announcePeersTo(in, req.Join)
	return nil
}

// Terminate implements [cloud.Driver]. It records the request on disk, and shuts
// the instances down in the background. It ignores unknown IDs.
func (d *Driver) Terminate(ctx context.Context, ids []string) error {
	if err := ctx.Err(); err != nil {
		return err
	}

	var errs []error
	for _, id := range ids {
		if !filepath.IsLocal(id) {
			continue // An ID such as "../x" would lead outside the driver's folders.
		}
		in := d.locate(id)
		if in.has(recordFile) {
			errs = append(errs, in.mark(endingFile))
			d.startShutdown(in)
		}
	}
	return errors.Join(errs...)
}

// List implements [cloud.Driver], with all instances on one page.
//
// It also does the housekeeping that a real cloud would do. It deletes instances
// that terminated long ago. And it shuts down those whose agent has died, since
// they are not terminated until everything that the agent ran has stopped.
func (d *Driver) List(ctx context.Context, req cloud.ListRequest) (cloud.Page, error) {
	if err := ctx.Err(); err != nil {
		return cloud.Page{}, err
	}
	ids, err := d.allIDs()
	if err != nil {
		return cloud.Page{}, err
	}

	var page cloud.Page
	for _, id := range ids {
		in := d.locate(id)
		if in.terminatedBefore(time.Now().Add(-terminatedRetention)) {
			_ = os.RemoveAll(in.dir) // If this fails, the next listing tries again.
			continue
		}

		described, err := in.describe()
		if err != nil {
			continue // The folder is still being created, or is not an instance.
		}
		if described.Tags.Cluster != req.Cluster {
			continue
		}
		if described.State == cloud.Ending {
			d.startShutdown(in)
		}
		page.Instances = append(page.Instances, described)
	}
	return page, nil
}

// startShutdown shuts an instance down in the background. If that fails, or the
// instance is busy, the next listing tries again.
func (d *Driver) startShutdown(in instance) {
	d.mu.Lock()
	defer d.mu.Unlock()
	closed := d.ctx.Err() != nil
	if closed || d.busy[in.id] {
		return
	}

	d.busy[in.id] = true
	d.shutdowns.Go(func() {
		defer d.release(in.id)
		err := in.shutDown(d.ctx, d.executable)
		if err != nil && d.ctx.Err() == nil {
			d.log.Warn("shutting down a local node failed, and will be retried", "instance", in.id, "error", err)
		}
	})
}

// tryClaim marks an instance as busy. It returns false if it was busy already.
func (d *Driver) tryClaim(id string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.busy[id] {
		return false
	}
	d.busy[id] = true
	return true
}

func (d *Driver) release(id string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.busy, id)
}

// parentDirs returns every folder that may contain instances.
func (d *Driver) parentDirs() []string {
	if d.Others == nil {
		return []string{d.dir}
	}
	return append(d.Others(), d.dir)
}

// allIDs returns the names of all instance folders.
func (d *Driver) allIDs() ([]string, error) {
	var ids []string
	for _, parent := range d.parentDirs() {
		entries, err := os.ReadDir(parent)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			ids = append(ids, entry.Name())
		}
	}
	return ids, nil
}

// locate finds an instance's folder. If it has none yet, the result points into this driver's own dir.
func (d *Driver) locate(id string) instance {
	for _, parent := range d.parentDirs() {
		in := instance{id: id, dir: filepath.Join(parent, id)}
		if in.exists() {
			return in
		}
	}
	return instance{id: id, dir: filepath.Join(d.dir, id)}
}
