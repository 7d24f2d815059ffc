// Package purge removes finished work once it is older than the retention
// setting, and then the history that it leaves, in batches that each delay
// other work by one short commit.
package purge

import (
	"context"
	"log/slog"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	containersPerBatch = 5000
	runsPerBatch       = 200

	soonestSweep = 100 * time.Millisecond
	latestSweep  = time.Minute
	// latestPrune is longer, since pruning reads whole tables.
	latestPrune = time.Hour
	// exactFor is how long charges are kept apart, before they are summed by the hour.
	exactFor = 6 * time.Hour
)

// A Purger sweeps one store.
type Purger struct {
	Store     *store.Store
	Retention time.Duration
	Ask       func(context.Context, model.Event) (model.Answer, error) // the loop's
	Log       *slog.Logger
}

// Run sweeps now and then, until ctx ends.
func (p *Purger) Run(ctx context.Context) {
	for pruned := (time.Time{}); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(max(p.Retention/2, soonestSweep), latestSweep)):
		}
		now := time.Now()
		err := p.Sweep(ctx, now)
		if err == nil && now.Sub(pruned) >= min(p.Retention/2, latestPrune) {
			pruned, err = now, p.Store.Prune(ctx, now.Add(-p.Retention))
		}
		if err != nil && ctx.Err() == nil {
			p.Log.Warn("purging failed, and will be tried again", "error", err)
		}
	}
}

// Sweep removes all that has expired by now.
func (p *Purger) Sweep(ctx context.Context, now time.Time) error {
	if err := p.Store.RollUp(ctx, now.Add(-exactFor)); err != nil {
		return err
	}
	var b batch
	for after, more := container.GroupID(0), true; more; more = after != 0 {
		expired, next, err := p.Store.Expired(ctx, now.Add(-p.Retention), after)
		if after = next; err == nil && len(expired) > 0 {
			err = p.Store.RollUp(ctx, now.Add(-p.Retention))
		}
		if err != nil {
			return err
		}
		for _, group := range expired {
			for group.Count > 0 {
				if group = b.add(group); b.full() {
					if err := p.remove(ctx, &b); err != nil {
						return err
					}
				}
			}
		}
	}
	return p.remove(ctx, &b)
}

func (p *Purger) remove(ctx context.Context, b *batch) error {
	if len(b.runs) == 0 {
		return nil
	}
	purge, err := p.Store.BeginPurge(ctx, b.runs)
	if *b = (batch{}); err == nil {
		_, err = p.Ask(ctx, purge)
	}
	return err
}

type batch struct {
	runs       []model.PurgeRun
	containers int
}

func (b *batch) full() bool { return b.containers == containersPerBatch || len(b.runs) == runsPerBatch }

// add takes what there is room for of a group, from its front, and returns the rest.
func (b *batch) add(group model.Span) model.Span {
	if n := len(b.runs); n == 0 || b.runs[n-1].Last+1 != group.First {
		b.runs = append(b.runs, model.PurgeRun{First: group.First, FirstGroup: group.Group})
	}
	taken, r := min(group.Count, containersPerBatch-b.containers), &b.runs[len(b.runs)-1]
	b.containers, group.First, group.Count = b.containers+taken, group.First+container.ID(taken), group.Count-taken
	if r.Last = group.First - 1; group.Count == 0 {
		r.LastGroup = group.Group
	}
	return group
}
