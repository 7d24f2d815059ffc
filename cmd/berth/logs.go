package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
)

const logsHelp = `Print what a container has written to its standard output and standard error.

A container runs again if its node is lost, and each run is called an attempt.
By default you get the output of the latest attempt.

With a node's ID, print its agent's last log lines, and its console output if it
failed to boot. That works after the node is gone, and needs an admin's token.`

type logsOptions struct {
	follow  bool
	attempt int
}

func newLogsCommand() *cobra.Command {
	var options logsOptions
	command := &cobra.Command{
		Use:     "logs ID",
		Short:   "Print a container's output, or a node's logs",
		Long:    logsHelp,
		Example: examples("berth logs c-12", "berth logs --follow c-12", "berth logs n-7"),
		Args:    expectArgs(cobra.ExactArgs(1), "one container ID or node ID"),
		RunE:    withClient(options.run),
	}

	flags := command.Flags()
	flags.BoolVarP(&options.follow, "follow", "f", false, "keep printing new output until the container ends")
	flags.IntVar(&options.attempt, "attempt", 0, "print the output of attempt `N` (default the latest)")
	return command
}

func (o *logsOptions) run(ctx context.Context, berth *client.Client, out *output, args []string) error {
	if isNodeID(args[0]) {
		return o.runForNode(ctx, berth, out, args[0])
	}
	id, err := parseID[container.ID](args[0])
	if err != nil {
		return err
	}

	readOutput := berth.Logs
	if o.follow {
		readOutput = berth.Follow
	}
	writer := &api.OutputWriter{Text: out.stdout, Notes: out.stderr, Attempt: o.attempt}
	if !out.json {
		return readOutput(ctx, id, writer)
	}

	// In JSON the output is one string, so all of it has to be read first.
	var text strings.Builder
	writer.Text = &text
	if err := readOutput(ctx, id, writer); err != nil {
		return err
	}
	return printJSON(out, map[string]string{"id": id.String(), "output": text.String()})
}
