package container

import (
	"slices"

	"github.com/berth-dispatch/berth/lib/document"
)

// The limits on a [Retry].
const (
	maxRetries      = 100
	maxExitCode     = 255
	maxMemoryFactor = 100
)

// A Retry says which of a container's own failures berth retries. Each retry is a new
// attempt of the same container, so whatever depends on it waits for the last one.
//
// With neither ExitCodes nor MemoryFactor, berth retries every exit with a status
// other than 0. It never retries a timeout, or a fault of an image, input or output.
type Retry struct {
	// Max is the number of extra runs, up to 100. Nil means 1. Zero means none, which
	// overrides a default. Attempts that are lost to node faults do not count.
	Max *int `json:"max,omitzero"`

	// ExitCodes lists the exit statuses to retry, each from 1 to 255.
	ExitCodes []int `json:"exit_codes,omitempty"`

	// MemoryFactor retries a container that ran out of memory, and multiplies its memory by
	// this much each time, up to the most that an instance type can hold. It must be above 1.
	MemoryFactor float64 `json:"memory_factor,omitzero"`
}

// Limit returns the number of extra runs. That is 0 for a nil Retry.
func (r *Retry) Limit() int {
	switch {
	case r == nil:
		return 0
	case r.Max == nil:
		return 1
	default:
		return *r.Max
	}
}

// CoversExit reports whether a command that exits with the given status is to be retried.
func (r *Retry) CoversExit(status int) bool {
	coversAll := len(r.ExitCodes) == 0 && r.MemoryFactor == 0
	return status != 0 && (coversAll || slices.Contains(r.ExitCodes, status))
}

// Check returns the first thing that is wrong with a Retry in the given field, or nil.
func (r *Retry) Check(field string) *document.Error {
	if r == nil {
		return nil
	}
	if r.Limit() < 0 || r.Limit() > maxRetries {
		return document.Errorf(field+".max", "is %d; give the number of extra runs, from 0 to %d", r.Limit(), maxRetries)
	}
	factorInRange := r.MemoryFactor > 1 && r.MemoryFactor <= maxMemoryFactor
	if r.MemoryFactor != 0 && !factorInRange {
		return document.Errorf(field+".memory_factor",
			"is %g; give a number above 1 and up to %d, such as 2 to double the memory each time",
			r.MemoryFactor, maxMemoryFactor)
	}
	return checkEach(field+".exit_codes", r.ExitCodes, maxExitCode, checkExitCode)
}

func checkExitCode(status int) *document.Error {
	if status < 1 || status > maxExitCode {
		return document.Errorf("", "is %d; the exit status of a command that failed is from 1 to %d", status, maxExitCode)
	}
	return nil
}
