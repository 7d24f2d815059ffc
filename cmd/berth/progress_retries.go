package main

// This file lets berth wait follow a run in which some containers have been retried.

import (
	"context"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
)

// waitForRun is [progress.waitFor], but the replacement of a retried container counts in its place.
func (p *progress) waitForRun(ctx context.Context, berth *client.Client, filter api.Filter) error {
	for {
		p.skipsReplaced = true
		p.hint.run = &filter
		if err := p.waitFor(ctx, berth, filter); err != nil {
			return err
		}
		if filter.Group != 0 {
			if err := p.waitForReplacements(ctx, berth); err != nil {
				return err
			}
		}
		if p.failures() == 0 {
			return nil
		}

		// Someone may have retried the failures meanwhile. If that cannot be learned, as from an
		// older dispatcher, they stand.
		summary, err := berth.Summary(ctx, api.SummaryFilter{Owner: filter.Owner, Group: filter.Group, Labels: filter.Labels})
		retriedMeanwhile := err == nil && summary.Retried > len(p.replacements)
		if !retriedMeanwhile {
			return nil
		}
		p.out.notef("some containers have been retried meanwhile; waiting for their replacements")
		*p = *newProgress(p.out)
	}
}

// waitForReplacements follows the replacements of a group's containers, which are in groups of their own.
func (p *progress) waitForReplacements(ctx context.Context, berth *client.Client) error {
	// Waiting for one group can add to the list, so its length is read each time.
	for i := 0; i < len(p.replacements); i++ {
		id := p.replacements[i]
		if p.states.get(id) != "" {
			continue
		}
		replacement, err := getBriefly(ctx, berth, id)
		if err != nil {
			return err
		}
		if err := p.waitFor(ctx, berth, api.Filter{Group: replacement.Group}); err != nil {
			return err
		}
	}
	return nil
}

func (p *progress) skipReplaced(c api.Container) {
	if p.states.get(c.ID) == "" {
		p.states.set(c.ID, container.Complete) // any final state marks it as seen
		p.replacements = append(p.replacements, c.ReplacedBy)
	}
}
