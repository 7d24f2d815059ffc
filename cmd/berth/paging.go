package main

import (
	"context"
	"iter"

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
	items      []T
	isLast     bool
	nextCursor string // The last page has one if the limit ended the list.
}

// A pageSeq is the pages of a list. It ends after the last page, or after an error.
type pageSeq[T any] = iter.Seq2[listPage[T], error]

// readPages reads a list until it ends or until it has limit items. A short page need not be the last.
func readPages[T any](limit int, readPage pageReader[T]) pageSeq[T] {
	return func(yield func(listPage[T], error) bool) {
		count := 0
		paging := api.Paging{Limit: pageSize}
		for {
			if limit != noLimit {
				paging.Limit = min(pageSize, limit-count)
			}
			items, cursor, err := readPage(paging)
			count += len(items)
			isLast := cursor == "" || (limit != noLimit && count >= limit)
			wantsMore := yield(listPage[T]{items: items, isLast: isLast, nextCursor: cursor}, err)
			if !wantsMore || err != nil || isLast {
				return
			}
			paging.Cursor = cursor
		}
	}
}

// onePage returns a list that is already in memory.
func onePage[T any](items []T) pageSeq[T] {
	return func(yield func(listPage[T], error) bool) { yield(listPage[T]{items: items, isLast: true}, nil) }
}

func checkLimit(limit int) error {
	if limit < 0 {
		return usageErrorf("--limit must be 0 or more")
	}
	return nil
}

// containerPages reads up to limit containers that match the filter.
func containerPages(ctx context.Context, berth *client.Client, filter api.Filter, limit int) pageSeq[api.Container] {
	if limit != noLimit {
		return readPages(limit, func(paging api.Paging) ([]api.Container, string, error) {
			page, err := berth.Containers(ctx, filter, paging)
			return page.Containers, page.NextCursor, err
		})
	}
	// With no limit every page is wanted, so the client can read ahead.
	return func(yield func(listPage[api.Container], error) bool) {
		for page, err := range berth.ContainerPages(ctx, filter, api.Paging{Limit: pageSize}) {
			if !yield(listPage[api.Container]{items: page.Containers, isLast: page.NextCursor == ""}, err) {
				return
			}
		}
	}
}

// listContainers returns up to limit containers that match the filter.
func listContainers(ctx context.Context, berth *client.Client, filter api.Filter, limit int) (api.Containers, error) {
	var list api.Containers
	for page, err := range containerPages(ctx, berth, filter, limit) {
		if err != nil {
			return api.Containers{}, err
		}
		list.Containers = append(list.Containers, page.items...)
		list.NextCursor = page.nextCursor
	}
	return list, nil
}

// getContainers returns the containers with the given IDs. If one cannot be
// fetched, it returns the error together with the containers before that one.
func getContainers(
	ctx context.Context, berth *client.Client, ids []container.ID, get containerGetter,
) ([]api.Container, error) {
	var containers []api.Container
	for _, id := range ids {
		c, err := get(ctx, berth, id)
		if err != nil {
			return containers, err
		}
		containers = append(containers, c)
	}
	return containers, nil
}

// A containerGetter is getInFull or getBriefly.
type containerGetter func(context.Context, *client.Client, container.ID) (api.Container, error)

func getInFull(ctx context.Context, berth *client.Client, id container.ID) (api.Container, error) {
	return berth.Container(ctx, id)
}

// getBriefly returns a container without its request, which can be large. Only a listing can leave that out.
func getBriefly(ctx context.Context, berth *client.Client, id container.ID) (api.Container, error) {
	page, err := berth.Brief().Containers(ctx, api.Filter{First: id, Last: id}, api.Paging{Limit: 1})
	if err != nil {
		return api.Container{}, err
	}
	if len(page.Containers) == 0 {
		return berth.Container(ctx, id) // Its error says why the container is not listed.
	}
	return page.Containers[0], nil
}
