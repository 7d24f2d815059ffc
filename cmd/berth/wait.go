package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	progressPause = time.Second
	failuresShown = 10
)

func waitCommand() *cobra.Command {
	var (
		s       selection
		all     bool
		timeout container.Duration
	)
	command := &cobra.Command{
		Use:     "wait [ID...]",
		Short:   "Wait for containers to end; fail unless all complete",
		Example: "  berth wait c-12 c-13\n  berth wait g-3\n  berth wait --label run=42",
		RunE: asks(func(ctx context.Context, berth *client.Client, out *output, args []string) error {
			if err := s.addIDsOrFlags(args); err != nil {
				return err
			}
			if len(s.ids) == 0 && !s.filtered() && !all {
				return usageErrorf("say what to wait for: ids, flags that select, or --all")
			}
			if timeout > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, time.Duration(timeout))
				defer cancel()
			}
			progress := newProgress(out, len(s.ids))
			if err := await(ctx, berth, s, progress); errors.Is(err, context.DeadlineExceeded) {
				return fmt.Errorf("not all have ended after --timeout (%s)", timeout)
			} else if err != nil {
				return err
			}
			return errors.Join(show(out, progress.states, func() {}), progress.verdict())
		}),
	}
	s.addFlags(command.Flags())
	command.Flags().BoolVar(&all, "all", false, "all containers")
	command.Flags().Var(textFlag(&timeout, "DURATION"), "timeout", "give up after this long")
	return command
}

func await(ctx context.Context, berth *client.Client, s selection, p *progress) error {
	if len(s.ids) == 0 {
		return berth.WaitAll(ctx, s.Filter, p.see)
	}
	for _, id := range s.ids {
		if _, err := berth.Wait(ctx, id, func(c api.Container) { p.see([]api.Container{c}) }); err != nil {
			return err
		}
	}
	return nil
}

// progress counts containers as they end, and now and then says how it stands.
type progress struct {
	out      *output
	total    int // 0 if it is not known
	ended    map[container.ID]bool
	states   map[container.State]int
	told     string
	toldAt   time.Time
	failures int
}

func newProgress(out *output, total int) *progress {
	return &progress{out: out, total: total, ended: map[container.ID]bool{}, toldAt: time.Now(),
		states: map[container.State]int{container.Complete: 0, container.Failed: 0, container.Cancelled: 0}}
}

func (p *progress) see(containers []api.Container) {
	running, waiting := 0, ""
	for _, c := range containers {
		switch {
		case c.State.Ended():
			p.count(c)
		case c.State == container.Running:
			running++
		case waiting == "":
			waiting = fmt.Sprintf("; %s waits (%s): %s", c.ID, c.Reason.Code, c.Reason.Message)
		}
	}
	line := fmt.Sprint(len(p.ended))
	if p.total > 0 {
		line += fmt.Sprint(" of ", p.total)
	}
	if line += fmt.Sprintf(" ended, %d running%s", running, waiting); line != p.told && time.Since(p.toldAt) >= progressPause {
		p.told, p.toldAt = line, time.Now()
		p.out.notef("%s", line)
	}
}

func (p *progress) count(c api.Container) {
	if p.ended[c.ID] {
		return
	}
	p.ended[c.ID] = true
	if p.states[c.State]++; c.State == container.Complete {
		return
	}
	if p.failures++; p.failures <= failuresShown {
		p.out.notef("%s %s (%s): %s", c.ID, c.State, c.Outcome.Code, c.Outcome.Message)
	}
}

// verdict is an error unless there were containers, and all completed.
func (p *progress) verdict() error {
	summary := fmt.Sprintf("%d complete, %d failed, %d cancelled", p.states[container.Complete], p.states[container.Failed], p.states[container.Cancelled])
	switch {
	case len(p.ended) == 0:
		return errors.New("no container matches")
	case p.failures > 0:
		return errors.New(summary)
	}
	p.out.notef("%s", summary)
	return nil
}
