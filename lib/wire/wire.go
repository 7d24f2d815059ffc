// Package wire is the protocol between an agent and its dispatcher: JSON
// messages on a WebSocket that the agent opens.
//
// The agent says [Hello], and is answered with a [Welcome] or a refusal. After
// that it sends [Report]s and receives [Order]s. Any message may be lost with
// its connection, so each may be repeated: on every connection the agent
// reports again all that it has not been told to forget.
//
// Within a [Version], fields may be added and unknown ones are ignored.
package wire

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

const (
	// Version is the version of the protocol.
	Version = 1
	// Path is the route that agents dial.
	Path = "/api/v1/agent"
	// ProgramPath is where a new node fetches the berth program, by its SHA-256.
	ProgramPath = Path + "/program/"
	// MaxChunk is the most output that one message carries.
	MaxChunk = 256 << 10
)

// An Attempt is one try at running a container.
type Attempt struct {
	Container container.ID `json:"container"`
	Number    int          `json:"number"` // from 1
}

func (a Attempt) String() string { return fmt.Sprintf("%s.%d", a.Container, a.Number) }

// ParseAttempt reads what [Attempt.String] wrote.
func ParseAttempt(text string) (a Attempt, ok bool) {
	name, number, _ := strings.Cut(text, ".")
	a.Number, _ = strconv.Atoi(number) // else it is 0
	return a, a.Number > 0 && a.Container.UnmarshalText([]byte(name)) == nil
}

// Hello is the first message of each connection.
type Hello struct {
	Version  int                 `json:"version"`
	Instance string              `json:"instance"`
	Secret   string              `json:"secret"` // the launch's; it registers Key
	Key      string              `json:"key"`    // the agent's own
	Size     container.Resources `json:"size"`
	Term     int64               `json:"term"`     // the latest that the agent has served
	Attempts []Attempt           `json:"attempts"` // all that it has a record of
}

// A Report is a message from an agent. It tells one thing.
type Report struct {
	Attempt Attempt   `json:"attempt,omitzero"`
	Phase   string    `json:"phase,omitzero"` // what stands before the start, in words
	Moved   int64     `json:"moved,omitzero"` // with a Phase that moves bytes: how many so far
	Started time.Time `json:"started,omitzero"`
	Output  *Chunk    `json:"output,omitzero"` // the next follows once this one is stored
	Result  *Result   `json:"result,omitzero"` // follows once all output is stored

	// Reclaim is when the cloud will take the node back. It concerns no one attempt.
	Reclaim time.Time `json:"reclaim,omitzero"`
}

// A Chunk is a piece of an attempt's output. Offsets skip what was dropped.
type Chunk struct {
	Offset int64  `json:"offset"`
	Data   []byte `json:"data"`
}

// End returns the offset that follows the chunk.
func (c Chunk) End() int64 { return c.Offset + int64(len(c.Data)) }

// A Result says that an attempt is over, and that nothing of it still runs.
type Result struct {
	Ending   Ending          `json:"ending"`
	Message  string          `json:"message,omitzero"`
	ExitCode *int            `json:"exit_code,omitzero"`
	Started  time.Time       `json:"started,omitzero"`
	Ended    time.Time       `json:"ended,omitzero"`
	Record   *Record         `json:"record,omitzero"`
	Disk     container.Bytes `json:"disk,omitzero"` // with DiskFull: the least that it may need
}

// An Ending is the way in which an attempt came to be over.
type Ending string

// The endings. The last four are the node's fault, and lead to a new attempt.
const (
	Exited      Ending = "exited"
	OutOfMemory Ending = "out_of_memory"
	TimedOut    Ending = "timed_out"
	BadImage    Ending = "bad_image"
	BadInput    Ending = "bad_input"
	BadOutput   Ending = "bad_output"
	Stopped     Ending = "stopped"     // as ordered
	Interrupted Ending = "interrupted" // the agent or the engine was restarted under it
	NodeFailed  Ending = "node_failed" // the node could not run it, and should get no more
	DiskFull    Ending = "disk_full"
	ShutDown    Ending = "shut_down" // the node is shutting down
)

// An Order is a message from the dispatcher. One field besides Attempt is set.
type Order struct {
	Welcome *Welcome `json:"welcome,omitzero"`
	Peers   []Peer   `json:"peers,omitempty"`  // all the dispatchers, after a welcome and whenever they change
	Refusal string   `json:"refusal,omitzero"` // the agent tries again later

	Attempt Attempt `json:"attempt,omitzero"`
	Start   *Job    `json:"start,omitzero"`
	Stop    bool    `json:"stop,omitzero"`
	Stored  int64   `json:"stored,omitzero"` // output is stored up to this offset
	Forget  bool    `json:"forget,omitzero"` // the result is stored
}

// Welcome accepts an agent, and gives it its settings.
type Welcome struct {
	Node      container.NodeID   `json:"node"`
	Term      int64              `json:"term"`
	Heartbeat container.Duration `json:"heartbeat"`
	Runtime   Runtime            `json:"runtime"`
	Network   string             `json:"network,omitzero"`
	MaxOutput container.Bytes    `json:"max_output"`
	StopGrace container.Duration `json:"stop_grace"`
	Logins    map[string]Login   `json:"logins,omitempty"` // by the registry's host
}

// A Login is the credentials for an image registry.
type Login struct {
	Username string `json:"username"`
	Password string `json:"password"`
}

// A Runtime is the way in which nodes run containers.
type Runtime string

// The runtimes.
const (
	Auto    Runtime = "auto" // Docker for a job with an image, else Process
	Docker  Runtime = "docker"
	Process Runtime = "process"
)

// UsesEngine reports whether a job with the given image runs in a container engine.
func (r Runtime) UsesEngine(image string) bool { return r == Docker || r == Auto && image != "" }

// A Job is what a node needs to know to run one container.
type Job struct {
	Index     int                 `json:"index"`
	Image     string              `json:"image,omitzero"`
	Command   []string            `json:"command"`
	Env       map[string]string   `json:"env,omitempty"`
	Workdir   string              `json:"workdir,omitzero"`
	Resources container.Resources `json:"resources"`
	Timeout   container.Duration  `json:"timeout,omitzero"`

	Executors []container.Executor `json:"executors,omitempty"` // instead of Image, Command, Env and Workdir
	Files     *Files               `json:"files,omitzero"`      // set if it has executors, inputs, outputs or volumes
}
