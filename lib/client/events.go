package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
)

const (
	// streamIdleTimeout is how long an event stream may be silent before it counts as broken.
	// A working one has a heartbeat every 15 seconds.
	streamIdleTimeout = time.Minute

	maxEventLineBytes = 16 << 20
)

// errStreamCutOff means that the dispatcher accepted a request for events, and the stream broke later.
var errStreamCutOff = errors.New("the stream of events was cut off")

// Cursor returns the current position in the stream of events, for passing to [Client.Events].
// To track containers without missing a change, get a cursor first, then list or submit them,
// and then read the events after the cursor. It retries while the dispatcher is unavailable.
func (c *Client) Cursor(ctx context.Context) (cursor string, err error) {
	// A stream begins with a heartbeat that carries the current position.
	stopAtOnce := func(api.Event) bool { return false }

	poll := c.newPoller()
	for {
		err := c.readEvents(ctx, api.Filter{}, &cursor, stopAtOnce)
		if err == nil {
			return cursor, nil
		}
		if err := poll.waitToRetry(ctx, err); err != nil {
			return "", err
		}
	}
}

// Events calls each for every change of state after the cursor, in order and exactly once.
// It returns nil once each returns false. If the connection breaks it resumes where it
// stopped, and it retries while the dispatcher is unavailable.
//
// The cursor comes from [Client.Cursor] or from an earlier [api.Event]. An empty cursor means
// now, and "0" means the oldest event that is still stored.
//
// Only Owner, Group, Labels, First and Last of the filter apply. Its other fields are ignored.
func (c *Client) Events(ctx context.Context, filter api.Filter, cursor string, each func(api.Event) (more bool)) error {
	return c.followEvents(ctx, filter, cursor, func(event api.Event) bool {
		if isHeartbeat(event) {
			return true
		}
		return each(event)
	})
}

// isHeartbeat reports whether an event stands for a message with no data. The dispatcher sends
// one at the start of each stream, and then regularly to show that the stream still works.
func isHeartbeat(event api.Event) bool { return event.ID == 0 }

// followEvents is [Client.Events], except that it also passes heartbeats to each.
func (c *Client) followEvents(
	ctx context.Context, filter api.Filter, cursor string, each func(api.Event) (more bool),
) error {
	// The events route would refuse the other fields.
	filter = api.Filter{
		Owner:  filter.Owner,
		Group:  filter.Group,
		Labels: filter.Labels,
		First:  filter.First,
		Last:   filter.Last,
	}

	poll := c.newPoller()
	for {
		started := time.Now()
		err := c.readEvents(ctx, filter, &cursor, each)
		if err == nil {
			return nil
		}

		// A stream that worked for a while shows that the dispatcher was up until now. One that
		// broke at once does not, and reconnecting to it must still slow down and give up.
		if errors.Is(err, errStreamCutOff) && time.Since(started) > maxPollInterval {
			poll.recordSuccess()
			poll.resetInterval()
		}
		if err := poll.waitToRetry(ctx, err); err != nil {
			return err
		}
	}
}

// readEvents passes events and heartbeats to each over one connection, and advances the
// cursor as it goes. It returns nil only if each returned false, since the stream has no end.
func (c *Client) readEvents(
	ctx context.Context, filter api.Filter, cursor *string, each func(api.Event) (more bool),
) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	idleTimer := time.AfterFunc(streamIdleTimeout, cancel)
	defer idleTimer.Stop()

	path := withQuery("/events", containersQuery(filter, api.Paging{Cursor: *cursor}))
	body, err := c.send(ctx, http.MethodGet, path, nil, nil)
	if err != nil {
		return err
	}
	defer body.Close()

	// A server-sent event is an "id: " line, perhaps a "data: " line, and then an empty line.
	// The cursor moves only at the empty line, so an event that is cut short is sent again.
	var id string
	var data []byte
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxEventLineBytes)
	for lines.Scan() {
		field, value, _ := bytes.Cut(lines.Bytes(), []byte(": "))
		switch string(field) {
		case "id":
			id = string(value)
		case "data":
			data = bytes.Clone(value)
		case "":
			idleTimer.Stop() // The time that each takes is not the dispatcher's silence.
			event, err := parseEvent(data)
			if err != nil {
				return err
			}
			*cursor = id
			data = nil
			if !each(event) {
				return nil
			}
		}
		idleTimer.Reset(streamIdleTimeout)
	}

	if err := lines.Err(); err != nil {
		return fmt.Errorf("%w: %w", errStreamCutOff, err)
	}
	return fmt.Errorf("%w: %w", errStreamCutOff, io.EOF)
}

// parseEvent decodes the data of one message. A heartbeat has none, and gives the zero Event.
func parseEvent(data []byte) (api.Event, error) {
	var event api.Event
	if data == nil {
		return event, nil
	}
	if err := json.Unmarshal(data, &event); err != nil {
		return event, fmt.Errorf("reading an event: %w", err)
	}
	return event, nil
}
