package main

import (
	"context"
	"errors"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher"
)

const cloudCheckHelp = `Check that a settings file will work with its cloud, and say what to fix.

This tests the credentials, permissions, instance types, images, subnets and
agent programs, each entry of storage.allow, and each owner's aws_role. It
compares the account's vCPU quotas with the pool's limits, and prints the command
that raises each. It also prints the most that the pool can cost an hour.

Nothing is launched unless you give --boot, which launches one node, waits for
it to join, and terminates it. The node connects to the address in the settings,
so no dispatcher may be running at that address.`

type cloudCheckOptions struct {
	settingsFile string
	boot         bool
	instanceType string
}

func newCloudCommand() *cobra.Command {
	return newParentCommand("cloud", "Check that berth can launch nodes in your cloud", newCloudCheckCommand())
}

func newCloudCheckCommand() *cobra.Command {
	var options cloudCheckOptions
	command := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Test a settings file against its cloud, and say what to fix",
		Long:  cloudCheckHelp,
		Example: examples(
			"berth cloud check --config berth.yaml",
			"berth cloud check --config berth.yaml --boot --type m7g.large",
		),
		Args: expectArgs(cobra.MaximumNArgs(1), "at most one settings file"),
		RunE: withOutput(options.run),
	}

	flags := command.Flags()
	flags.StringVarP(&options.settingsFile, "config", "c", "", "the settings `FILE` to check")
	flags.BoolVar(&options.boot, "boot", false, "also launch one node, and terminate it again")
	flags.StringVar(&options.instanceType, "type", "",
		"the `NAME` of the instance type for --boot (default the first in the settings)")
	return command
}

func (o *cloudCheckOptions) run(ctx context.Context, out *output, args []string) error {
	if o.instanceType != "" && !o.boot {
		return usageErrorf("--type needs --boot")
	}
	settings, err := readSettingsFromFlagOrArg(o.settingsFile, args)
	if err != nil {
		return err
	}
	executable, err := os.Executable()
	if err != nil {
		return err
	}

	options := dispatcher.Options{Executable: executable}
	report, err := dispatcher.CheckCloud(ctx, settings, options)
	if err != nil {
		return err
	}
	// These findings are printed at once, because a boot can take minutes.
	printFindings(out, report)

	if o.boot && !report.Failed() {
		bootReport, err := o.bootOneNode(ctx, out, settings, options)
		if err != nil {
			return err
		}
		report.Findings = append(report.Findings, bootReport.Findings...)
	}

	err = printResult(out, report, func() {
		printMaxCost(out, report, settings.Pool.MaxCostPerHour)
	})
	if err != nil {
		return err
	}
	if report.Failed() {
		return errors.New("the check failed")
	}
	return nil
}

// bootOneNode launches and terminates a node, and prints the findings.
func (o *cloudCheckOptions) bootOneNode(
	ctx context.Context, out *output, settings config.Config, options dispatcher.Options,
) (*dispatcher.CloudReport, error) {
	// A signal only cancels ctx. Even a second one must not kill the program,
	// because the node would then be left running.
	ctx, stop := cancelOnHangUp(ctx)
	defer stop()
	discardSignals(os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)

	out.notef("booting one node, which can take several minutes")
	report, err := dispatcher.CheckBoot(ctx, settings, o.instanceType, options)
	if report == nil {
		return nil, err
	}

	printFindings(out, report)
	if err != nil {
		// An error that comes with a report is only about cleaning up.
		out.notef("the check's temporary directory was not removed: %v", err)
	}
	return report, nil
}

// printFindings prints nothing with --json, where the findings are part of the final result.
func printFindings(out *output, report *dispatcher.CloudReport) {
	if out.json {
		return
	}
	for _, finding := range report.Findings {
		out.printf("%-8s %s: %s\n", finding.Verdict, printable(finding.Subject), printable(finding.Message))
		if finding.Fix != "" {
			out.printf("%-8s Fix: %s.\n", "", printable(finding.Fix))
		}
	}
}

// printMaxCost prints the most that the pool can cost an hour. costLimit is the
// setting pool.max_cost_per_hour, or 0 if that is not set.
func printMaxCost(out *output, report *dispatcher.CloudReport, costLimit float64) {
	if report.MostCostPerHour == nil {
		out.printf("\nThe pool's maximum cost is not known until every type has a price.\n")
		return
	}
	maxCost := *report.MostCostPerHour
	out.printf("\nThe pool can cost at most $%.2f an hour.\n", maxCost)

	// That figure assumes volumes of the configured size. Larger volumes can
	// exceed it, unless it is already the limit.
	limitReached := costLimit > 0 && costLimit <= maxCost
	if !report.VolumesCanGrow || limitReached {
		return
	}
	out.printf("It can cost more if containers ask for a lot of disk space, because their nodes get larger volumes.\n")
	if costLimit > 0 {
		out.printf("Even then, pool.max_cost_per_hour limits it to $%g.\n", costLimit)
	} else {
		out.printf("Set pool.max_cost_per_hour to limit that.\n")
	}
}
