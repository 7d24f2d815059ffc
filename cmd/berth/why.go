package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

func whyCommand() *cobra.Command {
	var at time.Time
	command := &cobra.Command{
		Use:     "why [ID]",
		Short:   "Tell why a container, or the cluster, waits or waited",
		Example: "  berth why c-12\n  berth why c-12 --at '40m ago'\n  berth why --at 09:30",
		Args:    cobra.MaximumNArgs(1),
		RunE: asks(func(ctx context.Context, berth *client.Client, out *output, args []string) error {
			if len(args) == 0 {
				why, err := berth.WhyCluster(ctx, at)
				if err != nil {
					return err
				}
				return show(out, why, func() { printClusterWhy(out, why) })
			}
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
	command.Flags().Var(timeFlag(&at), "at", "answer for this moment: a timestamp, a time of day, or such as '40m ago'")
	return command
}

func printWhy(out *output, id container.ID, why api.Why) {
	out.printf("%s: %s", id, why.State)
	if wait := why.Reason; wait.Code != "" {
		out.printf(", waiting since %s (%s): %s\nTo end the wait, %s.", clock(wait.Since), wait.Code, plain(wait.Message), why.Fix)
	}
	out.printf("\n\n")
	table(out, "TIME STATE REASON FOR DETAIL", why.Timeline, func(m api.Moment) []string { return slices.Insert(momentRow(m), 1, string(m.State)) })
	var parts []string
	total := 0.0
	for _, code := range slices.SortedFunc(maps.Keys(why.Waited), func(a, b container.ReasonCode) int { return cmp.Compare(why.Waited[b], why.Waited[a]) }) {
		total, parts = total+why.Waited[code], append(parts, fmt.Sprint(lasting(why.Waited[code]), " ", code))
	}
	if total > 0 {
		out.printf("\nIt waited %s: %s.\n", lasting(total), strings.Join(parts, ", "))
	}
	if len(why.RuledOut) > 0 {
		out.printf("\nRuled out:\n")
	}
	for _, r := range why.RuledOut {
		out.printf("  %s: %s\n", plain(r.Type), plain(r.Message))
	}
}

func printClusterWhy(out *output, why api.ClusterWhy) {
	out.printf("At:          %s\n", clock(why.At))
	out.printf("Containers:  %s\n", counts(why.Containers, container.States()))
	out.printf("Nodes:       %s\n", counts(why.Nodes, worker.States()))
	printStalls(out, why.Stalls, why.At)
	if len(why.Causes) == 0 {
		out.printf("\nNothing waits.\n")
	}
	for _, c := range why.Causes {
		out.printf("\n%s\nTo end the wait, %s.\n", strings.TrimSuffix(fmt.Sprintf("%d waiting (%s): %s", c.Count, c.Code, plain(c.Message)), ": "), c.Fix)
	}
	if len(why.Timeline) > 0 {
		out.printf("\n")
		table(out, "TIME REASON FOR DETAIL", why.Timeline, momentRow)
	}
}

func momentRow(m api.Moment) []string {
	if m.Action != "" {
		m.Message = m.Action + ": " + m.Message
	}
	return []string{clock(m.At), string(m.Reason), lasting(m.Seconds), m.Message}
}

// lasting is [span], but empty for no time.
func lasting(seconds float64) string {
	if seconds <= 0 {
		return ""
	}
	return span(seconds)
}
