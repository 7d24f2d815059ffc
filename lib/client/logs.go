package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// Logs writes to w what a container has written so far to standard output and standard error.
// It starts at w.Offset in the attempt w.Attempt, or in the latest attempt if that is 0. Both
// advance as it writes, so a second call with the same w gets only what is new.
func (c *Client) Logs(ctx context.Context, id container.ID, w *api.OutputWriter) error {
	_, err := c.readOutput(ctx, id, w, false)
	return err
}

// Tail is like [Client.Logs], but skips all except the last lines. The dispatcher does the
// skipping, so the rest is not downloaded. With 0 lines it writes nothing, and only moves w
// to the end. To go on with what the container writes later, pass the same w to [Client.Follow].
func (c *Client) Tail(ctx context.Context, id container.ID, lines int, w *api.OutputWriter) error {
	path := fmt.Sprintf("/containers/%s/logs?tail=%d&attempt=%d&offset=%d", id, lines, w.Attempt, w.Offset)
	body, err := c.send(ctx, http.MethodGet, path, http.Header{"Accept": {api.OutputType}}, nil)
	if err != nil {
		return err
	}
	defer body.Close()

	// The first piece only says where the tail begins. Starting w there keeps it from
	// reporting the skipped output as lost.
	decoder := json.NewDecoder(body)
	var start api.Output
	if err := decoder.Decode(&start); err != nil {
		return fmt.Errorf("the output of %s was cut off: %w", id, err)
	}
	w.Attempt = start.Attempt
	w.Offset = start.Offset
	return copyOutput(id, decoder, w)
}

// Follow is like [Client.Logs], but keeps writing until the container has ended. It waits for
// a container that has not started, and goes on into later attempts. If the connection breaks
// it resumes where it stopped, so no output is repeated. It stops at the first error from w.
//
// A nil error does not mean that the container succeeded. [Client.Container] tells that.
func (c *Client) Follow(ctx context.Context, id container.ID, w *api.OutputWriter) error {
	poll := c.newPoller()
	for {
		connected, err := c.readOutput(ctx, id, w, true)
		if err == nil {
			return nil
		}
		if _, ok := errors.AsType[writerError](err); ok {
			return err
		}

		if connected {
			poll.recordSuccess()
		}
		if err := poll.waitToRetry(ctx, err); err != nil {
			return err
		}
	}
}

// A writerError is an error from the caller's own writer, which reconnecting would not fix.
type writerError struct{ error }

func (e writerError) Unwrap() error { return e.error }

// readOutput copies output to w over one connection. It reports whether the dispatcher
// accepted the request, even if the stream broke later.
func (c *Client) readOutput(
	ctx context.Context, id container.ID, w *api.OutputWriter, follow bool,
) (connected bool, err error) {
	path := fmt.Sprintf("/containers/%s/logs?follow=%t&attempt=%d&offset=%d", id, follow, w.Attempt, w.Offset)
	body, err := c.send(ctx, http.MethodGet, path, http.Header{"Accept": {api.OutputType}}, nil)
	if err != nil {
		return false, err
	}
	defer body.Close()
	return true, copyOutput(id, json.NewDecoder(body), w)
}

// copyOutput writes pieces of output to w, up to the one that marks the end.
func copyOutput(id container.ID, decoder *json.Decoder, w *api.OutputWriter) error {
	for {
		var piece api.Output
		if err := decoder.Decode(&piece); err != nil {
			return fmt.Errorf("the output of %s was cut off: %w", id, err)
		}
		if piece.End {
			return nil
		}
		if err := w.Write(piece); err != nil {
			return writerError{err}
		}
	}
}
