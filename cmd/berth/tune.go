package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/goccy/go-yaml"
	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/dispatcher/replay"
)

func tuneCommand() *cobra.Command {
	return replayCommand("tune", "Find the limits that a workload needs, and what to ask the cloud for",
		func(ctx context.Context, out *output, scenario *replay.Scenario, seed uint64) error {
			advice, err := scenario.Tune(ctx, seed)
			if err != nil {
				return err
			}
			settings, err := json.Marshal(advice.Settings)
			if err == nil {
				settings, err = yaml.JSONToYAML(settings)
			}
			if err == nil {
				err = show(out, advice, func() { printAdvice(out, advice, settings) })
			}
			if err != nil {
				return err
			}
			return unfinished(advice.Tuned.Unfinished, advice.Stuck)
		})
}

func printAdvice(out *output, a *replay.Advice, settings []byte) {
	given, tuned := a.Given, a.Tuned
	given.Limit, tuned.Limit = "as given", "as tuned"
	table(out, "LIMIT VALUE MEAN_WAIT P99_WAIT MAKESPAN COST", slices.Concat([]replay.Trial{given}, a.Trials, []replay.Trial{tuned}), trialRow)
	out.printf("\nEach limit is tried with those above it as chosen (*), and those below it lifted.\n\n")
	if b := a.Binding; b != nil {
		out.printf("The limit that binds is %s, with %.0f%% of all waiting: %s\n", b.Limit, 100*b.Share, plain(b.Reason.Message))
	} else {
		out.printf("No limit binds: berth simulate shows what the work waits for.\n")
	}
	out.printf("\nSettings to paste:\n\n%s\nAsk AWS for at least these vCPU quotas:\n\n", settings)
	table(out, "FAMILY MARKET VCPUS", a.Ask.Quotas, func(q replay.Quota) []string { return []string{q.Family, q.Market, q.VCPUs.String()} })
	out.printf("\nAnd for API rates that allow the busiest second (burst) and the busiest minute:\n\n")
	actions := map[string]string{"launch": "RunInstances", "launch_instances": "RunInstances, instances",
		"terminate": "TerminateInstances", "terminate_instances": "TerminateInstances, instances", "list": "DescribeInstances"}
	table(out, "OPERATION ON_EC2 BURST PER_SECOND", a.Ask.Rates, func(r replay.Rate) []string {
		return []string{r.Op, actions[r.Op], fmt.Sprint(r.Burst), fmt.Sprintf("%.2f", r.PerSecond)}
	})
}

func trialRow(t replay.Trial) []string {
	makespan := span(t.Makespan)
	if t.Unfinished > 0 {
		makespan = "never"
	}
	if t.Chosen {
		t.Value += " *"
	}
	return []string{t.Limit, t.Value, span(t.MeanWait), span(t.P99Wait), makespan, fmt.Sprintf("%.2f", t.Cost)}
}
