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

const noneCounted = "none"

func statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show queue against nodes, and why work waits",
		Args:  cobra.NoArgs,
		RunE: asks(func(ctx context.Context, berth *client.Client, out *output, _ []string) error {
			status, err := berth.Status(ctx)
			if err != nil {
				return err
			}
			return show(out, status, func() { printStatus(out, status) })
		}),
	}
}

func printStatus(out *output, status api.Status) {
	out.printf("Containers:  %s\n", containerCounts(status))
	out.printf("Nodes:       %s\n", nodeCounts(status))
	if status.CostPerHour > 0 {
		out.printf("Cost:        %.2f an hour\n", status.CostPerHour)
	}
	out.printf("Waiting:     %s\n", counts(status.Reasons, slices.Sorted(maps.Keys(status.Reasons))))
	printStalls(out, status.Stalls, time.Now())
	for _, warning := range status.Warnings {
		out.printf("\nFor %s, %s.\n", age(warning.Since), plain(warning.Message))
	}
	if !status.Leader {
		out.printf("\nThe dispatcher has lost its database. These are the last figures that it had.\n")
	}
}

func printStalls(out *output, stalls []api.Stall, at time.Time) {
	for _, s := range stalls {
		out.printf("\nStalled for %s (%s): %s.\nTo mend it, %s.\n", at.Sub(s.Since).Round(time.Second), s.Code, plain(s.Message), s.Fix)
	}
}

func containerCounts(status api.Status) string { return counts(status.Containers, container.States()) }

func nodeCounts(status api.Status) string { return counts(status.Nodes, worker.States()) }

// counts lists those that are not zero, in the given order.
func counts[K, Name ~string](of map[K]int, order []Name) string {
	var parts []string
	for _, name := range order {
		if n := of[K(name)]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, name))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), noneCounted)
}
