package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/host"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent"
)

func agentCommand() *cobra.Command {
	var (
		options  agent.Options
		shutDown bool
	)
	command := &cobra.Command{
		Use:   "agent --instance-id ID --state-dir DIR",
		Short: "Run containers on this node (the dispatcher starts it)",
		Long: "Run containers on this node, for the dispatcher that " + wire.JoinVariable + " names.\n" +
			"It exits with status 3 if no dispatcher accepts it for --orphan-timeout while nothing is running.",
		Example: "  berth agent --instance-id i-0abc --state-dir /var/lib/berth\n  berth agent --state-dir /var/lib/berth --shut-down",
		Args:    cobra.NoArgs,
		RunE: does(func(ctx context.Context, out *output, _ []string) error {
			switch {
			case options.StateDir == "":
				return usageErrorf("--state-dir is required")
			case shutDown:
				return agent.ShutDown(ctx, options.StateDir)
			case options.InstanceID == "":
				return usageErrorf("--instance-id is required")
			}
			options.Log = slog.New(slog.NewTextHandler(out.stderr, nil))
			return runAgent(ctx, options)
		}),
	}
	flags := command.Flags()
	flags.StringVar(&options.InstanceID, "instance-id", "", "the cloud's `ID` for this node")
	flags.StringVar(&options.StateDir, "state-dir", "", "the `DIR` for its key, and for attempts and their output")
	flags.Var(textFlag(&options.Size.CPUs, "N"), "cpus", "report this many CPUs instead of measuring")
	flags.Var(textFlag(&options.Size.Memory, "SIZE"), "memory", "report this much memory instead of measuring")
	flags.Var(textFlag(&options.Size.Disk, "SIZE"), "disk", "report this much disk instead of measuring")
	flags.IntVar(&options.Size.GPUs, "gpus", -1, "report `N` GPUs; -1 counts them")
	flags.DurationVar(&options.OrphanTimeout, "orphan-timeout", 30*time.Minute, "how long to wait for a dispatcher; 48 times as long while holding results")
	flags.StringVar(&options.MetadataURL, "metadata-url", "", "the `URL` of EC2's metadata service, for the spot notice and for ECR; by default none is asked")
	flags.BoolVar(&options.PruneImages, "prune-images", false, "remove the images that this agent pulled, as the disk fills")
	flags.BoolVar(&shutDown, "shut-down", false, "end the agent of --state-dir, and all that it started, for good")
	return command
}

func runAgent(ctx context.Context, options agent.Options) (err error) {
	if options.Join, err = wire.ParseJoin(os.Getenv(wire.JoinVariable)); err != nil {
		return err
	}
	if options.Size.GPUs < 0 {
		options.CountGPUs = host.CountGPUs
	}
	if options.Size, err = completeSize(ctx, options.Size, options.StateDir); err != nil {
		return err
	}
	if err = agent.Run(ctx, options); errors.Is(err, agent.ErrOrphaned) {
		return &exitError{statusOrphaned, err}
	}
	return err
}

// completeSize measures what the flags leave out.
func completeSize(ctx context.Context, size container.Resources, dir string) (container.Resources, error) {
	if size.CPUs > 0 && size.Memory > 0 && size.Disk > 0 {
		return size, nil
	}
	measured, err := host.Size(ctx, dir)
	size.CPUs, size.Memory, size.Disk = cmp.Or(size.CPUs, measured.CPUs), cmp.Or(size.Memory, measured.Memory), cmp.Or(size.Disk, measured.Disk)
	return size, err
}
