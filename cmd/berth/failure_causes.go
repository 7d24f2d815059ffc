package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// examplesPerCause is how many containers are named for each cause.
const examplesPerCause = 3

// failureCauses counts the containers that did not complete, by how they ended. The zero value has none.
type failureCauses []failureCause

type failureCause struct {
	state    container.State
	outcome  container.OutcomeCode
	exitCode string // empty if there is none

	count    int
	examples []string // the ids of the first few
}

func (f *failureCauses) add(c api.Container) {
	exitCode := formatExitCode(c.ExitCode)
	i := slices.IndexFunc(*f, func(cause failureCause) bool {
		return cause.state == c.State && cause.outcome == c.Outcome.Code && cause.exitCode == exitCode
	})
	if i < 0 {
		i = len(*f)
		*f = append(*f, failureCause{state: c.State, outcome: c.Outcome.Code, exitCode: exitCode})
	}

	cause := &(*f)[i]
	cause.count++
	if len(cause.examples) < examplesPerCause {
		cause.examples = append(cause.examples, c.ID.String())
	}
}

// lines describes each cause, as in "12 failed (exit, status 3): c-1, c-2, c-4 and 9 more". Failures
// come before cancellations, which are often only their consequences, and then the most common first.
func (f *failureCauses) lines() []string {
	slices.SortStableFunc(*f, func(a, b failureCause) int {
		switch a.state {
		case b.state:
			return cmp.Compare(b.count, a.count)
		case container.Failed:
			return -1
		default:
			return 1
		}
	})
	lines := make([]string, len(*f))
	for i, cause := range *f {
		how := string(cause.outcome)
		if cause.exitCode != "" {
			how += ", status " + cause.exitCode
		}
		lines[i] = fmt.Sprintf("%d %s (%s): %s", cause.count, cause.state, how, strings.Join(cause.examples, ", "))
		if unnamed := cause.count - len(cause.examples); unnamed > 0 {
			lines[i] += fmt.Sprintf(" and %d more", unnamed)
		}
	}
	return lines
}
