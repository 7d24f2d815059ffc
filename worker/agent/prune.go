package agent

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
)

const (
	// Pruning starts when the engine's disk is fuller than the high watermark, and
	// continues until it is down to the low watermark.
	pruneHighWatermark = 0.80
	pruneLowWatermark  = 0.60

	pruneInterval = 15 * time.Second
)

// A pruner frees disk space by removing images, the least recently used first.
//
// It removes only images that this agent pulled and that no task is using. An image
// that came with the node is kept, because there may be no registry to pull it from.
//
// A pruner is safe for concurrent use. A nil pruner removes nothing.
type pruner struct {
	log *slog.Logger

	// diskUsage is replaced by tests.
	diskUsage func(ctx context.Context, dir string) (float64, error)

	// removalMu is held from when an image is chosen until the engine has removed it.
	// hold takes it too, so that a task cannot find an image present and then lose it.
	// It must be taken before mu.
	removalMu sync.Mutex

	// mu guards the two maps, whose keys are image names.
	mu sync.Mutex

	// holds counts the tasks that are using each image.
	holds map[string]int

	// lastUsed has an entry for each image that this agent pulled and has not tried to remove.
	lastUsed map[string]time.Time
}

func newPruner(log *slog.Logger) *pruner {
	return &pruner{
		log:       log,
		diskUsage: diskUsage,
		holds:     map[string]int{},
		lastUsed:  map[string]time.Time{},
	}
}

// hold protects an image from removal until release is called.
func (p *pruner) hold(image string) (release func()) {
	if p == nil {
		return func() {}
	}
	p.removalMu.Lock()
	defer p.removalMu.Unlock()

	p.addHolds(image, 1)
	return func() { p.addHolds(image, -1) }
}

func (p *pruner) addHolds(image string, delta int) {
	p.mu.Lock()
	defer p.mu.Unlock()

	p.holds[image] += delta
	if p.holds[image] == 0 {
		delete(p.holds, image)
	}
	if _, pulled := p.lastUsed[image]; pulled {
		p.lastUsed[image] = time.Now()
	}
}

// recordPull notes that this agent pulled an image, which allows it to be pruned.
func (p *pruner) recordPull(image string) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastUsed[image] = time.Now()
}

// pruneIfNeeded removes images if the disk is above the high watermark.
func (p *pruner) pruneIfNeeded(ctx context.Context, e *engine) {
	if p == nil {
		return
	}

	limit := pruneHighWatermark
	for p.isDiskAbove(ctx, e, limit) {
		found := p.removeOldest(ctx, e)
		if !found {
			return
		}
		limit = pruneLowWatermark
	}
}

func (p *pruner) isDiskAbove(ctx context.Context, e *engine, limit float64) bool {
	usage, err := p.diskUsage(ctx, e.rootDir)
	return err == nil && usage > limit
}

// pruneAll removes every image that it may, and reports whether there were any.
func (p *pruner) pruneAll(ctx context.Context, e *engine) (foundAny bool) {
	if p == nil {
		return false
	}

	for {
		found := p.removeOldest(ctx, e)
		if !found {
			return foundAny
		}
		foundAny = true
	}
}

// removeOldest tries to remove the least recently used image, and reports whether
// there was one to try. An image that the engine refuses to remove is not tried again.
func (p *pruner) removeOldest(ctx context.Context, e *engine) (found bool) {
	p.removalMu.Lock()
	defer p.removalMu.Unlock()

	image := p.takeOldest()
	if image == "" {
		return false
	}

	ctx, cancel := context.WithTimeout(ctx, engineCallTimeout)
	defer cancel()

	_, err := e.client.ImageRemove(ctx, image, client.ImageRemoveOptions{PruneChildren: true})
	if err != nil && !errdefs.IsNotFound(err) {
		p.log.Warn("an old image could not be removed", "image", image, "error", err)
	} else {
		p.log.Info("removed an old image, since the disk is filling", "image", image)
	}
	return true
}

// takeOldest returns the least recently used image that no task holds, and stops
// tracking it. It returns "" if there is none.
func (p *pruner) takeOldest() string {
	p.mu.Lock()
	defer p.mu.Unlock()

	oldest := ""
	for image, lastUsed := range p.lastUsed {
		if p.holds[image] > 0 {
			continue
		}
		if oldest == "" || lastUsed.Before(p.lastUsed[oldest]) {
			oldest = image
		}
	}
	delete(p.lastUsed, oldest)
	return oldest
}

// prunePeriodically checks the disk until ctx is cancelled. Checking before each
// pull is not enough, because running containers fill the disk too.
func (d *dockerRuntime) prunePeriodically(ctx context.Context) {
	for {
		if err := sleep(ctx, pruneInterval); err != nil {
			return
		}
		if e := d.connectedEngine(); e != nil {
			d.puller.pruner.pruneIfNeeded(ctx, e)
		}
	}
}
