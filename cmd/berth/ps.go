package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	// recently is how long an ended container shows when nothing is selected.
	recently = time.Hour
	pageSize = 2000
)

func psCommand() *cobra.Command {
	var (
		s      selection
		states []string
		all    bool
		limit  int
	)
	command := &cobra.Command{
		Use:     "ps [ID...]",
		Short:   "List containers, and why each one waits",
		Long:    "List containers, and why each one waits. With nothing selected, those that ended over an hour ago are left out.",
		Example: "  berth ps\n  berth ps g-3\n  berth ps --state queued,locked --label run=42",
		RunE: asks(func(ctx context.Context, berth *client.Client, out *output, args []string) error {
			for _, state := range states {
				s.States = append(s.States, container.State(state))
			}
			if err := s.addIDsOrFlags(args); err != nil {
				return err
			}
			if !s.filtered() && !all {
				s.EndedSince = time.Now().Add(-recently)
			}
			found, err := listContainers(ctx, berth, s, limit)
			if err != nil {
				return err
			}
			return show(out, found, func() { table(out, "ID GROUP NAME OWNER STATE NODE AGE COST DETAIL", found.Containers, containerRow) })
		}),
	}
	s.addFlags(command.Flags())
	command.Flags().StringSliceVar(&states, "state", nil, "only those in one of these `STATES`")
	command.Flags().BoolVarP(&all, "all", "a", false, "include those that ended long ago")
	command.Flags().IntVar(&limit, "limit", 0, "list at most `N`")
	return command
}

func listContainers(ctx context.Context, berth *client.Client, s selection, limit int) (all api.Containers, err error) {
	if len(s.ids) == 0 {
		all.Containers, all.NextCursor, err = collect(limit, func(p api.Paging) ([]api.Container, string, error) {
			page, err := berth.Containers(ctx, s.Filter, p)
			return page.Containers, page.NextCursor, err
		})
	}
	for _, id := range s.ids {
		c, err := berth.Container(ctx, id)
		if err != nil {
			return all, err
		}
		all.Containers = append(all.Containers, c)
	}
	return all, err
}

// collect reads pages until there are no more, or it has limit items; 0 is no limit.
func collect[T any](limit int, page func(api.Paging) ([]T, string, error)) (items []T, cursor string, err error) {
	if limit < 0 {
		return nil, "", usageErrorf("--limit must be 0 or more")
	}
	for items = []T{}; ; {
		paging := api.Paging{Cursor: cursor, Limit: pageSize}
		if limit > 0 {
			paging.Limit = min(pageSize, limit-len(items))
		}
		var more []T
		more, cursor, err = page(paging)
		if items = append(items, more...); err != nil || cursor == "" || len(items) == limit {
			return items, cursor, err
		}
	}
}

func containerRow(c api.Container) []string {
	var cost, detail string
	if c.Cost > 0 {
		cost = fmt.Sprintf("%.4f", c.Cost)
	}
	switch {
	case c.Cancelling:
		detail = "cancelled; stopping"
	case c.State == container.Running:
		detail = "for " + age(c.StartedAt)
	default:
		detail = fmt.Sprintf("%s: %s", cmp.Or(string(c.Reason.Code), string(c.Outcome.Code)), cmp.Or(c.Reason.Message, c.Outcome.Message))
	}
	return []string{c.ID.String(), c.Group.String(), c.Name, c.Owner, string(c.State), nameOf(c.Node), age(c.SubmittedAt), cost, detail}
}
