package main

import (
	"context"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	// pageSize is how many items a command asks for in one request.
	pageSize = 2000
	// noLimit is the value of --limit that asks for every item.
	noLimit = 0
)

// A pageReader fetches one page of a list. The cursor is empty on the last page.
type pageReader[T any] func(api.Paging) (items []T, nextCursor string, err error)

// readPages reads a list until it ends or until it has limit items.
func readPages[T any](limit int, readPage pageReader[T]) (items []T, nextCursor string, err error) {
	if err := checkLimit(limit); err != nil {
		return nil, "", err
	}

	items = []T{} // An empty list must be [] in JSON, not null.
	paging := api.Paging{Limit: pageSize}
	for {
		if limit != noLimit {
			paging.Limit = min(pageSize, limit-len(items))
		}
		page, cursor, err := readPage(paging)
		if err != nil {
			return nil, "", err
		}

		items = append(items, page...)
		if cursor == "" || len(items) == limit {
			return items, cursor, nil
		}
		paging.Cursor = cursor
	}
}

func checkLimit(limit int) error {
	if limit < 0 {
		return usageErrorf("--limit must be 0 or more")
	}
	return nil
}

// listContainers returns up to limit containers that match the filter.
func listContainers(ctx context.Context, berth *client.Client, filter api.Filter, limit int) (api.Containers, error) {
	containers, cursor, err := readPages(limit, func(paging api.Paging) ([]api.Container, string, error) {
		page, err := berth.Containers(ctx, filter, paging)
		return page.Containers, page.NextCursor, err
	})
	return api.Containers{Containers: containers, NextCursor: cursor}, err
}

// getContainers returns the containers with the given IDs. If one cannot be
// fetched, it returns the error together with the containers before that one.
func getContainers(ctx context.Context, berth *client.Client, ids []container.ID) ([]api.Container, error) {
	var containers []api.Container
	for _, id := range ids {
		c, err := berth.Container(ctx, id)
		if err != nil {
			return containers, err
		}
		containers = append(containers, c)
	}
	return containers, nil
}
