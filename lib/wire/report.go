package wire

import (
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

// Hello is the agent's first message on each connection.
type Hello struct {
	// Version is the agent's protocol [Version].
	Version int `json:"version"`

	// AgentVersion is the version of the berth program. Older agents leave it out.
	AgentVersion string `json:"agent_version,omitzero"`

	// KnowsS3URLs is true if the agent can treat an HTTPS URL of S3 as an
	// object. Older agents leave it out, and must be given s3:// URLs.
	KnowsS3URLs bool `json:"knows_s3_urls,omitzero"`

	// Capabilities names what the agent can do that older ones cannot. The oldest leave
	// it out, and the dispatcher ignores names that it does not know.
	Capabilities []string `json:"capabilities,omitempty"`

	// Instance is the cloud's ID for the node.
	Instance string `json:"instance"`

	// Secret is the secret of the launch that created the node. It allows the
	// agent to register Key on its first connection.
	Secret string `json:"secret"`

	// Key is a credential that the agent generated. Once it is registered, it
	// authenticates the agent's connections and its requests for files.
	Key string `json:"key"`

	// Size is the node's capacity, as the agent measured it or was told by its flags.
	Size container.Resources `json:"size"`

	// Term is the latest [Welcome.Term] that the agent has accepted, or 0.
	Term int64 `json:"term"`

	// Attempts lists every attempt that the agent has a record of. An attempt
	// that is not listed has not started here, so it is safe to send it again.
	Attempts []Attempt `json:"attempts"`

	// Folders says which mounts the node is known to lack.
	Folders Folders `json:"folders,omitzero"`
}

// A Report is a message from an agent. It carries exactly one of Phase, Started,
// Output, Result, Reclaim, Folders and Log.
type Report struct {
	// Attempt is the attempt that the report is about. It is zero with Reclaim, Folders and Log.
	Attempt Attempt `json:"attempt,omitzero"`

	// Phase tells users what the attempt is doing before it starts, such as
	// "pulling ubuntu:24.04".
	Phase string `json:"phase,omitzero"`

	// Moved is the number of bytes that the Phase has transferred so far. The
	// dispatcher uses it to tell a slow start from one that is stuck.
	Moved int64 `json:"moved,omitzero"`

	// Activity classifies the Phase. An agent may leave it out.
	Activity Activity `json:"activity,omitzero"`

	// Pull comes with Phase or Started, if the attempt has had to pull its image. An agent may leave it out.
	Pull Pull `json:"pull,omitzero"`

	// Started is when the attempt's command started, by the node's clock.
	Started time.Time `json:"started,omitzero"`

	// Output is the next chunk of output. The agent sends no further chunk of
	// the attempt until [Order.Stored] acknowledges this one.
	Output *Chunk `json:"output,omitzero"`

	// Result says how the attempt ended. It is sent only after all output is stored.
	Result *Result `json:"result,omitzero"`

	// Reclaim is when the cloud will terminate the node, according to a spot
	// interruption notice. It concerns the whole node.
	Reclaim time.Time `json:"reclaim,omitzero"`

	// Folders replaces [Hello.Folders]. It concerns the whole node.
	Folders *Folders `json:"folders,omitzero"`

	// Log is the end of the agent's own log, at most [MaxLog] bytes. It replaces the
	// one that was sent before. It is sent only if [Welcome.KeepsLog] is set.
	Log string `json:"log,omitzero"`
}

// A Chunk is a piece of an attempt's output.
type Chunk struct {
	// Offset is the position of Data in everything that the attempt has written.
	// A gap between two chunks means that the agent dropped the output in between.
	Offset int64 `json:"offset"`

	Data []byte `json:"data"`
}

// End returns the offset of the first byte after the chunk.
func (c Chunk) End() int64 {
	return c.Offset + int64(len(c.Data))
}

// A Result says how an attempt ended. It is also the agent's promise that none of
// the attempt's processes is still running, so the dispatcher may start another attempt.
type Result struct {
	Ending Ending `json:"ending"`

	// Message describes the ending for users.
	Message string `json:"message,omitzero"`

	// ExitCode is the command's exit status, or nil if there is none.
	ExitCode *int `json:"exit_code,omitzero"`

	// Started and Ended come from the node's clock. Started is zero if no command started.
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`

	// Measured is what the attempt used. It is nil if no command started, or
	// if the node could not measure it. Older agents leave it out.
	Measured *container.Measured `json:"measured,omitzero"`

	// HadMemoryKill means that the kernel killed one of the attempt's processes for lack
	// of memory, whatever the Ending is. Older agents leave it out.
	HadMemoryKill bool `json:"had_memory_kill,omitzero"`

	// Record is set for a job that has [Files]. For any other job it can hold only warnings.
	Record *Record `json:"record,omitzero"`

	// Disk is set only with [DiskFull]. It is the minimum disk space that the container may need.
	Disk container.Bytes `json:"disk,omitzero"`

	// Pull may be set with [BadImage], and is then the last try. A node cannot tell a
	// mistyped registry from a fault of its own network, so the dispatcher decides that.
	Pull Pull `json:"pull,omitzero"`

	// Refused may be set with [NodeFailed]. It means that the container engine works but refused
	// this container, for a reason that could lie in the request as well as in the node.
	Refused bool `json:"refused,omitzero"`
}

// An Ending classifies how an attempt ended.
type Ending string

// These endings decide the container's outcome.
const (
	// Exited means that the command exited, with any status. A command that
	// could not be started also ends this way, with the status that a shell gives.
	Exited Ending = "exited"

	// OutOfMemory means that the container exceeded its memory limit.
	OutOfMemory Ending = "out_of_memory"

	// TimedOut means that the container ran for longer than [Job.Timeout].
	TimedOut Ending = "timed_out"

	// BadImage means that the image is missing or could not be pulled.
	BadImage Ending = "bad_image"

	// BadInput means that an input could not be fetched.
	BadInput Ending = "bad_input"

	// BadOutput means that an output is missing or could not be stored.
	BadOutput Ending = "bad_output"

	// BadSecret means that the command could not be given its secrets.
	BadSecret Ending = "bad_secret"

	// BadRole means that [Job.AWSRole] could not be assumed.
	BadRole Ending = "bad_role"
)

// Stopped means that the agent stopped the attempt because of [Order.Stop].
const Stopped Ending = "stopped"

// These endings are the node's fault, so they lead to a new attempt.
const (
	// Interrupted means that the agent or the container engine was restarted
	// during the attempt, or that its files could not get through to a dispatcher.
	Interrupted Ending = "interrupted"

	// NodeFailed means that the node could not run the attempt, and should get no more work.
	NodeFailed Ending = "node_failed"

	// DiskFull means that the node ran out of disk space, or that the agent ended the attempt to prevent that.
	DiskFull Ending = "disk_full"

	// ShutDown means that the node is shutting down.
	ShutDown Ending = "shut_down"
)
