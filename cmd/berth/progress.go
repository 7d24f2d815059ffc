package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	progressPause = time.Second
	failuresShown = 10
)

// progress counts containers as they start and end.
type progress struct {
	out *output

	mu       sync.Mutex
	last     map[container.ID]container.State
	states   map[container.State]int
	failures int
}

func newProgress(out *output) *progress {
	return &progress{out: out, last: map[container.ID]container.State{}, states: map[container.State]int{}}
}

// follow waits for the containers that match, and now and then says how they stand.
func (p *progress) follow(ctx context.Context, berth *client.Client, f api.Filter) error {
	telling, stop := context.WithCancel(ctx)
	var teller sync.WaitGroup
	defer teller.Wait()
	defer stop()
	teller.Go(func() {
		waiting := f
		waiting.States = []container.State{container.Pending, container.Queued, container.Locked}
		for told := ""; ; {
			select {
			case <-telling.Done():
				return
			case <-time.After(progressPause):
			}
			first, err := berth.Containers(telling, waiting, api.Paging{Limit: 1}) // WaitAll meets the same errors
			if line := p.line(first.Containers); err == nil && line != told {
				told = line
				p.out.notef("%s", line)
			}
		}
	})
	return berth.WaitAll(ctx, f, p.see)
}

func (p *progress) line(waiting []api.Container) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	line := fmt.Sprintf("%d of %d ended, %d running", p.states[container.Complete]+p.failures, len(p.last), p.states[container.Running])
	for _, c := range waiting {
		line += fmt.Sprintf("; %s waits (%s): %s", c.ID, c.Reason.Code, c.Reason.Message)
	}
	return line
}

func (p *progress) see(containers []api.Container) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range containers {
		was := p.last[c.ID]
		if was.Ended() {
			continue
		}
		p.last[c.ID] = c.State
		p.states[was]--
		if p.states[c.State]++; !c.State.Ended() || c.State == container.Complete {
			continue
		}
		if p.failures++; p.failures <= failuresShown {
			p.out.notef("%s %s (%s): %s", c.ID, c.State, c.Outcome.Code, c.Outcome.Message)
		}
	}
}

// ended returns how many have come to each final state.
func (p *progress) ended() map[container.State]int {
	counts := map[container.State]int{}
	for _, state := range container.States() {
		if state.Ended() {
			counts[state] = p.states[state]
		}
	}
	return counts
}

// verdict is an error unless there were containers, and all completed.
func (p *progress) verdict() error {
	summary := fmt.Sprintf("%d complete, %d failed, %d cancelled", p.states[container.Complete], p.states[container.Failed], p.states[container.Cancelled])
	switch {
	case len(p.last) == 0:
		return errors.New("no container matches")
	case p.failures > 0:
		return errors.New(summary)
	}
	p.out.notef("%s", summary)
	return nil
}
