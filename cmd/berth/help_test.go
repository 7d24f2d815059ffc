package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestEveryCommandHasExamplesThatItAccepts(t *testing.T) {
	for _, command := range allCommands(newRootCommand()) {
		t.Run(command.CommandPath(), func(t *testing.T) {
			for example := range strings.SplitSeq(command.Example, "\n") {
				if !strings.Contains(example, command.CommandPath()) {
					t.Fatalf("%q is not an example of this command", example)
				}

				found, args, err := newRootCommand().Find(berthArguments(example))
				must(t, err)
				must(t, found.ParseFlags(args))
				must(t, found.ValidateArgs(found.Flags().Args()))
				must(t, found.ValidateRequiredFlags())
				if found.HasSubCommands() && found.Flags().NArg() > 0 {
					t.Errorf("%q names a subcommand that does not exist", example)
				}
			}
		})
	}
}

// allCommands returns command and every command under it.
func allCommands(command *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{command}
	for _, subcommand := range command.Commands() {
		all = append(all, allCommands(subcommand)...)
	}
	return all
}

// berthArguments returns the arguments that a shell would pass to berth for a command line.
func berthArguments(line string) []string {
	args := regexp.MustCompile(`'[^']*'|\S+`).FindAllString(line, -1)
	args = args[slices.Index(args, "berth")+1:]
	if redirection := slices.Index(args, ">"); redirection >= 0 {
		args = args[:redirection]
	}
	for i, arg := range args {
		args[i] = strings.Trim(arg, "'")
	}
	return args
}
