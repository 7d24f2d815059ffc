package diagnosis

// This file warns of terminations, listings and lookups that keep failing. They
// may stall no work, so without a warning only the bill would show them.

import (
	"slices"

	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
)

// Calls is what a [Monitor] needs to know about the cloud calls that are not launches.
type Calls interface {
	// Failing returns nil if the call is not failing. isKnown is false until the call has been tried.
	Failing(model.CallKind) (failing *model.FailingCall, isKnown bool)
}

func (m *Monitor) warnOfFailingCalls() {
	for _, kind := range []model.CallKind{model.TerminateCall, model.ListCall, model.LookupCall} {
		warning := model.Warning{Code: api.WarningCloudCallFailing, Subject: string(kind)}
		stored := slices.IndexFunc(m.stored.Warnings, warning.SameAs)
		wasGiven := stored >= 0

		failing, isKnown := m.Calls.Failing(kind)
		switch {
		case !isKnown && wasGiven:
			// A restart must not clear the warning and then announce it again.
			m.warn(m.stored.Warnings[stored])
		case failing == nil:
		case wasGiven || failing.Latest.Sub(failing.Since) >= m.stallAfter:
			// Time since the last failure does not count, because the next try may succeed.
			m.warn(explain.CallFailing(failing, m.Advisor))
		}
	}
}
