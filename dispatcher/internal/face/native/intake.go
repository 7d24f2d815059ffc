package native

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// docs/api.md states these limits.
const (
	maxBody      = 32 * container.MiB
	smallBody    = 64 * container.KiB // up to this a body needs no room, so large ones never hold up a cancel
	bodiesInHand = 128 * container.MiB
	parsesAtOnce = 2 // of large bodies, which take many times their size while they are parsed

	bodyPatience  = 2 * time.Minute
	roomPatience  = 5 * time.Second
	drainPatience = 2 * time.Second
)

// An intake bounds the memory and the time that the bodies of requests take.
type intake struct {
	room, turns                *semaphore.Weighted
	bodyPatience, roomPatience time.Duration
}

func newIntake() *intake {
	return &intake{semaphore.NewWeighted(int64(bodiesInHand)), semaphore.NewWeighted(parsesAtOnce), bodyPatience, roomPatience}
}

// admit gives a body its deadline, which net/http lifts once it has been read. It reports false if it has refused the request.
func (in *intake) admit(w http.ResponseWriter, req *http.Request) bool {
	if req.ContentLength > int64(maxBody) && !isFromNode(req) {
		turnAway(w, req, tooLarge())
		return false
	}
	if req.ContentLength != 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(in.bodyPatience)) // it fails only if the connection has
	}
	return true
}

func tooLarge() *api.Problem {
	return problem(http.StatusRequestEntityTooLarge, "the body is over %s; use count for like containers, or split it", maxBody)
}

// turnAway replies at once, and ends the connection. For a moment it then discards the
// body, since many clients read no reply until they have sent it all. Errors mean that the client has gone.
func turnAway(w http.ResponseWriter, req *http.Request, p *api.Problem) {
	text, _ := json.Marshal(p)
	response := http.NewResponseController(w)
	_, _ = response.EnableFullDuplex(), response.SetReadDeadline(time.Now().Add(drainPatience))
	setType(w, "application/problem+json")
	w.Header().Set("Content-Length", strconv.Itoa(len(text)))
	w.Header().Set("Connection", "close")
	w.WriteHeader(p.Status)
	_, _ = w.Write(text)
	_ = response.Flush()
	_, _ = io.Copy(io.Discard, req.Body)
}

// A body is that of one request. The room that it takes is held until release, since what is parsed from it lives as long.
type body struct {
	*intake
	w    http.ResponseWriter
	req  *http.Request
	held int64
}

func (b *body) release() { b.keep(0) }

func (b *body) keep(size int64) {
	if b.held > size {
		b.room.Release(b.held - size)
		b.held = size
	}
}

// parse reads the body, gives it to a parser, and returns it as it came.
func (b *body) parse(parser func([]byte) error) ([]byte, error) {
	data, err := b.read()
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge()
	}
	switch _, refused := errors.AsType[*api.Problem](err); {
	case refused:
		return nil, err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, problem(http.StatusRequestTimeout, "the body took over %s to arrive; split it, or send it over a faster link", container.Duration(b.bodyPatience))
	case err != nil:
		return nil, problem(http.StatusBadRequest, "reading the body: %v", err)
	}
	if b.held > 0 {
		if err := b.turns.Acquire(b.req.Context(), 1); err != nil {
			return nil, err
		}
		defer b.turns.Release(1)
	}
	return data, parser(data)
}

func (b *body) read() ([]byte, error) {
	var data bytes.Buffer
	source := http.MaxBytesReader(b.w, b.req.Body, int64(maxBody))
	if n, err := data.ReadFrom(io.LimitReader(source, int64(smallBody)+1)); err != nil || n <= int64(smallBody) {
		return data.Bytes(), err
	}
	size := cmp.Or(max(b.req.ContentLength, 0), int64(maxBody))
	waiting, cancel := context.WithTimeout(b.req.Context(), b.roomPatience)
	defer cancel()
	if b.room.Acquire(waiting, size) != nil {
		b.w.Header().Set("Retry-After", "1")
		return nil, problem(http.StatusServiceUnavailable, "the dispatcher has %s of other requests in hand, and took nothing of this one; try again", bodiesInHand)
	}
	b.held = size
	data.Grow(int(max(b.req.ContentLength, 0)))
	_, err := data.ReadFrom(source)
	b.keep(int64(data.Len()))
	return data.Bytes(), err
}
