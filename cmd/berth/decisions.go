package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
)

// followFrom is how far back --follow begins, unless it is told.
const followFrom = 10 * time.Minute

func decisionsCommand() *cobra.Command {
	var (
		filter api.DecisionFilter
		limit  int
		follow bool
	)
	command := &cobra.Command{
		Use:     "decisions",
		Short:   "Print the decision log: each launch, reuse, wait and end",
		Example: "  berth decisions --since '10m ago'\n  berth decisions --reason cloud_capacity --follow\n  berth decisions --node n-3",
		Args:    cobra.NoArgs,
		RunE: asks(func(ctx context.Context, berth *client.Client, out *output, _ []string) (err error) {
			if follow && limit >= 0 {
				return followDecisions(ctx, berth, out, filter, limit)
			}
			var log api.Decisions
			log.Decisions, log.NextCursor, err = collect(limit, func(p api.Paging) ([]api.Decision, string, error) {
				page, err := berth.Decisions(ctx, filter, p)
				return page.Decisions, page.NextCursor, err
			})
			if err != nil {
				return err
			}
			return show(out, log, func() { table(out, "TIME ACTION REASON NODE CONTAINERS DETAIL", log.Decisions, decisionRow) })
		}),
	}
	flags := command.Flags()
	flags.Var(timeFlag(&filter.Since), "since", "from this moment: a timestamp, a time of day, or such as '40m ago'")
	flags.Var(timeFlag(&filter.Until), "until", "up to this moment")
	flags.Var(wordFlag(&filter.Action, "ACTION"), "action", "only this action, such as launch or wait")
	flags.Var(wordFlag(&filter.Type, "TYPE"), "type", "only those about this instance type, or with this action")
	flags.Var(wordFlag(&filter.Reason, "CODE"), "reason", "only those with this reason")
	flags.Var(textFlag(&filter.Container, "ID"), "container", "only those about this container")
	flags.Var(textFlag(&filter.Node, "ID"), "node", "only those about this node")
	flags.IntVar(&limit, "limit", 0, "print the first `N` at most")
	flags.BoolVarP(&follow, "follow", "f", false, "begin ten minutes ago, and go on printing; with --json, one to a line")
	return command
}

func followDecisions(ctx context.Context, berth *client.Client, out *output, filter api.DecisionFilter, limit int) error {
	filter.Since = cmp.Or(filter.Since, time.Now().Add(-followFrom))
	err := berth.FollowDecisions(ctx, filter, func(d api.Decision) bool {
		if out.json {
			line, _ := json.Marshal(d) // it was read from JSON
			out.printf("%s\n", line)
		} else {
			row := decisionRow(d)
			out.printf("%s  %-13s  %-16s  %-6s  %-8s  %s\n", row[0], plain(row[1]), plain(row[2]), cmp.Or(row[3], "-"), cmp.Or(row[4], "-"), plain(row[5]))
		}
		limit--
		return limit != 0 && out.err == nil
	})
	if errors.Is(err, context.Canceled) {
		return nil // an interrupt is the usual end
	}
	return err
}

func decisionRow(d api.Decision) []string {
	containers := nameOf(d.First)
	if d.Last != d.First {
		containers = fmt.Sprintf("%d in %s..%s", d.Count, d.First, d.Last)
	}
	if d.Times > 1 {
		d.Message = fmt.Sprintf("[%d times, until %s] %s", d.Times, d.LastAt.Local().Format(time.TimeOnly), d.Message)
	}
	return []string{clock(d.At), d.Action, d.Reason, nameOf(d.Node), containers, d.Message}
}
