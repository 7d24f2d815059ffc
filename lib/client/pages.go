package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"

	"github.com/berth-dispatch/berth/lib/api"
)

// ContainerPages returns the pages of the containers that match the filter, from
// the one that paging asks for to the last. It stops after the first error, and never retries.
//
// It is faster than calling [Client.Containers] for each page, because the dispatcher
// prepares the next page while this one is decoded and used. It keeps no earlier pages.
func (c *Client) ContainerPages(ctx context.Context, filter api.Filter, paging api.Paging) iter.Seq2[api.Containers, error] {
	return func(yield func(api.Containers, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel() // This ends a request for a page that is not wanted after all.

		type reply struct {
			data []byte
			err  error
		}
		fetch := func(cursor string) <-chan reply {
			replies := make(chan reply, 1)
			go func() {
				data, err := c.fetchContainers(ctx, filter, api.Paging{Limit: paging.Limit, Cursor: cursor})
				replies <- reply{data, err}
			}()
			return replies
		}

		next := fetch(paging.Cursor)
		for {
			current := <-next
			if current.err != nil {
				yield(api.Containers{}, current.err)
				return
			}
			// Ask for the next page before decoding this one, so that both happen at once.
			expectedCursor := peekNextCursor(current.data)
			if expectedCursor != "" {
				next = fetch(expectedCursor)
			}

			page, err := decodeContainers(current.data)
			wantsMore := yield(page, err)
			if !wantsMore || err != nil || page.NextCursor == "" {
				return
			}
			if page.NextCursor != expectedCursor { // The peek was wrong, so the page that it asked for is dropped.
				next = fetch(page.NextCursor)
			}
		}
	}
}

// fetchContainers returns the JSON of one page.
func (c *Client) fetchContainers(ctx context.Context, filter api.Filter, paging api.Paging) ([]byte, error) {
	query := containersQuery(filter, paging)
	if c.brief {
		query.Set("brief", "true")
	}
	body, err := c.send(ctx, http.MethodGet, withQuery("/containers", query), nil, nil)

	// An older dispatcher refuses the parameter.
	if problem, ok := errors.AsType[*api.Problem](err); ok && problem.Field == "brief" {
		query.Del("brief")
		body, err = c.send(ctx, http.MethodGet, withQuery("/containers", query), nil, nil)
	}
	if err != nil {
		return nil, err
	}
	defer body.Close()

	data, err := io.ReadAll(body)
	if err != nil {
		return nil, fmt.Errorf("reading the dispatcher's reply: %w", err)
	}
	return data, nil
}

func decodeContainers(data []byte) (api.Containers, error) {
	// A container is a large struct, so growing the slice step by step would take a sixth of the time.
	expectedCount := bytes.Count(data, []byte(`{"id":"c-`))
	page := api.Containers{Containers: make([]api.Container, 0, expectedCount)}
	if err := json.Unmarshal(data, &page); err != nil {
		return api.Containers{}, fmt.Errorf("reading the dispatcher's reply: %w", err)
	}
	return page, nil
}

// peekNextCursor reads the cursor from the end of a page, without decoding the rest. It returns "" if it finds none.
func peekNextCursor(data []byte) string {
	start := bytes.LastIndex(data, []byte(`"next_cursor"`))
	if start < 0 {
		return ""
	}
	var end api.Containers
	_ = json.Unmarshal(append([]byte("{"), data[start:]...), &end) // After an error, the cursor is empty.
	return end.NextCursor
}
