// Package wire defines the protocol between an agent and its dispatcher: JSON
// messages on a WebSocket that the agent opens. It holds only the types. Package
// socket carries them, and the agent's files travel over plain HTTP requests to
// [FilesPath].
//
// The agent sends a [Hello], and the dispatcher answers with a [Welcome] or a
// refusal. After that, the agent sends [Report] messages and receives [Order]
// messages. One attempt usually goes like this:
//
//	dispatcher                  agent
//	Order.Start   ------------>
//	              <------------ Report.Phase    while it pulls the image or fetches inputs
//	              <------------ Report.Started
//	              <------------ Report.Output   one chunk at a time
//	Order.Stored  ------------>
//	              <------------ Report.Result
//	Order.Forget  ------------>
//
// Any message can be lost when a connection breaks, so every message is safe to
// repeat. On each new connection, the agent reports again every attempt that it
// has not been told to forget.
//
// Nodes keep running an old agent after their dispatcher is upgraded. Within one
// [Version], the protocol may therefore gain only optional fields, and both sides
// ignore the fields that they do not know.
package wire

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/berth-dispatch/berth/lib/container"
)

const (
	// Version is the version of the protocol. The agent states it in its [Hello].
	Version = 1

	// Path is the dispatcher's route for the agents' WebSocket.
	Path = "/api/v1/agent"

	// ProgramPath is the route from which a new node downloads the berth program.
	// The SHA-256 of the program is appended to it.
	ProgramPath = Path + "/program/"

	// MaxChunk is the maximum number of bytes of output in one [Chunk].
	MaxChunk = 256 << 10

	// MaxLog is the maximum number of bytes in [Report.Log].
	MaxLog = 16 << 10
)

// An Attempt identifies one try at running a container.
type Attempt struct {
	Container container.ID `json:"container"`

	// Number is 1 for the container's first attempt.
	Number int `json:"number"`
}

// String returns the container's ID and the attempt's number, as in "c-12.1".
func (a Attempt) String() string {
	return fmt.Sprintf("%s.%d", a.Container, a.Number)
}

// ParseAttempt parses the format of [Attempt.String], and reports whether the text is valid.
func ParseAttempt(text string) (attempt Attempt, ok bool) {
	id, number, _ := strings.Cut(text, ".")

	attempt.Number, _ = strconv.Atoi(number) // Text that is not a number gives 0, which is rejected next.
	if attempt.Number <= 0 {
		return attempt, false
	}

	err := attempt.Container.UnmarshalText([]byte(id))
	return attempt, err == nil
}
