package probe

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
)

// A gateFailure is a spell in which every run of one gate has failed.
type gateFailure struct {
	since, latest time.Time
	err           error
}

func (p *Prober) noteGate(gate string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		delete(p.failing, gate)
		return
	}
	if p.failing == nil {
		p.failing = map[string]gateFailure{}
	}
	now := time.Now()
	p.failing[gate] = gateFailure{cmp.Or(p.failing[gate].since, now), now, err}
}

// Warnings returns the gates whose latest run failed, since only the operator can mend one.
func (p *Prober) Warnings() (warnings []api.Warning) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// A gate that has not run for so long has nobody waiting on it.
	unused := 2 * time.Duration(p.Settings.CheckTimeout+p.Settings.CheckInterval)
	maps.DeleteFunc(p.failing, func(_ string, f gateFailure) bool { return time.Since(f.latest) > unused })
	for _, gate := range slices.Sorted(maps.Keys(p.failing)) {
		f := p.failing[gate]
		warnings = append(warnings, api.Warning{Code: "gate", Since: f.since.UTC(), Message: fmt.Sprintf("the gate %q has been failing (%v)", gate, f.err)})
	}
	return warnings
}
