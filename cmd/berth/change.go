package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
)

// A change is a command that acts on a selection of containers.
type change struct {
	name, done, short, example string
	send                       func(*client.Client, context.Context, api.Change) (api.Changed, error)
}

const prioritize = "prioritize"

func changeCommands() []*cobra.Command {
	return []*cobra.Command{
		change{"cancel", "cancelled", "Cancel containers", "c-12 c-13", (*client.Client).Cancel}.command(),
		change{"hold", "held", "Keep waiting containers from starting", "g-3", (*client.Client).Hold}.command(),
		change{"release", "released", "Let held containers go; let others start whatever they depend on", "--label run=42", (*client.Client).Release}.command(),
		change{prioritize, "prioritized", "Change the priority of containers", "--priority 10 g-3", (*client.Client).Prioritize}.command(),
	}
}

func (c change) command() *cobra.Command {
	var (
		s    selection
		body api.Change
	)
	command := &cobra.Command{
		Use:     c.name + " [ID...]",
		Short:   c.short,
		Long:    c.short + ", in one transaction. Name containers or one group, or select by flags; all that is given must match.",
		Example: "  berth " + c.name + " " + c.example,
		RunE: asks(func(ctx context.Context, berth *client.Client, out *output, args []string) error {
			if err := s.addArgs(args); err != nil {
				return err
			}
			if len(s.ids) == 0 && !s.filtered() && body.State == "" && !body.All {
				return usageErrorf("say what to %s: ids, flags that select, or --all", c.name)
			}
			body.IDs, body.Group, body.Owner, body.Labels = s.ids, s.Group, s.Owner, s.Labels
			return c.apply(ctx, berth, out, body)
		}),
	}
	flags := command.Flags()
	s.addFlags(flags)
	flags.Var(wordFlag(&body.State, "STATE"), "state", "only those in this state")
	flags.BoolVar(&body.All, "all", false, "all containers")
	flags.BoolVar(&body.DryRun, "dry-run", false, "count them, and change nothing")
	if c.name == prioritize {
		body.Priority = flags.IntP("priority", "p", 0, "the new priority; a higher `N` goes first")
		_ = command.MarkFlagRequired("priority") // the flag exists
	}
	return command
}

func (c change) apply(ctx context.Context, berth *client.Client, out *output, body api.Change) error {
	if err := c.checkIDs(ctx, berth, out, body); err != nil {
		return err
	}
	changed, err := c.send(berth, ctx, body)
	if err != nil {
		return err
	}
	if body.DryRun {
		c.done = "would be " + c.done
	}
	return show(out, changed, func() { out.printf("%s %s\n", plural(changed.Count, "container"), c.done) })
}

// checkIDs fails, before anything is changed, if an id names nothing. It tells of those that have ended.
func (c change) checkIDs(ctx context.Context, berth *client.Client, out *output, body api.Change) error {
	if len(body.IDs) == 0 {
		return nil
	}
	body.DryRun = true
	if would, err := c.send(berth, ctx, body); err != nil || would.Count == len(body.IDs) {
		return err
	}
	for _, id := range body.IDs {
		found, err := berth.Container(ctx, id)
		if err != nil {
			return err
		}
		if found.State.Ended() {
			out.notef("%s is %s already", id, found.State)
		}
	}
	return nil
}
