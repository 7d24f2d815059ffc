package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	// completionPatience is how long a press of the tab key waits for the dispatcher.
	completionPatience = 2 * time.Second
	completionLimit    = 500
)

// addCompletion adds the completion command, and tells it the values of all arguments and flags.
func addCompletion(root *cobra.Command) {
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"}) // it has just been added
	examples := map[string]string{
		"bash":       "  berth completion bash > ~/.local/share/bash-completion/completions/berth",
		"zsh":        "  berth completion zsh > ~/.zfunc/_berth",
		"fish":       "  berth completion fish > ~/.config/fish/completions/berth.fish",
		"powershell": "  berth completion powershell > berth.ps1",
	}
	for _, shell := range completion.Commands() {
		shell.Example = examples[shell.Name()]
	}
	completion.Example = firstExamples(completion.Commands())
	complete(root)
}

func complete(command *cobra.Command) {
	if values := argumentValues(strings.TrimPrefix(command.CommandPath(), "berth ")); values != nil {
		command.ValidArgsFunction = values
	}
	for name, values := range flagValues() {
		if command.Flags().Lookup(name) != nil {
			_ = command.RegisterFlagCompletionFunc(name, values) // the flag exists, and is met once
		}
	}
	for _, child := range command.Commands() {
		complete(child)
	}
}

func argumentValues(path string) cobra.CompletionFunc {
	switch path {
	case "ps":
		return containerIDs()
	case "logs", "why":
		return onlyFirst(containerIDs())
	case "cancel", "wait", prioritize:
		return containerIDs(container.Pending, container.Queued, container.Locked, container.Running)
	case "hold":
		return containerIDs(container.Pending, container.Queued, container.Locked)
	case "release":
		return containerIDs(container.Pending)
	case "nodes hold", "nodes drain", "nodes resume", "nodes terminate":
		return fromDispatcher(nodeIDs)
	case "token revoke":
		return onlyFirst(fromDispatcher(tokenIDs))
	case "submit":
		return onlyFirst(files("json", "jsonl", "yaml", "yml"))
	case "simulate", "tune", "config check", "config show", "cloud check":
		return onlyFirst(files("yaml", "yml"))
	}
	return nil
}

func flagValues() map[string]cobra.CompletionFunc {
	return map[string]cobra.CompletionFunc{
		"state":     words(container.States()...),
		"role":      words(api.Admin, api.User, api.Viewer, api.Operator),
		"arch":      words("amd64", "arm64"),
		"format":    words(formatTable, formatJSON, formatCSV),
		"by":        cobra.FixedCompletions([]string{"owner", "label:"}, cobra.ShellCompDirectiveNoFileComp|cobra.ShellCompDirectiveNoSpace),
		"node":      fromDispatcher(nodeIDs),
		"container": containerIDs(),
		"after":     containerIDs(),
		"config":    files("yaml", "yml"),
		"trace":     files("json", "swf", "gz"),
		"event-log": cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		"state-dir": cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	}
}

func words[T ~string](all ...T) cobra.CompletionFunc {
	choices := make([]string, len(all))
	for i, word := range all {
		choices[i] = string(word)
	}
	return cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
}

func files(extensions ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(extensions, cobra.ShellCompDirectiveFilterFileExt)
}

func onlyFirst(values cobra.CompletionFunc) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return values(command, args, typed)
	}
}

// fromDispatcher offers those of a list that are not yet on the command line, and nothing if the list cannot be had.
func fromDispatcher(list func(context.Context, *client.Client) []string) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		berth, err := connect()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(command.Context(), completionPatience)
		defer cancel()
		return slices.DeleteFunc(list(ctx, berth), func(choice string) bool {
			id, _, _ := strings.Cut(choice, "\t")
			return !strings.HasPrefix(id, typed) || slices.Contains(args, id)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

// containerIDs offers those in the given states, or with none given those that ps would list.
// It leaves out their names, since some shells expand what they are offered.
func containerIDs(states ...container.State) cobra.CompletionFunc {
	return fromDispatcher(func(ctx context.Context, berth *client.Client) (ids []string) {
		filter := api.Filter{States: states}
		if len(states) == 0 {
			filter.EndedSince = time.Now().Add(-recently)
		}
		page, _ := berth.Containers(ctx, filter, api.Paging{Limit: completionLimit})
		for _, c := range page.Containers {
			ids = append(ids, cobra.CompletionWithDesc(c.ID.String(), string(c.State)))
		}
		return ids
	})
}

func nodeIDs(ctx context.Context, berth *client.Client) (ids []string) {
	pool, _ := berth.Nodes(ctx)
	for _, n := range pool.Nodes {
		ids = append(ids, cobra.CompletionWithDesc(n.ID.String(), n.State))
	}
	return ids
}

func tokenIDs(ctx context.Context, berth *client.Client) (ids []string) {
	tokens, _ := berth.Tokens(ctx)
	for _, t := range tokens.Tokens {
		ids = append(ids, cobra.CompletionWithDesc(t.ID, string(t.Role)))
	}
	return ids
}
