package httpapi

import (
	"bytes"
	"encoding/json"
	"net/http"
)

// pageChunkBytes is how much of a page is encoded before it is sent.
const pageChunkBytes = 64 << 10

// ReplyPage replies with one page of a list, and encodes it an item at a time.
// The reply is what [Reply] would send, but it is never in memory as a whole.
//
// The envelope is the body without its items. Its first field must be the list, empty and not nil.
func ReplyPage[Envelope, Item any](call Call, envelope Envelope, items []Item) error {
	encoded, err := json.Marshal(envelope)
	if err != nil {
		return err
	}
	listEnd := bytes.IndexByte(encoded, ']')
	SetContentType(call.Writer, jsonType)

	var chunk bytes.Buffer
	chunk.Write(encoded[:listEnd])
	encoder := json.NewEncoder(&chunk)
	for i := range items {
		if i > 0 {
			chunk.WriteByte(',')
		}
		abortIfFailed(encoder.Encode(&items[i]))
		chunk.Truncate(chunk.Len() - len("\n")) // Encode ends each value with a newline.

		if chunk.Len() >= pageChunkBytes {
			_, err := chunk.WriteTo(call.Writer)
			abortIfFailed(err)
		}
	}
	chunk.Write(encoded[listEnd:])
	chunk.WriteByte('\n')
	_, _ = chunk.WriteTo(call.Writer) // The client may have gone away.
	return nil
}

// abortIfFailed breaks the connection, because the reply may have begun and it is too late for an error status.
func abortIfFailed(err error) {
	if err != nil {
		panic(http.ErrAbortHandler)
	}
}
