package native

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/document"
)

const (
	// quietPause is how often a stream with no events says that it lives.
	quietPause = 15 * time.Second
	// readerPatience is how long a reader may take nothing. One that is cut off resumes from its cursor.
	readerPatience = 5 * time.Minute
)

// events streams state changes from SQL, so a slow reader holds up nobody and misses nothing.
func (s *server) events(c call) error {
	q := c.query()
	filter, err := c.filter(q)
	if err := cmp.Or(err, q.err()); err != nil {
		return err
	}
	from, err := s.Store.Latest(c.Context())
	if err != nil {
		return err
	}
	if text := cmp.Or(c.Header.Get("Last-Event-ID"), q.Get("cursor")); text != "" {
		latest := from
		if from, err = store.ParseCursor(text); err != nil || from.Transition > latest.Transition {
			return document.Errorf("cursor", "%q is not the id of an event here; give one that this route sent, or 0 for the beginning", text)
		}
	}
	setType(c.w, "text/event-stream")
	c.w.Header().Set("Cache-Control", "no-store")
	s.streamEvents(c, from, filter)
	return nil
}

// streamEvents returns when anything fails. The reader can tell, since a stream has no other end.
func (s *server) streamEvents(c call, from store.Cursor, filter api.Filter) {
	response, quiet := http.NewResponseController(c.w), time.NewTicker(quietPause)
	defer quiet.Stop()
	send := func(text []byte) error {
		_ = response.SetWriteDeadline(time.Now().Add(readerPatience)) // without one it only waits longer
		_, err := c.w.Write(text)
		return cmp.Or(err, response.Flush())
	}
	for err := send(place(from)); err == nil; {
		changed := s.Store.Changed()
		events, next, more, readErr := s.Store.Events(c.Context(), from, filter)
		_, revoked := s.authenticate(c.Request) // after the read, so that nothing newer than a revocation is sent
		if err, from = cmp.Or(readErr, revoked), next; err == nil && len(events) > 0 {
			err = send(encodeEvents(events))
		}
		if more || err != nil {
			continue
		}
		time.Sleep(followPause)
		select {
		case <-changed:
		case <-c.Context().Done():
			return
		case <-quiet.C:
			err = send(place(from))
		}
	}
}

// place tells a reader where it is, and is no event.
func place(at store.Cursor) []byte { return fmt.Appendf(nil, "id: %s\n\n", at) }

func encodeEvents(events []api.Event) []byte {
	var text bytes.Buffer
	for _, e := range events {
		fmt.Fprintf(&text, "id: %s\ndata: ", e.Cursor)
		_ = json.NewEncoder(&text).Encode(e) // an event always encodes, on one line
		text.WriteByte('\n')
	}
	return text.Bytes()
}
