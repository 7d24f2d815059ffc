package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
)

func nodesCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "nodes",
		Short:   "List the pool, or act on a node",
		Example: "  berth nodes\n  berth nodes drain n-7 n-8",
		Args:    cobra.NoArgs,
		RunE: asks(func(ctx context.Context, berth *client.Client, out *output, _ []string) error {
			pool, err := berth.Nodes(ctx)
			if err != nil {
				return err
			}
			return show(out, pool, func() {
				table(out, "ID INSTANCE TYPE STATE FOR CONTAINERS CPUS MEMORY HOURLY COST DETAIL", pool.Nodes, nodeRow)
			})
		}),
	}
	command.AddCommand(
		nodeCommand("hold", "Keep nodes alive, and free of new work"),
		nodeCommand("drain", "Let nodes finish their work, then end them"),
		nodeCommand("resume", "Undo hold and drain"),
		nodeCommand("terminate", "End nodes now; their containers lose an attempt"),
	)
	return command
}

func nodeCommand(verb, short string) *cobra.Command {
	return &cobra.Command{
		Use:     verb + " NODE...",
		Short:   short,
		Example: "  berth nodes " + verb + " n-7",
		Args:    cobra.MinimumNArgs(1),
		RunE: asks(func(ctx context.Context, berth *client.Client, out *output, args []string) error {
			for _, arg := range args {
				id, err := parseID[container.NodeID](arg)
				if err == nil {
					err = berth.CommandNode(ctx, id, verb)
				}
				if err != nil {
					return err
				}
			}
			return show(out, api.Changed{Count: len(args)}, func() { out.printf("%s told to %s\n", plural(len(args), "node"), verb) })
		}),
	}
}

func nodeRow(n api.Node) []string {
	if n.Held {
		n.State += " (held)"
	}
	if n.Spot {
		n.Type += " (spot)"
	}
	return []string{n.ID.String(), n.InstanceID, n.Type, n.State, age(n.Since), fmt.Sprint(n.Containers),
		fmt.Sprintf("%s/%s", n.Used.CPUs, n.Size.CPUs), n.Used.Memory.Rounded() + "/" + n.Size.Memory.Rounded(),
		fmt.Sprintf("%.4g", n.CostPerHour), fmt.Sprintf("%.4f", n.Cost), n.Message}
}
