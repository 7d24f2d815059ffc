package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/coreos/go-systemd/v22/activation"
	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher"
)

const adminTokenVariable = "BERTH_ADMIN_TOKEN"

func serveCommand() *cobra.Command {
	var file string
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the dispatcher",
		Long: "Run the dispatcher. With no settings it uses SQLite and this machine as its one node, and listens on loopback.\n" +
			"Nodes, and the containers on them, go on running when it stops. SIGHUP has it read its settings again.",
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
			listener, err := inheritedListener()
			if err != nil {
				return err
			}
			return dispatcher.Serve(ctx, settings, dispatcher.Options{Listener: listener, Reloads: reloadsOf(ctx, file),
				Executable: executable, AdminToken: os.Getenv(adminTokenVariable), Log: slog.New(handler)})
		}),
	}
	command.Flags().StringVarP(&file, "config", "c", "", "the settings `FILE`")
	return command
}

// inheritedListener returns the socket that systemd holds for the dispatcher, or nil.
func inheritedListener() (net.Listener, error) {
	listeners, err := activation.Listeners()
	if len(listeners) == 0 {
		return nil, err
	}
	if _, ok := listeners[0].(*net.TCPListener); !ok || len(listeners) > 1 {
		return nil, errors.New("the socket unit must have one ListenStream, with a port")
	}
	return listeners[0], nil
}

// reloadsOf offers to read the settings again at each SIGHUP.
func reloadsOf(ctx context.Context, file string) <-chan func() (config.Config, error) {
	hangUps, reloads := make(chan os.Signal, 1), make(chan func() (config.Config, error))
	signal.Notify(hangUps, syscall.SIGHUP)
	go func() {
		for range hangUps {
			select {
			case reloads <- func() (config.Config, error) { return readSettings(file) }:
			case <-ctx.Done():
				return
			}
		}
	}()
	return reloads
}
