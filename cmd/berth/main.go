// Berth is a dispatcher that runs containers on a pool of nodes which grows and
// shrinks. This one program is the server, the agent and the command line.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/lib/host"
)

// The exit statuses of every command but run.
const (
	statusFailed   = 1
	statusUsage    = 2
	statusOrphaned = 3 // of an agent that has given up on its dispatcher
)

func main() {
	// The first signal asks the command to stop; the second ends it.
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, release)
	os.Exit(execute(ctx))
}

func execute(ctx context.Context) int {
	command, err := newRoot().ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	exit, ran := errors.AsType[*exitError](err)
	if !ran {
		exit = &exitError{statusUsage, err}
	}
	if exit.err != nil {
		fmt.Fprintf(os.Stderr, "berth: %v\n", exit.err)
	}
	if exit.status == statusUsage && exit.err != nil {
		fmt.Fprintf(os.Stderr, "See %s --help.\n", command.CommandPath())
	}
	return exit.status
}

func newRoot() *cobra.Command {
	root := group("berth", "Run containers on a pool of nodes that grows and shrinks")
	root.Long = root.Short + ".\n\nClient commands read BERTH_URL and BERTH_TOKEN. With neither, they find the default local server."
	root.Version = host.Version()
	root.SilenceUsage, root.SilenceErrors = true, true
	root.PersistentFlags().Bool("json", false, "print JSON")
	root.AddCommand(serveCommand(), demoCommand(), runCommand(), submitCommand(), psCommand(), logsCommand(), waitCommand(),
		nodesCommand(), statusCommand(), whyCommand(), decisionsCommand(), configCommand(), cloudCommand(),
		tokenCommand(), backupCommand(), restoreCommand(), agentCommand(), versionCommand())
	root.AddCommand(changeCommands()...)
	root.AddCommand(simulateCommand(), tuneCommand(), usageCommand())
	root.Example = "  berth demo\n  berth serve\n  berth run -- echo hello\n  berth status --watch"
	addCompletion(root)
	return root
}

// untilHangUp also ends ctx when the terminal closes, unless nohup has been used.
func untilHangUp(ctx context.Context) (context.Context, context.CancelFunc) {
	if signal.Ignored(syscall.SIGHUP) {
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}

// survive keeps the signals from ending the program. For SIGPIPE, a write fails instead.
// Unlike ignoring them, this is not passed on to children.
func survive(signals ...os.Signal) { signal.Notify(make(chan os.Signal, 1), signals...) }

// group returns a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{Use: name, Short: short, SuggestionsMinimumDistance: 2, Args: cobra.ArbitraryArgs}
	command.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return command.Help()
		}
		if near := command.SuggestionsFor(args[0]); len(near) > 0 {
			return usageErrorf("there is no command %q; did you mean %q?", args[0], near[0])
		}
		return usageErrorf("there is no command %q", args[0])
	}
	command.AddCommand(commands...)
	command.Example = firstExamples(commands)
	return command
}

func firstExamples(commands []*cobra.Command) string {
	lines := make([]string, len(commands))
	for i, command := range commands {
		lines[i], _, _ = strings.Cut(command.Example, "\n")
	}
	return strings.Join(lines, "\n")
}

// An exitError ends the program with a status, and a message unless err is nil.
type exitError struct {
	status int
	err    error
}

func (e *exitError) Error() string { return fmt.Sprintf("status %d: %v", e.status, e.err) }

func usageErrorf(format string, args ...any) error {
	return &exitError{statusUsage, fmt.Errorf(format, args...)}
}

// An action is what a command does.
type action func(ctx context.Context, out *output, args []string) error

// does makes an action a command's. Its errors are failures, where cobra's own are wrong usage.
func does(act action) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		asJSON, _ := command.Flags().GetBool("json") // the root defines it
		out := &output{stdout: command.OutOrStdout(), stderr: command.ErrOrStderr(), json: asJSON}
		return exitWith(statusFailed, errors.Join(act(command.Context(), out, args), out.err))
	}
}

// exitWith gives an error a status, unless it has one.
func exitWith(status int, err error) error {
	if _, has := errors.AsType[*exitError](err); has || err == nil {
		return err
	}
	return &exitError{status, explain(err)}
}
