package probe

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/lib/api"
)

// A gateFailure is a period in which every run of one gate has failed.
type gateFailure struct {
	since   time.Time
	lastRun time.Time
	lastErr error
}

func (p *Prober) recordGateResult(gate string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		delete(p.failingGates, gate)
		return
	}
	if p.failingGates == nil {
		p.failingGates = map[string]gateFailure{}
	}
	now := time.Now()
	p.failingGates[gate] = gateFailure{
		since:   cmp.Or(p.failingGates[gate].since, now),
		lastRun: now,
		lastErr: err,
	}
}

// Warnings returns a warning for each gate whose latest run failed. A missing
// file is its owner's concern, but only the operator can fix a gate.
func (p *Prober) Warnings() []api.Warning {
	p.mu.Lock()
	defer p.mu.Unlock()

	// If a gate has not run for this long, nothing waits for it any more, and its
	// warning would otherwise never clear.
	unusedAfter := 2 * time.Duration(p.Settings.CheckTimeout+p.Settings.CheckInterval)
	maps.DeleteFunc(p.failingGates, func(_ string, failure gateFailure) bool {
		return time.Since(failure.lastRun) > unusedAfter
	})

	var warnings []api.Warning
	for _, gate := range slices.Sorted(maps.Keys(p.failingGates)) {
		failure := p.failingGates[gate]
		warnings = append(warnings, explain.GateFailing(gate, failure.lastErr, failure.since))
	}
	return warnings
}
