package replay

import (
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
)

// An Alert is a stall or a warning that the dispatcher reported during a run.
type Alert struct {
	Code string `json:"code"`
	// Message and Fix are as they last read while the alert affected the most containers.
	Message string `json:"message"`
	Fix     string `json:"fix"`

	// Since is when the trouble began, and Reported is when berth said so.
	Since    float64 `json:"since_seconds"`
	Reported float64 `json:"reported_seconds"`
	// Until is when it cleared, or the end of the run if it never did.
	Until float64 `json:"until_seconds"`
}

// An alertTracker follows the stalls, or the warnings, from one step to the next.
type alertTracker struct {
	all  []Alert
	open []openAlert
}

// An openAlert is one that has not cleared.
type openAlert struct {
	key        string // what makes it the same alert in the next step
	index      int    // in alertTracker.all
	containers int    // the most that it has affected
}

// A sighting is an alert as one step's summary has it.
type sighting struct {
	key, code, message, fix string
	since                   time.Time
	containers              int
}

func (r *run) observeAlerts(now time.Duration, summary *model.Summary) {
	var stalls, warnings []sighting
	for _, s := range summary.Stalls {
		code := string(s.Code)
		stalls = append(stalls, sighting{key: code, code: code, message: s.Message, fix: s.Fix, since: s.Since, containers: s.Count})
	}
	for _, w := range summary.Warnings {
		warnings = append(warnings, sighting{key: w.Code + w.Subject, code: w.Code, message: w.Message, fix: w.Fix, since: w.Since})
	}
	r.stalls.observe(now, stalls)
	r.warnings.observe(now, warnings)
}

func (t *alertTracker) observe(now time.Duration, current []sighting) {
	seconds := rounded(now.Seconds())
	t.open = slices.DeleteFunc(t.open, func(open openAlert) bool {
		t.all[open.index].Until = seconds
		return !slices.ContainsFunc(current, func(s sighting) bool { return s.key == open.key })
	})

	for _, s := range current {
		i := slices.IndexFunc(t.open, func(open openAlert) bool { return open.key == s.key })
		if i < 0 {
			i = len(t.open)
			t.open = append(t.open, openAlert{key: s.key, index: len(t.all)})
			t.all = append(t.all, Alert{Code: s.code, Since: rounded(s.since.Sub(sim.Epoch()).Seconds()), Reported: seconds})
		}
		if open := &t.open[i]; s.containers >= open.containers {
			open.containers = s.containers
			t.all[open.index].Message = s.message
			t.all[open.index].Fix = s.fix
		}
	}
}

// finish returns every alert of a run that ended at the given time. The result is never nil.
func (t *alertTracker) finish(end time.Duration) []Alert {
	t.observe(end, nil)
	return append([]Alert{}, t.all...)
}
