package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// reasonPollInterval is how often Wait fetches a waiting container to see whether its reason
// has changed. It has to poll, because a change of reason is not an event.
const reasonPollInterval = time.Second

// Wait waits until a container has ended, and returns it. A container that failed or was
// cancelled is not an error, so check its State. Wait retries while the dispatcher is
// unavailable. If the context ends, Wait returns and the container keeps running.
//
// If seen is not nil, Wait calls it each time that it fetches the container: at the start,
// after each change of state, and once a second while the container waits. Use it to show
// the current reason. It may be called several times with nothing changed.
func (c *Client) Wait(ctx context.Context, id container.ID, seen func(api.Container)) (api.Container, error) {
	// Getting the cursor before the container means that no change can fall between the two.
	cursor, err := c.Cursor(ctx)
	if err != nil {
		return api.Container{}, err
	}

	poll := c.newPoller()
	for {
		current, err := c.Container(ctx, id)
		if err != nil {
			if err := poll.waitToRetry(ctx, err); err != nil {
				return current, err
			}
			continue
		}
		poll.recordSuccess()

		if seen != nil {
			seen(current)
		}
		if current.State.Ended() {
			return current, nil
		}

		timeout := streamIdleTimeout
		if seen != nil && current.State != container.Running {
			timeout = reasonPollInterval
		}
		if err := c.waitForEvent(ctx, id, &cursor, timeout); err != nil {
			// Fetching the container is enough to go on with, and that reports any lasting fault.
			// The pause only keeps a broken stream from making this a busy loop.
			_ = poll.waitAfterSuccess(ctx)
		}
	}
}

// waitForEvent waits until a container changes state, the timeout passes or the context ends.
// It returns an error only if the stream of events failed before that.
func (c *Client) waitForEvent(ctx context.Context, id container.ID, cursor *string, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	// Reading goes on past heartbeats, and stops at the first real event.
	err := c.readEvents(ctx, api.Filter{First: id, Last: id}, cursor, isHeartbeat)
	if ctx.Err() == nil {
		return err
	}
	return nil
}

// WaitAll waits until every container that matches the filter has ended. It covers the
// containers that match when it lists them, at the start, and not ones that are submitted
// later. Containers that fail are not an error. WaitAll retries while the dispatcher is
// unavailable, and uses one connection however many containers there are.
//
// It first calls seen with the containers as they are now, a page at a time. After that it
// calls seen with a single container whenever one changes state. Those later containers have
// only the fields that an [api.Event] has. Unlike in [Client.Wait], seen must not be nil.
func (c *Client) WaitAll(ctx context.Context, filter api.Filter, seen func([]api.Container)) error {
	// Getting the cursor before the listing means that no change can fall between the two.
	cursor, err := c.Cursor(ctx)
	if err != nil {
		return err
	}
	unfinished, err := c.listUnfinished(ctx, filter, seen)
	if err != nil {
		return err
	}
	if unfinished.isEmpty() {
		return nil
	}

	var purgedErr error
	err = c.followEvents(ctx, filter, cursor, func(event api.Event) bool {
		if isHeartbeat(event) {
			purgedErr = c.checkNotPurged(ctx, unfinished)
			return purgedErr == nil
		}
		if unfinished.has(event.ID) {
			seen([]api.Container{containerFromEvent(event)})
		}
		if event.State.Ended() {
			unfinished.remove(event.ID)
		}
		return !unfinished.isEmpty()
	})
	if err != nil {
		return err
	}
	return purgedErr
}

// listUnfinished passes each page of the matching containers to seen, and returns the ids of
// those that have not ended.
func (c *Client) listUnfinished(
	ctx context.Context, filter api.Filter, seen func([]api.Container),
) (idSet, error) {
	unfinished := idSet{}
	poll := c.newPoller()
	paging := api.Paging{Limit: bulkPageSize}
	for {
		var failure error
		for page, err := range c.ContainerPages(ctx, filter, paging) {
			if err != nil {
				failure = err
				break
			}
			for _, listed := range page.Containers {
				if !listed.State.Ended() {
					unfinished.add(listed.ID)
				}
			}
			seen(page.Containers)
			poll.recordSuccess()
			paging.Cursor = page.NextCursor // A retry goes on from here.
		}

		if failure == nil {
			return unfinished, nil
		}
		if err := poll.waitToRetry(ctx, failure); err != nil {
			return nil, err
		}
	}
}

// checkNotPurged returns an error if it finds that an unfinished container no longer exists.
//
// A container's events are purged with it. If that happens while the client is disconnected,
// the client never sees the container end, and would wait for ever. Checking just one is
// enough, because sooner or later only the purged ones are left in the set.
func (c *Client) checkNotPurged(ctx context.Context, unfinished idSet) error {
	id := unfinished.anyMember()
	_, err := c.Container(ctx, id)
	if problem, ok := errors.AsType[*api.Problem](err); ok && problem.Status == http.StatusNotFound {
		return fmt.Errorf(
			"%s ended and was purged before its end was read; raise retention in the dispatcher's settings", id)
	}
	return nil
}

func containerFromEvent(event api.Event) api.Container {
	return api.Container{
		ID:       event.ID,
		Name:     event.Name,
		Owner:    event.Owner,
		Group:    event.Group,
		Index:    event.Index,
		State:    event.State,
		Node:     event.Node,
		Attempts: event.Attempts,
		Reason:   event.Reason,
		ExitCode: event.ExitCode,
		Outcome:  event.Outcome,
	}
}
