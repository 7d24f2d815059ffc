package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/replay"
	"github.com/berth-dispatch/berth/lib/container"
)

const simulateHelp = `Predict how long a workload takes, what it costs, and why its containers wait.

This runs berth's real scheduler against a simulated cloud and clock, so it
launches nothing. In the report, the makespan is the time that the whole
workload takes.`

func newSimulateCommand() *cobra.Command {
	return newScenarioCommand("simulate", "Predict the duration, cost and waits of a workload", simulateHelp, simulate)
}

func simulate(ctx context.Context, out *output, scenario *replay.Scenario, seed uint64) error {
	report, err := scenario.Run(ctx, seed)
	if err != nil {
		return err
	}
	if err := printResult(out, report, func() { printSimulation(out, report) }); err != nil {
		return err
	}
	return checkFinished(report.Unfinished, report.Stuck)
}

func printSimulation(out *output, report *replay.Report) {
	printSimulationTotals(out, report)
	out.printf("\n")
	printWaitsByReason(out, report)
	if len(report.Named) > 0 {
		out.printf("\n")
		printWaitsByName(out, report)
	}
	out.printf("\n%s", drawChart(report.Timeline, report.Duration))
}

func printSimulationTotals(out *output, report *replay.Report) {
	out.printf("Containers  %d completed, %d failed, %d cancelled, %d unfinished\n",
		report.Completed, report.Failed, report.Cancelled, report.Unfinished)
	out.printf("Makespan    %s (lower bound %s)\n", formatSeconds(report.Makespan), formatSeconds(report.MakespanBound))
	out.printf("Cost        %.2f (lower bound %.2f)\n", report.Cost, report.CostBound)

	out.printf("Nodes       %d launched, %d at the peak\n", report.NodesLaunched, report.PeakNodes)
	if report.NodesLeft > 0 {
		out.printf("            %d still up when the run was stopped after %s; the cost counts only until then\n",
			report.NodesLeft, formatSeconds(report.Duration))
	}

	calls := report.CloudCalls
	out.printf("Calls       %d launch, %d terminate, %d list; %d throttled\n",
		calls[cloud.OpLaunch], calls[cloud.OpTerminate], calls[cloud.OpList], report.ThrottledCalls)

	waits := report.Waits
	out.printf("Wait        median %s, p99 %s, longest %s\n",
		formatSeconds(waits.P50), formatSeconds(waits.P99), formatSeconds(waits.Max))
}

func printWaitsByReason(out *output, report *replay.Report) {
	waits := report.Waits
	printTable(out, "REASON WAITED SHARE", longestWaitFirst(waits.ByReason), func(code container.ReasonCode) []string {
		seconds := waits.ByReason[code]
		return []string{string(code), formatSeconds(seconds), fmt.Sprintf("%.1f%%", 100*seconds/waits.Total)}
	})
}

func printWaitsByName(out *output, report *replay.Report) {
	names := slices.Sorted(maps.Keys(report.Named))
	printTable(out, "NAME COMPLETED LONGEST_WAIT", names, func(name string) []string {
		named := report.Named[name]
		return []string{name, strconv.Itoa(named.Completed), formatSeconds(named.MaxWait)}
	})
}
