package native

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/face/httpapi"
	"github.com/berth-dispatch/berth/lib/api"
)

// eventWriteTimeout is how long a client may read nothing before it is
// disconnected. It loses no events, because it can resume from its cursor.
const eventWriteTimeout = 5 * time.Minute

// eventChunkBytes is how much is encoded before it is sent, and so what a slow reader keeps in memory as text.
const eventChunkBytes = 32 << 10

// events streams changes of state as server-sent events.
func (h *handlers) events(call httpapi.Call) error {
	filter := readFilter(call)
	// A browser that reconnects repeats the original URL, and gives its newer position in the header.
	cursor := cmp.Or(call.Header.Get("Last-Event-ID"), eventCursorParam.Read(call.Query))
	if err := call.Query.Err(); err != nil {
		return err
	}

	stream, err := h.service.OpenEvents(call.Context(), call.Caller, filter, cursor)
	if err != nil {
		return err
	}
	httpapi.SetContentType(call.Writer, "text/event-stream")
	call.Writer.Header().Set("Cache-Control", "no-store")

	// The error need not be sent: the stream has no normal end, so the client takes any end as a failure.
	_ = stream.Follow(call.Context(), eventSink{response: call.Writer})
	return nil
}

// An eventSink is a [service.EventSink] that writes server-sent events.
type eventSink struct {
	response http.ResponseWriter
}

func (s eventSink) SendEvents(events []api.Event) error {
	var messages bytes.Buffer
	for _, event := range events {
		// The encoder ends the line of data, and an empty line then ends the message.
		fmt.Fprintf(&messages, "id: %s\ndata: ", event.Cursor)
		if err := json.NewEncoder(&messages).Encode(event); err != nil {
			return err
		}
		messages.WriteByte('\n')

		if messages.Len() >= eventChunkBytes {
			if err := s.send(messages.Bytes()); err != nil {
				return err
			}
			messages.Reset()
		}
	}
	return s.send(messages.Bytes())
}

// SendPosition writes a message with an id and no data. That moves the client's cursor without delivering an event.
func (s eventSink) SendPosition(cursor string) error {
	return s.send(fmt.Appendf(nil, "id: %s\n\n", cursor))
}

func (s eventSink) send(messages []byte) error {
	controller := http.NewResponseController(s.response)
	// If the deadline cannot be set, the only harm is that a stuck client is kept for longer.
	_ = controller.SetWriteDeadline(time.Now().Add(eventWriteTimeout))

	if _, err := s.response.Write(messages); err != nil {
		return err
	}
	return controller.Flush()
}
