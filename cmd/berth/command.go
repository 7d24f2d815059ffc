package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/lib/client"
)

// An action is the body of a command.
type action func(ctx context.Context, out *output, args []string) error

// A clientAction is the body of a command that talks to a dispatcher.
type clientAction func(ctx context.Context, berth *client.Client, out *output, args []string) error

// withOutput adapts an action to cobra's RunE. The command fails if the action
// returns an error, and also if its result could not be printed.
func withOutput(run action) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		asJSON, _ := command.Flags().GetBool("json") // The root command defines this flag.
		out := &output{stdout: command.OutOrStdout(), stderr: command.ErrOrStderr(), json: asJSON}

		err := run(command.Context(), out, args)
		return withExitStatus(statusFailed, errors.Join(err, out.err))
	}
}

// withClient is like [withOutput], and also gives the action a client for the
// dispatcher that the environment names.
func withClient(run clientAction) func(*cobra.Command, []string) error {
	return withOutput(func(ctx context.Context, out *output, args []string) error {
		berth, err := newClient()
		if err != nil {
			return err
		}
		return run(ctx, berth, out, args)
	})
}

// newParentCommand returns a command that only holds subcommands. It prints its
// help if it is run alone. An unknown subcommand is a usage error, whereas
// cobra would print the help and report success.
func newParentCommand(name, summary string, subcommands ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{
		Use:                        name,
		Short:                      summary,
		Example:                    firstExamples(subcommands),
		Args:                       cobra.ArbitraryArgs,
		SuggestionsMinimumDistance: 2,
		RunE:                       runWithoutSubcommand,
	}
	command.AddCommand(subcommands...)
	return command
}

func runWithoutSubcommand(parent *cobra.Command, args []string) error {
	if len(args) == 0 {
		return parent.Help()
	}
	if similar := parent.SuggestionsFor(args[0]); len(similar) > 0 {
		return usageErrorf("there is no command %q; did you mean %q?", args[0], similar[0])
	}
	return usageErrorf("there is no command %q", args[0])
}

// expectArgs wraps one of cobra's checks of the number of arguments. Its error
// says what the command takes, where cobra's would give only the numbers.
func expectArgs(check cobra.PositionalArgs, description string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if err := check(command, args); err != nil {
			return usageErrorf("expected %s, but got %s", description, plural(len(args), "argument"))
		}
		return nil
	}
}

// examples formats command lines for a command's help. A test checks that the
// command accepts each of them.
func examples(lines ...string) string {
	return "  " + strings.Join(lines, "\n  ")
}

// firstExamples returns the first example of each command, for their parent's help.
func firstExamples(commands []*cobra.Command) string {
	lines := make([]string, len(commands))
	for i, command := range commands {
		lines[i], _, _ = strings.Cut(command.Example, "\n")
	}
	return strings.Join(lines, "\n")
}
