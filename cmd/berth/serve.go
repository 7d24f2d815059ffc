package main

import (
	"context"
	"log/slog"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/dispatcher"
)

const adminTokenVariable = "BERTH_ADMIN_TOKEN"

func serveCommand() *cobra.Command {
	var file string
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the dispatcher",
		Long: "Run the dispatcher. With no settings it uses SQLite and this machine as its one node, and listens on loopback.\n" +
			"Nodes, and the containers on them, go on running when it stops.",
		Example: "  berth serve\n  berth serve --config berth.yaml",
		Args:    cobra.NoArgs,
		RunE: does(func(ctx context.Context, out *output, _ []string) error {
			settings, err := readSettings(file)
			if err != nil {
				return err
			}
			executable, err := os.Executable()
			if err != nil {
				return err
			}
			defer tuneCollector()()
			survive(syscall.SIGPIPE) // losing the log's reader is no reason to stop
			lines := newLogBuffer(out.stderr)
			defer lines.close()
			var handler slog.Handler = slog.NewJSONHandler(lines, nil)
			if !out.json && isTerminal(out.stderr) {
				handler = slog.NewTextHandler(lines, nil)
			}
			return dispatcher.Serve(ctx, settings, dispatcher.Options{
				Executable: executable, AdminToken: os.Getenv(adminTokenVariable), Log: slog.New(handler)})
		}),
	}
	command.Flags().StringVarP(&file, "config", "c", "", "the settings `FILE`")
	return command
}
