package container

// A State is where a container is in its life:
//
//	pending → queued → locked → running → complete, failed or cancelled
//
// A container skips the states in which it does not have to wait. It can also go
// back: if its node is lost, it returns to its old place in the queue for another
// attempt. In the first three states it always has a [Reason], and in the last
// three it has an [Outcome].
type State string

// The states, in the order in which a container passes through them.
const (
	// Pending means that the container may not start yet, so no node is launched
	// for it. Its reason is [Held], [Dependency] or [Quarantined].
	Pending State = "pending"

	// Queued means that the container is ready to run, but berth is not yet
	// providing capacity for it, usually because of a limit such as pool.max_nodes.
	Queued State = "queued"

	// Locked means that berth has committed to providing capacity for the
	// container. It has room on a ready node, or a share of a node that is booting,
	// or berth wants to launch a node for it. A lock does not tie the container to
	// one node, and a launch that the cloud refuses does not take the lock away.
	Locked State = "locked"

	// Running means that the container's node has reported that its process started.
	Running State = "running"

	// Complete means that the container exited with status 0 and that its outputs
	// are stored. It is final.
	Complete State = "complete"

	// Failed means that the container ended without success. Its [Outcome] says
	// how. It is final.
	Failed State = "failed"

	// Cancelled means that someone cancelled the container, or that a container
	// that it depended on failed or was cancelled. It is final.
	Cancelled State = "cancelled"
)

// States returns every state, in the order in which a container passes through them.
func States() []State {
	return []State{Pending, Queued, Locked, Running, Complete, Failed, Cancelled}
}

// Ended reports whether the state is final: [Complete], [Failed] or [Cancelled].
func (s State) Ended() bool { return s == Complete || s == Failed || s == Cancelled }

// An Outcome says how a container ended.
type Outcome struct {
	// Code is the kind of ending. Programs should branch on it.
	Code OutcomeCode `json:"code"`

	// Message gives the details for a person. Its wording may change between releases.
	Message string `json:"message"`
}

// An OutcomeCode is the kind of an [Outcome].
type OutcomeCode string

// The outcomes. The container's state is [Failed] unless the comment names another.
const (
	// OutcomeExit means that the command exited. The container is [Complete] if the
	// status was 0, and is not retried otherwise. As in a shell, a command that is
	// not found gives status 127, and one that cannot be run gives 126.
	OutcomeExit OutcomeCode = "exit"

	// OutcomeOutOfMemory means that the container was killed at its memory limit.
	OutcomeOutOfMemory OutcomeCode = "out_of_memory"

	// OutcomeTimeout means that the container ran for longer than [Request.Timeout].
	OutcomeTimeout OutcomeCode = "timeout"

	// OutcomeImageError means that the container's image could not be pulled.
	OutcomeImageError OutcomeCode = "image_error"

	// OutcomeInputError means that one of [Request.Inputs] could not be fetched.
	OutcomeInputError OutcomeCode = "input_error"

	// OutcomeOutputError means that one of [Request.Outputs] was missing or could
	// not be stored.
	OutcomeOutputError OutcomeCode = "output_error"

	// OutcomeSecretError means that the container could not be given one of
	// [Request.Secrets], because it was deleted or the dispatcher lacks the key.
	OutcomeSecretError OutcomeCode = "secret_error"

	// OutcomeRoleError means that the aws_role of the container's owner could not be
	// assumed, so the container did not start.
	OutcomeRoleError OutcomeCode = "role_error"

	// OutcomeAttemptsExhausted means that [Request.MaxAttempts] attempts were lost
	// to node failures.
	OutcomeAttemptsExhausted OutcomeCode = "attempts_exhausted"

	// OutcomeDependencyFailed means that a container that this one waited for failed
	// or was cancelled. The state is [Cancelled].
	OutcomeDependencyFailed OutcomeCode = "dependency_failed"

	// OutcomeUnsatisfiable means that the container waited for an hour with the
	// reason [Unsatisfiable].
	OutcomeUnsatisfiable OutcomeCode = "unsatisfiable"

	// OutcomeCancelled means that someone cancelled the container. The state is [Cancelled].
	OutcomeCancelled OutcomeCode = "cancelled"
)

// OutcomeCodes returns every code that an [Outcome] can have.
func OutcomeCodes() []OutcomeCode {
	return []OutcomeCode{
		OutcomeExit, OutcomeOutOfMemory, OutcomeTimeout, OutcomeImageError, OutcomeInputError, OutcomeOutputError,
		OutcomeAttemptsExhausted, OutcomeDependencyFailed, OutcomeUnsatisfiable, OutcomeCancelled, OutcomeSecretError,
		OutcomeRoleError,
	}
}
