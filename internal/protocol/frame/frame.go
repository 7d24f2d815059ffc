// Package frame defines the messages of an exec session, which runs one more command in a
// running container. The same frames travel the whole way, and each stop passes them on:
//
//	client <--> dispatcher <--> agent <--> berth's program, inside the container
//
// On a WebSocket, a frame is one binary message: a byte for its [Kind], and then its
// data. docs/api.md describes that for other clients. [Stream] carries frames on a pipe.
//
// The program inside the container must start early, for the reason that package pid1
// gives. This package therefore imports as little as it can: not fmt or strings, for example.
package frame

const (
	// MaxData is the maximum number of bytes of input or output in one frame.
	MaxData = 32 << 10

	// Window is how many [Stdin] frames may be sent that no [Consumed] frame has answered yet.
	// A command that reads no input then cannot block the frames behind it, or hide that the client has gone.
	Window = 16
)

// A Kind says what a frame means. A receiver ignores the kinds that it does not know.
type Kind byte

// The kinds of the public API. Their numbers must never change.
const (
	// Stdin, Stdout and Stderr hold bytes of the command's streams. A terminal has no Stderr of its own.
	Stdin  Kind = 0
	Stdout Kind = 1
	Stderr Kind = 2

	// Exit is the last frame if the command has exited. It holds one byte, the exit status.
	Exit Kind = 3

	// Resize holds the terminal's new [Size].
	Resize Kind = 4

	// EndOfInput follows the last Stdin frame.
	EndOfInput Kind = 5

	// Consumed answers one Stdin frame, once the command has been given its data.
	// The agent answers output from inside a container in the same way.
	Consumed Kind = 6

	// Failure is the last frame if there is no exit status. It holds a message for users.
	Failure Kind = 7

	// Heartbeat shows that its sender is still there. It is never passed on.
	Heartbeat Kind = 8
)

// The kinds that a client neither sends nor receives.
const (
	// Start is the first frame. It holds a [Spec].
	Start Kind = 128

	// MemoryKill tells the agent that the kernel killed the command for lack of memory.
	MemoryKill Kind = 129
)

// A Frame is one message of a session.
type Frame struct {
	Kind Kind
	Data []byte
}

// NewExit returns an [Exit] frame.
func NewExit(status int) Frame { return Frame{Kind: Exit, Data: []byte{byte(status)}} }

// NewFailure returns a [Failure] frame.
func NewFailure(message string) Frame { return Frame{Kind: Failure, Data: []byte(message)} }

// ExitStatus returns the status in an [Exit] frame, or false for any other frame.
func (f Frame) ExitStatus() (status int, ok bool) {
	if f.Kind != Exit || len(f.Data) == 0 {
		return 0, false
	}
	return int(f.Data[0]), true
}

// IsFromClient reports whether a frame is one that a client may send to the command.
func (f Frame) IsFromClient() bool {
	return f.Kind == Stdin || f.Kind == EndOfInput || f.Kind == Resize
}

// IsOutput reports whether a frame is one that a running command may send to the client.
func (f Frame) IsOutput() bool {
	return f.Kind == Stdout || f.Kind == Stderr || f.Kind == Consumed
}

// A Size is the size of a terminal, in characters.
type Size struct {
	Rows    uint16
	Columns uint16
}

const sizeBytes = 4

// Frame returns a [Resize] frame. It has the rows and then the columns, with the high byte of each first.
func (s Size) Frame() Frame {
	return Frame{Kind: Resize, Data: []byte{byte(s.Rows >> 8), byte(s.Rows), byte(s.Columns >> 8), byte(s.Columns)}}
}

// ParseSize parses the data of a [Resize] frame, and reports whether it is valid.
func ParseSize(data []byte) (size Size, ok bool) {
	if len(data) != sizeBytes {
		return Size{}, false
	}
	return Size{Rows: uint16(data[0])<<8 | uint16(data[1]), Columns: uint16(data[2])<<8 | uint16(data[3])}, true
}
