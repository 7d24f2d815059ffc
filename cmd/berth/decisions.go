package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
)

func decisionsCommand() *cobra.Command {
	var (
		since, until time.Time
		limit        int
	)
	command := &cobra.Command{
		Use:     "decisions",
		Short:   "Print the decision log: each launch, reuse, wait and end",
		Example: "  berth decisions --since '10m ago'",
		Args:    cobra.NoArgs,
		RunE: asks(func(ctx context.Context, berth *client.Client, out *output, _ []string) (err error) {
			var log api.Decisions
			log.Decisions, log.NextCursor, err = collect(limit, func(p api.Paging) ([]api.Decision, string, error) {
				page, err := berth.Decisions(ctx, since, until, p)
				return page.Decisions, page.NextCursor, err
			})
			if err != nil {
				return err
			}
			return show(out, log, func() { table(out, "TIME ACTION REASON NODE CONTAINERS DETAIL", log.Decisions, decisionRow) })
		}),
	}
	command.Flags().Var(timeFlag(&since), "since", "from this moment: a timestamp, or such as '40m ago'")
	command.Flags().Var(timeFlag(&until), "until", "up to this moment")
	command.Flags().IntVar(&limit, "limit", 0, "print the first `N` at most")
	return command
}

func decisionRow(d api.Decision) []string {
	containers := nameOf(d.First)
	if d.Last != d.First {
		containers = fmt.Sprintf("%d in %s..%s", d.Count, d.First, d.Last)
	}
	return []string{clock(d.At), d.Action, d.Reason, nameOf(d.Node), containers, d.Message}
}
