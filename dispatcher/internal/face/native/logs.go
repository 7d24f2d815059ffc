package native

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/wire"
)

// followPause keeps a follower from reading again at every commit of a busy cluster.
const followPause = 10 * time.Millisecond

// A tail is one reader's place in a container's output.
type tail struct {
	*server
	attempt wire.Attempt
	offset  int64
	follow  bool
	write   func(api.Output) error
}

// logs replies with the output of one attempt, by default the latest. A
// follower goes on into later attempts, until the container has ended.
func (s *server) logs(c call) error {
	q := c.query()
	t := tail{server: s, offset: q.number("offset"), follow: q.flag("follow")}
	attempt := int(q.number("attempt"))
	found, err := s.visible(c)
	if err := cmp.Or(err, q.err()); err != nil {
		return err
	}
	if attempt > max(found.Attempts, 1) {
		return problem(http.StatusNotFound, "%s has no attempt %d; it has had %d", found.ID, attempt, found.Attempts)
	}
	t.attempt = wire.Attempt{Container: found.ID, Number: cmp.Or(attempt, found.Attempts, 1)}

	framed, lines := strings.Contains(c.Header.Get("Accept"), api.OutputType), json.NewEncoder(c.w)
	if framed {
		setType(c.w, api.OutputType)
		t.write = func(piece api.Output) error { return lines.Encode(piece) }
	} else {
		setType(c.w, plainText)
		t.write = (&api.OutputWriter{Text: c.w, Notes: c.w, Attempt: t.attempt.Number, Offset: t.offset}).Write
	}
	if err := t.stream(c); err != nil {
		panic(http.ErrAbortHandler) // so that the client sees the reply cut off, and not ended
	}
	if framed {
		_ = lines.Encode(api.Output{End: true}) // nothing more can be done for a client that has gone
	}
	return nil
}

func (t *tail) stream(c call) error {
	ctx, response := c.Context(), http.NewResponseController(c.w)
	for t.follow {
		changed := t.Store.Changed()
		// A container ends only once its output is stored, so the state is read first.
		found, err := t.Store.Container(ctx, t.attempt.Container)
		if err != nil {
			return err
		}
		if found.State.Ended() {
			break
		}
		if err := cmp.Or(t.catchUp(c), response.Flush()); err != nil {
			return err
		}
		time.Sleep(followPause)
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return t.catchUp(c)
}

// catchUp writes all that is stored.
func (t *tail) catchUp(c call) error {
	for {
		pieces, err := t.Store.Output(c.Context(), t.attempt, t.offset)
		_, revoked := t.authenticate(c.Request) // after the read, so that nothing newer than a revocation is sent
		if err := cmp.Or(err, revoked); err != nil || len(pieces) == 0 {
			return err
		}
		for _, piece := range pieces {
			if piece.Attempt != t.attempt.Number && !t.follow {
				return nil
			}
			if err := t.write(piece); err != nil {
				return err
			}
			t.attempt.Number, t.offset = piece.Attempt, piece.Offset+int64(len(piece.Data))
		}
	}
}
