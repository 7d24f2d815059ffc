package agent

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
	"github.com/shirou/gopsutil/v4/disk"
)

const (
	// Pruning begins when the engine's disk is this full, and goes on down to the second figure.
	pruneAbove = 0.80
	pruneUntil = 0.60
	prunePause = 15 * time.Second
)

// A pruner removes, as the disk fills, the images that this agent pulled and no
// task is using, the longest unused first. Those that came with the node stay,
// since they may be nowhere to pull from. A nil pruner removes nothing.
type pruner struct {
	fullness func(ctx context.Context, dir string) (float64, error)
	log      *slog.Logger

	// removal is held while an image is being removed, so that no task begins to rely on it.
	removal sync.Mutex
	mu      sync.Mutex
	users   map[string]int       // by image
	pulled  map[string]time.Time // when each was last in use
}

func newPruner(log *slog.Logger) *pruner {
	return &pruner{fullness: diskFullness, log: log, users: map[string]int{}, pulled: map[string]time.Time{}}
}

func diskFullness(ctx context.Context, dir string) (float64, error) {
	use, err := disk.UsageWithContext(ctx, dir)
	if err != nil {
		return 0, err
	}
	return use.UsedPercent / 100, nil
}

// use keeps an image from being removed until release is called.
func (p *pruner) use(image string) (release func()) {
	if p == nil {
		return func() {}
	}
	p.removal.Lock()
	defer p.removal.Unlock()
	p.count(image, 1)
	return func() { p.count(image, -1) }
}

func (p *pruner) count(image string, users int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.users[image] += users; p.users[image] == 0 {
		delete(p.users, image)
	}
	if _, ours := p.pulled[image]; ours {
		p.pulled[image] = time.Now()
	}
}

func (p *pruner) notePull(image string) {
	if p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.pulled[image] = time.Now()
	}
}

// tidy prunes if the disk is filling.
func (p *pruner) tidy(ctx context.Context, e *engine) {
	for limit := pruneAbove; p != nil; limit = pruneUntil {
		if full, err := p.fullness(ctx, e.root); err != nil || full <= limit || !p.removeOldest(ctx, e) {
			return
		}
	}
}

// clear removes all that it may, and reports whether that was anything.
func (p *pruner) clear(ctx context.Context, e *engine) (removed bool) {
	for p != nil && p.removeOldest(ctx, e) {
		removed = true
	}
	return removed
}

// removeOldest reports whether there was an image to try. One that will not go is not tried again.
func (p *pruner) removeOldest(ctx context.Context, e *engine) bool {
	p.removal.Lock()
	defer p.removal.Unlock()
	image := p.takeOldest()
	if image == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, enginePatience)
	defer cancel()
	if _, err := e.ImageRemove(ctx, image, client.ImageRemoveOptions{PruneChildren: true}); err != nil && !errdefs.IsNotFound(err) {
		p.log.Warn("an old image could not be removed", "image", image, "error", err)
	} else {
		p.log.Info("removed an old image, since the disk is filling", "image", image)
	}
	return true
}

func (p *pruner) takeOldest() (oldest string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for image, used := range p.pulled {
		if p.users[image] == 0 && (oldest == "" || used.Before(p.pulled[oldest])) {
			oldest = image
		}
	}
	delete(p.pulled, oldest)
	return oldest
}

// keepTidy prunes now and then, since containers fill the disk as well as pulls.
func (d *dockerRuntime) keepTidy(ctx context.Context) {
	for sleep(ctx, prunePause) == nil {
		d.mu.Lock()
		e := d.engine
		d.mu.Unlock()
		if e != nil {
			d.pulls.pruner.tidy(ctx, e)
		}
	}
}
