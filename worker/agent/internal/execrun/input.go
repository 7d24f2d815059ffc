package execrun

import (
	"io"

	"github.com/berth-dispatch/berth/internal/protocol/frame"
)

// An Input holds the frames of input that a command has not read yet.
type Input struct {
	queue chan frame.Frame

	// buffers holds those that are not in the queue. Reusing them leaves no garbage in the container's memory.
	buffers chan []byte

	closed chan struct{}
}

// NewInput returns an input with room for a [frame.Window], and for the end of the input.
func NewInput() *Input {
	const capacity = frame.Window + 1
	in := &Input{
		queue:   make(chan frame.Frame, capacity),
		buffers: make(chan []byte, capacity),
		closed:  make(chan struct{}),
	}
	for range capacity {
		in.buffers <- nil
	}
	return in
}

// Add queues a copy of a frame. If there is no room, it waits until there is, or until [Input.Close].
func (in *Input) Add(f frame.Frame) {
	select {
	case buffer := <-in.buffers:
		in.queue <- frame.Frame{Kind: f.Kind, Data: append(buffer[:0], f.Data...)}
	case <-in.closed:
	}
}

// CopyTo writes the input to w and answers each frame of it through send, until [Input.Close].
// It calls end at the end of the input.
func (in *Input) CopyTo(w io.Writer, end func(), send func(frame.Frame) error) {
	for {
		var f frame.Frame
		select {
		case f = <-in.queue:
		case <-in.closed:
			return
		}

		consumed := false
		if f.Kind == frame.Stdin {
			// If the command has closed its input, getting no answer stops the client from sending more.
			_, err := w.Write(f.Data)
			consumed = err == nil
		}
		if f.Kind == frame.EndOfInput {
			end()
		}

		in.buffers <- f.Data
		if consumed {
			_ = send(frame.Frame{Kind: frame.Consumed}) // Whoever reads from the client notices that it has gone.
		}
	}
}

// Close discards the rest of the input. It must be called once.
func (in *Input) Close() { close(in.closed) }
