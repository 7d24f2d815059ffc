package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

const (
	noneCounted = "none"
	noAnswer    = "the dispatcher does not answer (%v); still trying"
)

func statusCommand() *cobra.Command {
	var watch bool
	command := &cobra.Command{
		Use:     "status",
		Short:   "Show queue against nodes, and why work waits",
		Example: "  berth status\n  berth status --watch",
		Args:    cobra.NoArgs,
		RunE: asks(func(ctx context.Context, berth *client.Client, out *output, _ []string) error {
			if watch {
				return watchStatus(ctx, berth, out)
			}
			status, err := berth.Status(ctx)
			if err != nil {
				return err
			}
			return show(out, status, func() { printStatus(out, status) })
		}),
	}
	command.Flags().BoolVarP(&watch, "watch", "w", false, "go on showing it as it changes; with --json, one to a line")
	return command
}

func watchStatus(ctx context.Context, berth *client.Client, out *output) error {
	view := &statusView{out: out}
	see := view.printChange
	if !out.json && isTerminal(out.stdout) && os.Getenv("TERM") != "dumb" {
		see = view.redraw
	}
	err := berth.WatchStatus(ctx, func(status api.Status, outage error) bool {
		see(status, outage)
		return out.err == nil
	})
	if ctx.Err() != nil {
		err = nil // an interrupt is the usual end
	}
	return err
}

// A statusView shows one status after another, and none twice in a row.
type statusView struct {
	out   *output
	shown string
}

func (v *statusView) changed(to string) bool {
	was := v.shown
	v.shown = to
	return was != to
}

func (v *statusView) printChange(status api.Status, outage error) {
	line, _ := json.Marshal(status) // it was read from JSON; in an outage it is the zero status
	switch {
	case !v.changed(string(line)):
	case outage != nil:
		v.out.notef(noAnswer, outage)
	case v.out.json:
		v.out.printf("%s\n", line)
	default:
		v.out.printf("%s\n", clock(time.Now()))
		printStatus(v.out, status)
		v.out.printf("\n")
	}
}

// redraw writes over the last screen, since clearing it first would flicker.
func (v *statusView) redraw(status api.Status, outage error) {
	const home, clearLine, clearBelow = "\x1b[H", "\x1b[K", "\x1b[J"
	var screen strings.Builder
	page := &output{stdout: &screen, stderr: &screen}
	page.printf("%s\n\n", time.Now().Format(time.DateTime))
	if outage != nil {
		page.notef(noAnswer, outage)
	} else {
		printStatus(page, status)
	}
	if v.changed(screen.String()) {
		v.out.printf("%s", home+strings.ReplaceAll(v.shown, "\n", clearLine+"\n")+clearBelow)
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
	if !status.Leader && !status.Following {
		out.printf("\nNo dispatcher is known to lead: this one has lost its database, or another is taking over. These are the last figures.\n")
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
