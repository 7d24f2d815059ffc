package api

import (
	"fmt"
	"io"
)

// An OutputWriter turns pieces of output into one text, with a line of its own
// wherever something was dropped or a new attempt begins.
type OutputWriter struct {
	Text  io.Writer
	Notes io.Writer // gets those lines; it may be Text

	// Attempt and Offset are where the next piece is expected.
	Attempt int
	Offset  int64
}

// Write writes one piece.
func (w *OutputWriter) Write(piece Output) error {
	note := ""
	if piece.Attempt != w.Attempt {
		if w.Offset > 0 {
			note = fmt.Sprintf("\n[berth: attempt %d was lost; this is attempt %d]\n", w.Attempt, piece.Attempt)
		}
		w.Attempt, w.Offset = piece.Attempt, 0
	}
	if dropped := piece.Offset - w.Offset; dropped > 0 {
		note += fmt.Sprintf("[berth: output is truncated; %d bytes were dropped here to keep within containers.max_output, or because the node's disk was full]\n", dropped)
	}
	if note != "" {
		if _, err := io.WriteString(w.Notes, note); err != nil {
			return err
		}
	}
	w.Offset = piece.Offset + int64(len(piece.Data))
	_, err := w.Text.Write(piece.Data)
	return err
}
