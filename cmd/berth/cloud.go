package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher"
)

func cloudCommand() *cobra.Command {
	var check cloudCheck
	command := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Try what nodes depend on, and say what to fix",
		Long: "Try the credentials, permissions, types, images, subnets and agents of a settings file, and print the most that\n" +
			"the pool can cost an hour. Only --boot launches anything: one node, which it then ends.",
		Example: "  berth cloud check --config berth.yaml\n  berth cloud check --config berth.yaml --boot --type m7g.large",
		Args:    cobra.MaximumNArgs(1),
		RunE:    does(check.run),
	}
	command.Flags().StringVarP(&check.file, "config", "c", "", "the settings `FILE`")
	command.Flags().BoolVar(&check.boot, "boot", false, "also boot one whole node; no dispatcher may be running at the same address")
	command.Flags().StringVar(&check.typeName, "type", "", "the `NAME` of the type to boot, if not the first")
	return group("cloud", "Check the cloud that nodes come from", command)
}

type cloudCheck struct {
	file, typeName string
	boot           bool
}

func (c *cloudCheck) run(ctx context.Context, out *output, args []string) error {
	if c.typeName != "" && !c.boot {
		return usageErrorf("--type needs --boot")
	}
	settings, settingsErr := readNamedSettings(c.file, args)
	executable, err := os.Executable()
	if err := cmp.Or(settingsErr, err); err != nil {
		return err
	}
	options := dispatcher.Options{Executable: executable}
	report, err := dispatcher.CheckCloud(ctx, settings, options)
	if err != nil {
		return err
	}
	if !out.json {
		printFindings(out, report)
	}
	if c.boot && !report.Failed() {
		ctx, release := untilHangUp(ctx)
		defer release()
		survive(os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE) // however often it is stopped, it ends the node
		out.notef("booting one node, which can take some minutes")
		booted, err := dispatcher.CheckBoot(ctx, settings, c.typeName, options)
		if booted == nil {
			return err
		}
		if report.Findings = append(report.Findings, booted.Findings...); !out.json {
			printFindings(out, booted)
		}
		if err != nil {
			out.notef("its scratch folder is left: %v", err)
		}
	}
	if err := show(out, report, func() { printCost(out, report, settings) }); err != nil || !report.Failed() {
		return err
	}
	return errors.New("the check failed")
}

func printFindings(out *output, report *dispatcher.CloudReport) {
	for _, f := range report.Findings {
		out.printf("%-8s %s: %s\n", f.Verdict, plain(f.Subject), plain(f.Message))
		if f.Fix != "" {
			out.printf("%-8s To mend it, %s.\n", "", plain(f.Fix))
		}
	}
}

func printCost(out *output, report *dispatcher.CloudReport, settings config.Config) {
	if report.MostCostPerHour == nil {
		out.printf("\nWhat the pool can cost an hour is not known until every type has a price.\n")
		return
	}
	out.printf("\nThe pool can cost at most %.2f an hour.\n", *report.MostCostPerHour)
	switch limit := settings.Pool.MaxCostPerHour; {
	case settings.Cloud.Driver != config.DriverEC2 || limit > 0 && limit <= *report.MostCostPerHour:
	case limit > 0:
		out.printf("Work that asks for much disk raises volumes, and with them that cost, up to pool.max_cost_per_hour (%g).\n", limit)
	default:
		out.printf("Work that asks for much disk raises volumes, and with them that cost; pool.max_cost_per_hour would bound it.\n")
	}
}
