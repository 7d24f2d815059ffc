package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	firstPoll   = 5 * time.Millisecond
	slowestPoll = 500 * time.Millisecond
	// outagePatience is how long the methods that follow or wait go on trying a
	// dispatcher that has answered before. Containers outlast a restart.
	outagePatience = 10 * time.Minute
	// statusPatience is how long WatchStatus waits for one answer.
	statusPatience = 5 * time.Second
)

// Logs writes what a container has written so far: in w.Attempt, or if that is
// 0 in its latest attempt.
func (c *Client) Logs(ctx context.Context, id container.ID, w *api.OutputWriter) error {
	_, err := c.readOutput(ctx, id, w, false)
	return err
}

// Follow is Logs that goes on until the container has ended, through later
// attempts and through restarts of the dispatcher.
func (c *Client) Follow(ctx context.Context, id container.ID, w *api.OutputWriter) error {
	p := c.newPoller()
	for {
		answered, err := c.readOutput(ctx, id, w, true)
		if answered {
			p.answered = time.Now()
		}
		if _, ours := errors.AsType[writeError](err); err == nil || ours {
			return err
		}
		if err := p.pause(ctx, err); err != nil {
			return err
		}
	}
}

// A writeError is the caller's writer's, which trying again would not mend.
type writeError struct{ error }

func (e writeError) Unwrap() error { return e.error }

func (c *Client) readOutput(ctx context.Context, id container.ID, w *api.OutputWriter, follow bool) (answered bool, err error) {
	path := fmt.Sprintf("/containers/%s/logs?follow=%t&attempt=%d&offset=%d", id, follow, w.Attempt, w.Offset)
	body, err := c.send(ctx, http.MethodGet, path, http.Header{"Accept": {api.OutputType}}, nil)
	if err != nil {
		return false, err
	}
	defer body.Close()
	for lines := json.NewDecoder(body); ; {
		var piece api.Output
		if err := lines.Decode(&piece); err != nil {
			return true, fmt.Errorf("the output of %s was cut off: %w", id, err)
		}
		if piece.End {
			return true, nil
		}
		if err := w.Write(piece); err != nil {
			return true, writeError{err}
		}
	}
}

// WatchStatus shows the status, about twice a second, until each returns false.
// It goes on through restarts of the dispatcher, and meanwhile shows why there is no answer.
func (c *Client) WatchStatus(ctx context.Context, each func(status api.Status, outage error) (more bool)) error {
	for p := c.newPoller(); ; {
		look, cancel := context.WithTimeout(ctx, statusPatience)
		status, err := c.Status(look)
		cancel()
		if err == nil && !each(status, nil) {
			return nil
		}
		if err := p.pause(ctx, err); err != nil {
			return err
		}
		if err != nil && !each(api.Status{}, err) {
			return nil
		}
	}
}

// A poller spaces out the looks at something.
type poller struct {
	interval time.Duration
	answered time.Time
}

// newPoller has no patience with a dispatcher that has never answered: its address may be wrong.
func (c *Client) newPoller() *poller {
	if c.reached.Load() {
		return &poller{answered: time.Now()}
	}
	return &poller{}
}

// pause waits for the next look, given the error of the last. It returns an
// error if there should be no next.
func (p *poller) pause(ctx context.Context, last error) error {
	problem, refused := errors.AsType[*api.Problem](last)
	switch {
	case last == nil:
		p.answered = time.Now()
	case refused && problem.Status < http.StatusInternalServerError, time.Since(p.answered) > outagePatience:
		return last
	}
	p.interval = min(max(p.interval*3/2, firstPoll), slowestPoll)
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(p.interval):
		return nil
	}
}
