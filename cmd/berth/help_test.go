package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func withDescendants(command *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{command}
	for _, child := range command.Commands() {
		all = append(all, withDescendants(child)...)
	}
	return all
}

// argumentsOf returns what a line for the shell gives to berth.
func argumentsOf(line string) []string {
	args := regexp.MustCompile(`'[^']*'|\S+`).FindAllString(line, -1)
	args = args[slices.Index(args, "berth")+1:]
	if end := slices.Index(args, ">"); end >= 0 {
		args = args[:end]
	}
	for i := range args {
		args[i] = strings.Trim(args[i], "'")
	}
	return args
}

func TestEveryCommandHasExamplesThatItAccepts(t *testing.T) {
	for _, command := range withDescendants(newRoot()) {
		t.Run(command.CommandPath(), func(t *testing.T) {
			for line := range strings.SplitSeq(command.Example, "\n") {
				if !strings.Contains(line, command.CommandPath()) {
					t.Fatalf("%q is no example of it", line)
				}
				named, args, err := newRoot().Find(argumentsOf(line))
				must(t, err)
				must(t, named.ParseFlags(args))
				must(t, named.ValidateArgs(named.Flags().Args()))
				must(t, named.ValidateRequiredFlags())
				if named.HasSubCommands() && named.Flags().NArg() > 0 {
					t.Errorf("%q names no command", line)
				}
			}
		})
	}
}
