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

const (
	defaultOrphanTimeout = 30 * time.Minute
	// detectGPUs is the value of --gpus that makes the agent count them itself.
	detectGPUs = -1
)

const agentHelp = `Run the agent, which runs containers on this node for a dispatcher.

You do not normally run this command: berth starts it on every node that it
launches. The agent finds its dispatcher in the environment variable ` + wire.JoinVariable + `.

The agent exits with status 3 if no dispatcher accepts it for --orphan-timeout
while no container is running. If it holds results that it has not delivered,
it waits 48 times as long.`

type agentOptions struct {
	agent    agent.Options
	shutDown bool
}

func newAgentCommand() *cobra.Command {
	var options agentOptions
	command := &cobra.Command{
		Use:   "agent --instance-id ID --state-dir DIR",
		Short: "Run the agent on a node (berth does this for you)",
		Long:  agentHelp,
		Example: examples(
			"berth agent --instance-id i-0abc --state-dir /var/lib/berth",
			"berth agent --state-dir /var/lib/berth --shut-down",
		),
		Args: cobra.NoArgs,
		RunE: withOutput(options.run),
	}

	flags := command.Flags()
	flags.StringVar(&options.agent.InstanceID, "instance-id", "", "the cloud's instance `ID` for this node")
	flags.StringVar(&options.agent.StateDir, "state-dir", "",
		"keep the agent's key, its attempts and their output in this `DIR`")
	flags.DurationVar(&options.agent.OrphanTimeout, "orphan-timeout", defaultOrphanTimeout,
		"exit after this `DURATION` without a dispatcher")
	flags.StringVar(&options.agent.MetadataURL, "metadata-url", "",
		"use the EC2 metadata service at this `URL` for spot notices and ECR (default none)")
	flags.BoolVar(&options.agent.PruneImages, "prune-images", false,
		"remove images that this agent pulled when the disk is filling up")
	flags.BoolVar(&options.shutDown, "shut-down", false,
		"permanently stop the agent that uses --state-dir, and everything it started")

	size := &options.agent.Size
	flags.Var(textFlag(&size.CPUs, "N"), "cpus", "report this many CPUs instead of measuring them")
	flags.Var(textFlag(&size.Memory, "SIZE"), "memory", "report this much memory instead of measuring it")
	flags.Var(textFlag(&size.Disk, "SIZE"), "disk", "report this much disk space instead of measuring it")
	flags.IntVar(&size.GPUs, "gpus", detectGPUs, "report `N` GPUs, or -1 to detect them")
	return command
}

func (o *agentOptions) run(ctx context.Context, out *output, _ []string) error {
	if o.agent.StateDir == "" {
		return usageErrorf("--state-dir is required")
	}
	if o.shutDown {
		return agent.ShutDown(ctx, o.agent.StateDir)
	}
	if o.agent.InstanceID == "" {
		return usageErrorf("--instance-id is required")
	}

	var err error
	o.agent.Join, err = wire.ParseJoin(os.Getenv(wire.JoinVariable))
	if err != nil {
		return err
	}
	o.agent.PeersFile = os.Getenv(wire.PeersFileVariable)
	o.agent.Size, err = measureMissingSize(ctx, o.agent.Size, o.agent.StateDir)
	if err != nil {
		return err
	}
	if o.agent.Size.GPUs < 0 {
		// The agent counts GPUs itself, and repeatedly, because their driver may
		// still be loading when it starts.
		o.agent.CountGPUs = host.CountGPUs
	}
	o.agent.Log = slog.New(slog.NewTextHandler(out.stderr, nil))

	err = agent.Run(ctx, o.agent)
	if errors.Is(err, agent.ErrOrphaned) {
		return &exitError{status: statusOrphaned, err: err}
	}
	return err
}

// measureMissingSize fills in the CPUs, memory and disk space that no flag has
// set. Disk space is that of the file system that holds stateDir.
func measureMissingSize(ctx context.Context, size container.Resources, stateDir string) (container.Resources, error) {
	if size.CPUs > 0 && size.Memory > 0 && size.Disk > 0 {
		return size, nil
	}

	measured, err := host.Size(ctx, stateDir)
	if err != nil {
		return size, err
	}
	size.CPUs = cmp.Or(size.CPUs, measured.CPUs)
	size.Memory = cmp.Or(size.Memory, measured.Memory)
	size.Disk = cmp.Or(size.Disk, measured.Disk)
	return size, nil
}
