package main

import (
	"bytes"
	"context"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
)

func logsCommand() *cobra.Command {
	var (
		follow  bool
		attempt int
	)
	command := &cobra.Command{
		Use:     "logs ID",
		Short:   "Print a container's output",
		Example: "  berth logs c-12\n  berth logs --follow c-12",
		Args:    cobra.ExactArgs(1),
		RunE: asks(func(ctx context.Context, berth *client.Client, out *output, args []string) error {
			id, err := parseID[container.ID](args[0])
			if err != nil {
				return err
			}
			read := berth.Logs
			if follow {
				read = berth.Follow
			}
			var whole bytes.Buffer
			text := &api.OutputWriter{Text: out.stdout, Notes: out.stderr, Attempt: attempt}
			if out.json {
				text.Text = &whole
			}
			if err := read(ctx, id, text); err != nil {
				return err
			}
			return show(out, map[string]string{"id": id.String(), "output": whole.String()}, func() {})
		}),
	}
	command.Flags().BoolVarP(&follow, "follow", "f", false, "go on until it has ended")
	command.Flags().IntVar(&attempt, "attempt", 0, "the output of attempt `N`, instead of the latest")
	return command
}
