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
			progress := newProgress(out)
			if err := await(ctx, berth, s, progress); errors.Is(err, context.DeadlineExceeded) {
				return fmt.Errorf("not all have ended after --timeout (%s)", timeout)
			} else if err != nil {
				return err
			}
			return errors.Join(show(out, progress.ended(), func() {}), progress.verdict())
		}),
	}
	s.addFlags(command.Flags())
	command.Flags().BoolVar(&all, "all", false, "all containers")
	command.Flags().Var(textFlag(&timeout, "DURATION"), "timeout", "give up after this long")
	return command
}

func await(ctx context.Context, berth *client.Client, s selection, p *progress) error {
	if len(s.ids) == 0 {
		return p.follow(ctx, berth, s.Filter)
	}
	// An id that names nothing fails before anything is waited for.
	named, err := listContainers(ctx, berth, s, 0)
	p.see(named.Containers)
	for _, c := range named.Containers {
		if err == nil && !c.State.Ended() {
			err = p.follow(ctx, berth, api.Filter{First: c.ID, Last: c.ID})
		}
	}
	return err
}
