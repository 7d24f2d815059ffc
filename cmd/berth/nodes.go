package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
)

const nodesHelp = `List the nodes in the pool, or act on some of them with a subcommand.

In the list, FOR is how long a node has been in its state. CPUS and MEMORY show
what its containers have reserved, out of what it has. HOURLY is its cost per
hour, and COST is what it has cost so far.

With --all, the list includes terminated nodes, and DETAIL says how each ended.
Run berth why or berth logs with a node's ID to learn more about it.`

type nodesOptions struct {
	all bool
}

func newNodesCommand() *cobra.Command {
	var options nodesOptions
	command := &cobra.Command{
		Use:     "nodes",
		Short:   "List nodes, or hold, drain, resume or terminate them",
		Long:    nodesHelp,
		Example: examples("berth nodes", "berth nodes --all", "berth nodes drain n-7 n-8"),
		Args:    cobra.NoArgs,
		RunE:    withClient(options.run),
	}
	command.Flags().BoolVarP(&options.all, "all", "a", false, "also list the nodes that are terminated")
	command.AddCommand(
		newNodeVerbCommand("hold", "Keep nodes running, but give them no new work",
			"A held node still counts against the pool's limits. Undo this with berth nodes resume."),
		newNodeVerbCommand("drain", "Let nodes finish their work, then terminate them",
			"A draining node gets no new work. Undo this with berth nodes resume."),
		newNodeVerbCommand("resume", "Let held or draining nodes take new work again",
			"This cannot save a node that is going to be terminated for another reason."),
		newNodeVerbCommand("terminate", "Terminate nodes now",
			"Their containers lose an attempt, and run again elsewhere if they have any left."),
	)
	return command
}

func (o *nodesOptions) run(ctx context.Context, berth *client.Client, out *output, _ []string) error {
	format := listFormat[api.Node, api.Nodes]{
		header: "ID INSTANCE TYPE STATE FOR CONTAINERS CPUS MEMORY HOURLY COST DETAIL",
		row:    nodeRow,
		minWidths: map[string]int{
			"ID": 9, "INSTANCE": 19, "TYPE": 24, "STATE": 16, "FOR": 11, "CPUS": 11, "MEMORY": 19, "HOURLY": 8, "COST": 10,
		},
		body: func(items []api.Node, _ string) api.Nodes { return api.Nodes{Nodes: items} },
	}
	if !o.all {
		pool, err := berth.Nodes(ctx)
		if err != nil {
			return err
		}
		return format.print(out, onePage(pool.Nodes))
	}
	pages := readPages(noLimit, func(paging api.Paging) ([]api.Node, string, error) {
		page, err := berth.AllNodes(ctx, paging)
		return page.Nodes, page.NextCursor, err
	})
	return format.print(out, pages)
}

func nodeRow(node api.Node) []string {
	instanceType := node.Type
	if node.Spot {
		instanceType += " (spot)"
	}
	state := node.State
	if node.Held {
		state += " (held)"
	}
	return []string{
		node.ID.String(),
		node.InstanceID,
		instanceType,
		state,
		formatAge(node.Since),
		strconv.Itoa(node.Containers),
		node.Used.CPUs.String() + "/" + node.Size.CPUs.String(),
		node.Used.Memory.Rounded() + "/" + node.Size.Memory.Rounded(),
		fmt.Sprintf("$%.4g", node.CostPerHour),
		fmt.Sprintf("$%.4f", node.Cost),
		withLocalTimes(node.Message),
	}
}

// newNodeVerbCommand returns a subcommand that sends verb to each node that it is given.
func newNodeVerbCommand(verb, summary, details string) *cobra.Command {
	return &cobra.Command{
		Use:     verb + " NODE...",
		Short:   summary,
		Long:    summary + ".\n\n" + details,
		Example: examples("berth nodes " + verb + " n-7"),
		Args:    expectArgs(cobra.MinimumNArgs(1), "one or more node IDs"),
		RunE: withClient(func(ctx context.Context, berth *client.Client, out *output, args []string) error {
			return commandNodes(ctx, berth, out, verb, args)
		}),
	}
}

// commandNodes sends one request for each node, and stops at the first that fails.
func commandNodes(ctx context.Context, berth *client.Client, out *output, verb string, nodeIDs []string) error {
	for _, text := range nodeIDs {
		id, err := parseID[container.NodeID](text)
		if err != nil {
			return err
		}
		if err := berth.CommandNode(ctx, id, verb); err != nil {
			return err
		}
	}
	return printResult(out, api.Changed{Count: len(nodeIDs)}, func() {
		out.printf("%s told to %s\n", plural(len(nodeIDs), "node"), verb)
	})
}
