package explain

// This file has the sentences about the attempts that a request's retry field causes.

import (
	"cmp"
	"fmt"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// A RetriedAttempt describes an attempt that failed, and that its request's retry field runs again.
type RetriedAttempt struct {
	Attempt              wire.Attempt
	Ending               model.Status
	Retry, Limit         int // the number of the retry that comes next, and retry.max
	OldMemory, NewMemory container.Bytes
}

// NoteRetried is the timeline's note for an attempt that is retried.
func NoteRetried(r RetriedAttempt) string {
	var failure string
	if r.Ending.Outcome.Code == container.OutcomeOutOfMemory {
		failure = fmt.Sprintf("ran out of memory at its limit of %s", r.OldMemory.Rounded())
	} else {
		failure = fmt.Sprintf("exited with status %d", *r.Ending.ExitCode)
	}
	next := "it runs again"
	if r.NewMemory != r.OldMemory {
		next += fmt.Sprintf(" with %s", r.NewMemory.Rounded())
	}
	return fmt.Sprintf("attempt %d %s; %s (retry %d of %d)", r.Attempt.Number, failure, next, r.Retry, r.Limit)
}

// NoteRetryMemoryLowered is the timeline's note for a retry that was given more memory than any node turned out to have.
func NoteRetryMemoryLowered(memory container.Bytes) string {
	return fmt.Sprintf("its retry gets %s of memory, which has turned out to be the most that an instance type can hold",
		memory.Rounded())
}

// RetriesUsedUp adds to the outcome of a container's last attempt why there is no other.
func RetriesUsedUp(outcome container.Outcome, limit int) container.Outcome {
	return withRemark(outcome, fmt.Sprintf("it has had all its retries (retry.max is %d)", limit))
}

// NoLargerType adds to an out-of-memory outcome why the container is not retried with more.
func NoLargerType(outcome container.Outcome) container.Outcome {
	return withRemark(outcome, "it is not retried, because no instance type that it may use has more memory")
}

func withRemark(outcome container.Outcome, remark string) container.Outcome {
	outcome.Message = cmp.Or(outcome.Message, "it failed") + "; " + remark
	return outcome
}
