package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
)

func whyCommand() *cobra.Command {
	var at time.Time
	command := &cobra.Command{
		Use:     "why ID",
		Short:   "Tell why a container waits, or waited",
		Example: "  berth why c-12\n  berth why c-12 --at '40m ago'",
		Args:    cobra.ExactArgs(1),
		RunE: asks(func(ctx context.Context, berth *client.Client, out *output, args []string) error {
			id, err := parseID[container.ID](args[0])
			if err != nil {
				return err
			}
			why, err := berth.Why(ctx, id, at)
			if err != nil {
				return err
			}
			return show(out, why, func() { printWhy(out, id, why) })
		}),
	}
	command.Flags().Var(timeFlag(&at), "at", "answer for this moment: a timestamp, or such as '40m ago'")
	return command
}

func printWhy(out *output, id container.ID, why api.Why) {
	out.printf("%s: %s", id, why.State)
	if wait := why.Reason; wait.Code != "" {
		out.printf(", waiting since %s (%s): %s", clock(wait.Since), wait.Code, plain(wait.Message))
	}
	out.printf("\n\n")
	table(out, "TIME STATE REASON DETAIL", why.Timeline, func(m api.Moment) []string {
		return []string{clock(m.At), string(m.State), string(m.Reason), m.Message}
	})
}
