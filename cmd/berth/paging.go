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

// A listPage is one page of a list.
type listPage[T any] struct {
	items           []T
	isFirst, isLast bool
	nextCursor      string // The last page has one if the limit ended the list.
}

// forEachPage passes the pages of a list to visit, until the list ends, it has
// limit items, or visit returns false. A short page need not be the last.
func forEachPage[T any](limit int, readPage pageReader[T], visit func(listPage[T]) (more bool)) error {
	if err := checkLimit(limit); err != nil {
		return err
	}

	count := 0
	paging := api.Paging{Limit: pageSize}
	for {
		if limit != noLimit {
			paging.Limit = min(pageSize, limit-count)
		}
		items, cursor, err := readPage(paging)
		if err != nil {
			return err
		}

		count += len(items)
		isLast := cursor == "" || (limit != noLimit && count >= limit)
		more := visit(listPage[T]{items: items, isFirst: paging.Cursor == "", isLast: isLast, nextCursor: cursor})
		if isLast || !more {
			return nil
		}
		paging.Cursor = cursor
	}
}

// onePage returns a reader for a list that is already in memory.
func onePage[T any](items []T) pageReader[T] {
	return func(api.Paging) ([]T, string, error) { return items, "", nil }
}

func checkLimit(limit int) error {
	if limit < 0 {
		return usageErrorf("--limit must be 0 or more")
	}
	return nil
}

// containerPages returns a reader for the containers that match the filter.
func containerPages(ctx context.Context, berth *client.Client, filter api.Filter) pageReader[api.Container] {
	return func(paging api.Paging) ([]api.Container, string, error) {
		page, err := berth.Containers(ctx, filter, paging)
		return page.Containers, page.NextCursor, err
	}
}

// listContainers returns up to limit containers that match the filter.
func listContainers(ctx context.Context, berth *client.Client, filter api.Filter, limit int) (api.Containers, error) {
	var list api.Containers
	err := forEachPage(limit, containerPages(ctx, berth, filter), func(page listPage[api.Container]) bool {
		list.Containers = append(list.Containers, page.items...)
		list.NextCursor = page.nextCursor
		return true
	})
	return list, err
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
