package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
)

const submitHelp = `Submit the requests in a file, and print the IDs of the new containers. If any
request is invalid, none is submitted. Use - as FILE to read standard input.

The file is JSON, JSON Lines or YAML. It holds one request, a list of requests,
or {"containers": [...]}. Each request becomes a group of containers. Only its
command is required. This request makes a group of ten:

  image: ubuntu:24.04
  command: [sh, -c, 'echo part $BERTH_INDEX']
  resources: {cpus: 2, memory: 4GiB}
  count: 10

--indexes applies to each request that has a count above 1 or indexes of its
own, or else to the file's only request.

A request's max_attempts is for node faults only. To retry a command that
fails, give it a retry field, such as retry: {max: 2, exit_codes: [75]}.`

type submitOptions struct {
	wait           bool
	idempotencyKey string
	indexes        []int
}

func newSubmitCommand() *cobra.Command {
	var options submitOptions
	command := &cobra.Command{
		Use:   "submit FILE",
		Short: "Submit the containers that a file describes",
		Long:  submitHelp,
		Example: examples(
			"berth submit work.yaml --wait",
			"berth submit work.yaml --indexes 3,17,240-249",
			`echo '{"command": ["echo", "hello"], "count": 10}' | berth submit -`,
		),
		Args: expectArgs(cobra.ExactArgs(1), "one file of requests"),
		RunE: withClient(options.run),
	}

	flags := command.Flags()
	flags.BoolVar(&options.wait, "wait", false, "wait until all containers have ended; fail unless all complete")
	flags.StringVar(&options.idempotencyKey, "idempotency-key", "",
		"submit only once: a repeat with the same `KEY` just prints the same IDs")
	flags.Var(indexesFlag(&options.indexes), "indexes", "run only these indexes, such as 3,17,240-249")
	return command
}

func (o *submitOptions) run(ctx context.Context, berth *client.Client, out *output, args []string) error {
	submission, err := readSubmission(args[0], o.indexes)
	if err != nil {
		return err
	}
	submitted, err := berth.SubmitJSON(ctx, o.idempotencyKey, submission)
	if err != nil {
		return err
	}
	if err := printResult(out, submitted, func() { printSubmitted(out, submitted) }); err != nil {
		return err
	}
	for _, warning := range submitted.Warnings {
		out.notef("warning: %s", warning)
	}
	if !o.wait {
		return nil
	}

	// The containers of one submission have consecutive IDs.
	filter := api.Filter{First: submitted.IDs[0], Last: submitted.IDs[len(submitted.IDs)-1]}
	progress := newProgress(out)
	if err := progress.waitFor(ctx, berth, filter); err != nil {
		return err
	}
	return progress.finish()
}

func printSubmitted(out *output, submitted api.Submitted) {
	// There can be a million IDs, so they are printed with one write.
	var ids strings.Builder
	for _, id := range submitted.IDs {
		ids.WriteString(id.String() + "\n")
	}
	out.printf("%s", &ids)

	groups := "group " + submitted.Groups[0].String()
	if count := len(submitted.Groups); count > 1 {
		groups = fmt.Sprintf("groups %s to %s", submitted.Groups[0], submitted.Groups[count-1])
	}
	out.notef("submitted %s as %s", plural(len(submitted.IDs), "container"), groups)
}
