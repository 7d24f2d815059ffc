package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/dispatcher"
)

func backupCommand() *cobra.Command {
	var settingsFile string
	command := &cobra.Command{
		Use:     "backup FILE",
		Short:   "Copy all that a dispatcher has stored to a new file, while it runs",
		Long:    "Copy all that a dispatcher has stored to a new file, while it runs. It reads the database itself, and needs no token.",
		Example: "  berth backup --config berth.yaml monday.backup",
		Args:    cobra.ExactArgs(1),
		RunE: does(func(ctx context.Context, out *output, args []string) error {
			settings, err := readSettings(settingsFile)
			if err == nil {
				err = dispatcher.Backup(ctx, settings, args[0])
			}
			if err != nil {
				return err
			}
			return show(out, map[string]string{"file": args[0]}, func() { out.printf("Backed up to %s.\n", plain(args[0])) })
		}),
	}
	command.Flags().StringVarP(&settingsFile, "config", "c", "", "the dispatcher's settings `FILE`")
	return command
}

func restoreCommand() *cobra.Command {
	var (
		settingsFile string
		takeOver     bool
	)
	command := &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill an empty database from a backup",
		Long: "Fill the empty database that the settings name from a backup of either kind of database.\n" +
			"It takes a new identity, and so leaves the original's nodes alone; what was running on those waits again.",
		Example: "  berth restore --config drill.yaml monday.backup\n  berth restore --config berth.yaml --take-over monday.backup",
		Args:    cobra.ExactArgs(1),
		RunE: does(func(ctx context.Context, out *output, args []string) error {
			settings, err := readSettings(settingsFile)
			if err == nil {
				err = dispatcher.Restore(ctx, settings, args[0], takeOver)
			}
			if err != nil {
				return err
			}
			how := "with a new identity. Its unfinished work will run again, unless pool.max_nodes is 0"
			if takeOver {
				how = "to take over the original's nodes. Make sure that the original is stopped for good"
			}
			return show(out, map[string]bool{"took_over": takeOver}, func() {
				out.printf("Restored, %s.\nA token that was revoked after the backup works again; see berth token list.\n", how)
			})
		}),
	}
	command.Flags().StringVarP(&settingsFile, "config", "c", "", "the settings `FILE` of the dispatcher that is to use it")
	command.Flags().BoolVar(&takeOver, "take-over", false, "keep the identity, and so the nodes; the original must never run again")
	return command
}
