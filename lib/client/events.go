package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	// streamSilence is how long a stream may say nothing before it is taken for broken.
	streamSilence = time.Minute
	// reasonPause is how often Wait looks for a new reason, which is no event.
	reasonPause = time.Second
	longestLine = 16 << 20
	waitPage    = 5000
)

// errEnough ends a reading of events from within.
var errEnough = errors.New("enough")

// Cursor returns the place that follows every event so far.
func (c *Client) Cursor(ctx context.Context) (cursor string, err error) {
	for p := c.newPoller(); ; {
		err := c.readEvents(ctx, api.Filter{}, &cursor, func(api.Event) bool { return false })
		if errors.Is(err, errEnough) {
			return cursor, nil
		}
		if err := p.pause(ctx, err); err != nil {
			return "", err
		}
	}
}

// Events shows each change of state that matches and follows the cursor, in
// order and once, until each returns false. An empty cursor is now, and "0" the
// beginning. It goes on through restarts of the dispatcher. Of the filter,
// States, LabelNames, NamePrefix and EndedSince do not apply.
func (c *Client) Events(ctx context.Context, f api.Filter, cursor string, each func(api.Event) (more bool)) error {
	return c.follow(ctx, f, cursor, func(e api.Event) bool { return isPulse(e) || each(e) })
}

// isPulse reports whether e stands for a message that says only that the stream lives. One comes first, and then now and again.
func isPulse(e api.Event) bool { return e.ID == 0 }

// follow is Events with the pulses.
func (c *Client) follow(ctx context.Context, f api.Filter, cursor string, each func(api.Event) (more bool)) error {
	f.States, f.LabelNames, f.NamePrefix, f.EndedSince = nil, nil, "", time.Time{}
	for p := c.newPoller(); ; {
		began := time.Now()
		err := c.readEvents(ctx, f, &cursor, each)
		if errors.Is(err, errEnough) {
			return nil
		}
		if errors.Is(err, errCutOff) && time.Since(began) > slowestPoll {
			p.answered, p.interval = time.Now(), 0
		}
		if err := p.pause(ctx, err); err != nil {
			return err
		}
	}
}

var errCutOff = errors.New("the stream of events was cut off")

// readEvents reads one connection, and keeps the cursor current.
func (c *Client) readEvents(ctx context.Context, f api.Filter, cursor *string, each func(api.Event) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(streamSilence, cancel)
	defer watchdog.Stop()
	body, err := c.send(ctx, http.MethodGet, withQuery("/events", filtered(f, api.Paging{Cursor: *cursor})), nil, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	var id string
	var data []byte
	lines := bufio.NewScanner(body)
	for lines.Buffer(nil, longestLine); lines.Scan(); watchdog.Reset(streamSilence) {
		switch name, value, _ := bytes.Cut(lines.Bytes(), []byte(": ")); string(name) {
		case "id":
			id = string(value)
		case "data":
			data = bytes.Clone(value)
		case "": // only now is the event known to be whole
			watchdog.Stop() // each may take as long as it likes
			var e api.Event
			if data != nil {
				if err := json.Unmarshal(data, &e); err != nil {
					return fmt.Errorf("reading an event: %w", err)
				}
			}
			if *cursor = id; !each(e) {
				return errEnough
			}
			data = nil
		}
	}
	return fmt.Errorf("%w: %w", errCutOff, cmp.Or(lines.Err(), io.EOF))
}

// Wait returns a container once it has ended. Each time that it looks, it
// shows the container to seen, unless that is nil.
func (c *Client) Wait(ctx context.Context, id container.ID, seen func(api.Container)) (api.Container, error) {
	cursor, err := c.Cursor(ctx)
	if err != nil {
		return api.Container{}, err
	}
	for p := c.newPoller(); ; {
		found, err := c.Container(ctx, id)
		if err != nil {
			if err := p.pause(ctx, err); err != nil {
				return found, err
			}
			continue
		}
		if p.answered = time.Now(); seen != nil {
			seen(found)
		}
		if found.State.Ended() {
			return found, nil
		}
		patience := streamSilence
		if seen != nil && found.State != container.Running {
			patience = reasonPause
		}
		next, cancel := context.WithTimeout(ctx, patience)
		err = c.readEvents(next, api.Filter{First: id, Last: id}, &cursor, isPulse)
		if broken := !errors.Is(err, errEnough) && next.Err() == nil; broken {
			_ = p.pause(ctx, nil) // the next look meets the same fault
		}
		cancel()
	}
}

// WaitAll returns once every container that matches has ended. It shows them to
// seen as they are now, a page at a time, and then each one whenever its state
// changes, with the fields that an [api.Event] has.
func (c *Client) WaitAll(ctx context.Context, f api.Filter, seen func([]api.Container)) error {
	cursor, err := c.Cursor(ctx)
	if err != nil {
		return err
	}
	unfinished := map[container.ID]bool{}
	for p, paging := c.newPoller(), (api.Paging{Limit: waitPage}); ; {
		page, err := c.Containers(ctx, f, paging)
		if err != nil {
			if err := p.pause(ctx, err); err != nil {
				return err
			}
			continue
		}
		for _, found := range page.Containers {
			if !found.State.Ended() {
				unfinished[found.ID] = true
			}
		}
		seen(page.Containers)
		if p.answered, paging.Cursor = time.Now(), page.NextCursor; paging.Cursor == "" {
			break
		}
	}
	if len(unfinished) == 0 {
		return nil
	}
	var purged error
	err = c.follow(ctx, f, cursor, func(e api.Event) bool {
		if isPulse(e) {
			purged = c.checkKept(ctx, unfinished)
			return purged == nil
		}
		if unfinished[e.ID] {
			seen([]api.Container{{ID: e.ID, Name: e.Name, Owner: e.Owner, Group: e.Group, Index: e.Index, State: e.State,
				Node: e.Node, Attempts: e.Attempts, Reason: e.Reason, ExitCode: e.ExitCode, Outcome: e.Outcome}})
		}
		if e.State.Ended() {
			delete(unfinished, e.ID)
		}
		return len(unfinished) > 0
	})
	return cmp.Or(err, purged)
}

// checkKept fails if a container has been purged, and its events with it. It asks
// for one only: a wait would be for ever only once all that are left have been.
func (c *Client) checkKept(ctx context.Context, unfinished map[container.ID]bool) error {
	for id := range unfinished {
		_, err := c.Container(ctx, id)
		if problem, ok := errors.AsType[*api.Problem](err); ok && problem.Status == http.StatusNotFound {
			return fmt.Errorf("%s ended and was purged before its end was read; raise retention", id)
		}
		break
	}
	return nil
}
