package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/replay"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
)

func simulateCommand() *cobra.Command {
	return replayCommand("simulate", "Replay a scenario, a trace or this cluster's history on virtual time",
		func(ctx context.Context, out *output, scenario *replay.Scenario, seed uint64) error {
			report, err := scenario.Run(ctx, seed)
			if err != nil {
				return err
			}
			if err := show(out, report, func() { printReport(out, report) }); err != nil {
				return err
			}
			return unfinished(report.Unfinished, report.Stuck)
		})
}

// replayInput is where a command line says that a scenario comes from.
type replayInput struct {
	file, trace, settings string
	since, until          time.Time
	bootTime              container.Duration
}

func replayCommand(name, short string, act func(context.Context, *output, *replay.Scenario, uint64) error) *cobra.Command {
	var (
		in   replayInput
		seed uint64
	)
	command := &cobra.Command{
		Use:   name + " [SCENARIO]",
		Short: short,
		Example: fmt.Sprintf(`  berth %[1]s scenario.yaml
  berth %[1]s --trace montage.json --config berth.yaml --boot-time 90s
  berth %[1]s --since '2h ago'`, name),
		Args: cobra.MaximumNArgs(1),
	}
	command.RunE = does(func(ctx context.Context, out *output, args []string) error {
		if len(args) == 1 {
			in.file = args[0]
		}
		scenario, err := in.load(ctx)
		if err == nil && command.Flags().Changed("boot-time") {
			err = scenario.SetBootTime(in.bootTime)
		}
		if err != nil {
			return err
		}
		return act(ctx, out, scenario, seed)
	})
	flags := command.Flags()
	flags.StringVar(&in.trace, "trace", "", "replay this WfFormat or SWF `FILE`, gzipped or not")
	flags.Var(timeFlag(&in.since), "since", "replay what this cluster was given from this moment: a timestamp, or such as '40m ago'")
	flags.Var(timeFlag(&in.until), "until", "and before this moment")
	flags.StringVarP(&in.settings, "config", "c", "", "the settings `FILE`; it replaces a scenario's, or the cluster's")
	flags.Var(textFlag(&in.bootTime, "DURATION"), "boot-time", "from a launch until its node is ready (default 60s, or the scenario's)")
	flags.Uint64Var(&seed, "seed", 1, "the same input and seed give the same output")
	return command
}

func (in *replayInput) check() error {
	sources := slices.DeleteFunc([]bool{in.file != "", in.trace != "", !in.since.IsZero()}, func(given bool) bool { return !given })
	switch {
	case len(sources) != 1:
		return usageErrorf("give one of a scenario file, --trace and --since")
	case in.trace != "" && in.settings == "":
		return usageErrorf("give --config too: its instance_types and limits are what the work is replayed on")
	case !in.until.IsZero() && (in.since.IsZero() || !in.until.After(in.since)):
		return usageErrorf("--until needs a --since that is before it")
	}
	return nil
}

func (in *replayInput) load(ctx context.Context) (*replay.Scenario, error) {
	if err := in.check(); err != nil {
		return nil, err
	}
	settings, err := readSettings(in.settings)
	if err != nil {
		return nil, err
	}
	scenario, err := in.workload(ctx)
	if err != nil || in.settings == "" {
		return scenario, err
	}
	return scenario, inFile(in.settings, scenario.SetSettings(settings))
}

func (in *replayInput) workload(ctx context.Context) (*replay.Scenario, error) {
	if !in.since.IsZero() {
		return in.history(ctx)
	}
	text, err := os.ReadFile(cmp.Or(in.file, in.trace))
	if err != nil {
		return nil, err
	}
	if in.trace != "" {
		scenario, err := replay.ReadTrace(bytes.NewReader(text))
		return scenario, inFile(in.trace, err)
	}
	scenario, err := replay.ParseScenario(text)
	return scenario, inFile(in.file, err)
}

func (in *replayInput) history(ctx context.Context) (*replay.Scenario, error) {
	berth, err := connect()
	if err != nil {
		return nil, err
	}
	containers, _, err := collect(0, func(p api.Paging) ([]api.Container, string, error) {
		page, err := berth.Containers(ctx, api.Filter{EndedSince: in.since}, p)
		return page.Containers, page.NextCursor, err
	})
	if err != nil {
		return nil, err
	}
	scenario, err := replay.FromHistory(containers, in.since, in.until)
	if err != nil || in.settings != "" {
		return scenario, err
	}
	if err := useOwnSettings(ctx, berth, scenario); err != nil {
		return nil, fmt.Errorf("this cluster's own settings cannot be used, so give --config: %w", err)
	}
	return scenario, nil
}

func useOwnSettings(ctx context.Context, berth *client.Client, scenario *replay.Scenario) error {
	text, err := berth.Settings(ctx)
	if err != nil {
		return err
	}
	settings, err := config.Parse(text)
	if err != nil {
		return err
	}
	return scenario.SetSettings(settings)
}

func inFile(file string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", file, err)
}

// unfinished is the failure of a run that was given up, or nil.
func unfinished(containers int, causes []replay.Cause) error {
	if containers == 0 {
		return nil
	}
	why := ""
	for _, c := range causes {
		why += fmt.Sprintf("\n  %d wait for %s: %s", c.Containers, c.Code, plain(c.Message))
	}
	return fmt.Errorf("the run cannot finish: it was given up with %s left, after hours with no start or end%s", plural(containers, "container"), why)
}

func printReport(out *output, r *replay.Report) {
	w := r.Waits
	out.printf("Containers  %d completed, %d failed, %d cancelled, %d unfinished\n", r.Completed, r.Failed, r.Cancelled, r.Unfinished)
	out.printf("Makespan    %s (lower bound %s)\n", span(r.Makespan), span(r.MakespanBound))
	out.printf("Cost        %.2f (lower bound %.2f)\n", r.Cost, r.CostBound)
	out.printf("Nodes       %d launched, %d at the peak\n", r.NodesLaunched, r.PeakNodes)
	if r.NodesLeft > 0 {
		out.printf("            %d still up when the run was given up after %s; the cost counts only until then\n", r.NodesLeft, span(r.Duration))
	}
	out.printf("Calls       %d launch, %d terminate, %d list; %d throttled\n",
		r.CloudCalls[cloud.OpLaunch], r.CloudCalls[cloud.OpTerminate], r.CloudCalls[cloud.OpList], r.ThrottledCalls)
	out.printf("Wait        median %s, p99 %s, longest %s\n\n", span(w.P50), span(w.P99), span(w.Max))
	reasons := slices.SortedFunc(maps.Keys(w.ByReason), func(a, b container.ReasonCode) int {
		return cmp.Or(cmp.Compare(w.ByReason[b], w.ByReason[a]), cmp.Compare(a, b))
	})
	table(out, "REASON WAITED SHARE", reasons, func(code container.ReasonCode) []string {
		return []string{string(code), span(w.ByReason[code]), fmt.Sprintf("%.1f%%", 100*w.ByReason[code]/w.Total)}
	})
	if len(r.Named) > 0 {
		out.printf("\n")
		table(out, "NAME COMPLETED LONGEST_WAIT", slices.Sorted(maps.Keys(r.Named)), func(name string) []string {
			return []string{name, fmt.Sprint(r.Named[name].Completed), span(r.Named[name].MaxWait)}
		})
	}
	out.printf("\n%s", chart(r.Timeline, r.Duration))
}
