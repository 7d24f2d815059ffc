package native

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/berth-dispatch/berth/dispatcher/internal/loop"
	"github.com/berth-dispatch/berth/dispatcher/internal/loop/leader"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/document"
)

// readBody decodes the body strictly, and also returns it as it came.
func readBody[T any](c call) (T, []byte, error) {
	var body T
	data, err := c.body.parse(func(data []byte) error {
		values, err := document.ParseJSON(data)
		if err != nil {
			return err
		}
		if len(values) != 1 {
			return problem(http.StatusBadRequest, "the body must be one JSON object")
		}
		return document.Decode(values[0], &body)
	})
	return body, data, err
}

func reply[T any](c call, status int, body T) error {
	writeJSON(c.w, status, "application/json", body)
	return nil
}

// The writers below ignore errors, which mean that the client has gone.

func writeJSON[T any](w http.ResponseWriter, status int, mediaType string, body T) {
	setType(w, mediaType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func writeText(w http.ResponseWriter, text string) {
	setType(w, plainText)
	_, _ = io.WriteString(w, text)
}

const plainText = "text/plain; charset=utf-8"

// setType keeps a browser from taking users' text for anything else.
func setType(w http.ResponseWriter, mediaType string) {
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
}

func problem(status int, format string, args ...any) *api.Problem {
	return &api.Problem{Title: http.StatusText(status), Status: status, Detail: fmt.Sprintf(format, args...)}
}

// outage words all that is left to fail: the database, and the way to the leader.
func outage(err error) string {
	switch {
	case store.IsFull(err):
		return "the disk of the dispatcher's database is full, so nothing can be stored until it has room"
	case errors.Is(err, leader.ErrNoLeader):
		return "no dispatcher that leads and has its database can be reached just now"
	default:
		return "the dispatcher cannot use its database just now (its log says why)"
	}
}

// fail replies with the problem that err is or leads to, unless err is nil.
func (s *server) fail(w http.ResponseWriter, req *http.Request, err error) {
	if err == nil {
		return
	}
	p, ok := errors.AsType[*api.Problem](err)
	if bad, isBad := errors.AsType[*document.Error](err); isBad {
		p = problem(http.StatusBadRequest, "%v", bad)
		p.Field = bad.Field
	} else if !ok {
		if req.Context().Err() == nil && !errors.Is(err, loop.ErrUnavailable) && !errors.Is(err, leader.ErrNoLeader) {
			s.Log.Error("a request failed", "route", req.Pattern, "error", err)
		}
		p = problem(http.StatusServiceUnavailable, "%s; containers run on; try again", outage(err))
		w.Header().Set("Retry-After", "1")
	}
	if p.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="berth"`)
	}
	writeJSON(w, p.Status, "application/problem+json", p)
}
