package explain_test

import (
	"strings"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

func TestSummaryEstimatesTheFinishOnlyWithABasis(t *testing.T) {
	const minute = time.Minute
	now := time.Unix(1e9, 0)
	complete := model.Tally{State: container.Complete, Count: 5, MeanRuntime: 10 * minute}
	failed := model.Tally{State: container.Failed, Count: 50, MeanRuntime: time.Second}
	running := func(count int, elapsed time.Duration) model.Tally {
		return model.Tally{State: container.Running, Count: count, MeanRuntime: elapsed, LastStarted: now.Add(-elapsed)}
	}
	waiting := func(count int, reason container.ReasonCode) model.Tally {
		return model.Tally{State: container.Queued, Count: count, Reason: reason}
	}
	otherKind := waiting(1, container.Dependency)
	otherKind.Kind = 2
	otherKindLate := running(1, 40*minute)
	otherKindLate.Kind = 2

	type all = []model.Tally
	for name, test := range map[string]struct {
		tallies all
		learned time.Duration
		want    time.Duration
		whyNot  string
		isGuess bool
	}{
		"the last ones run":  {tallies: all{complete, failed, running(4, 4*minute)}, want: 6 * minute},
		"a queue":            {tallies: all{complete, running(4, 4*minute), waiting(8, container.MaxNodes)}, want: 26 * minute},
		"one more":           {tallies: all{complete, running(4, 4*minute), waiting(1, container.MaxNodes)}, want: 16 * minute},
		"nodes are booting":  {tallies: all{complete, running(1, 0), waiting(99, container.NodeBooting)}, want: 10 * minute},
		"an earlier run":     {tallies: all{running(1, minute)}, learned: 3 * minute, want: 2 * minute},
		"this run is slower": {tallies: all{complete, running(1, minute)}, learned: 3 * minute, want: 9 * minute},
		"a little late":      {tallies: all{complete, running(1, 12*minute)}, want: minute},
		"far too late":       {tallies: all{complete, running(1, 40*minute)}, whyNot: "far longer"},
		"only failures":      {tallies: all{failed, running(1, 0)}, whyNot: "has completed yet"},
		"a new kind":         {tallies: all{complete, running(1, 0), otherKind}, want: 20 * minute, isGuess: true},
		"a new kind is late": {tallies: all{complete, otherKindLate}, whyNot: "has completed yet"},
		"one is held":        {tallies: all{complete, running(1, 0), waiting(1, container.Held)}, whyNot: "held"},
		"nothing runs":       {tallies: all{complete, waiting(1, container.CloudQuota)}, whyNot: "on a node"},
		"all have ended":     {tallies: all{complete, failed}},
	} {
		tallies := model.Tallies{At: now, All: test.tallies}
		if test.learned > 0 {
			tallies.Runtimes = map[model.KindID][]time.Duration{0: {test.learned}}
		}
		summary := explain.Summary(&tallies)

		var got time.Duration
		if !summary.ETA.IsZero() {
			got = summary.ETA.Sub(now).Round(minute)
		}
		isExplained := strings.Contains(summary.NoETA, test.whyNot) && (summary.NoETA == "") == (test.whyNot == "")
		if (summary.ETANote != "") != test.isGuess {
			t.Errorf("%s: the note on the estimate is %q", name, summary.ETANote)
		}
		if got != test.want || !isExplained {
			t.Errorf("%s: got %s and %q, want %s and %q", name, got, summary.NoETA, test.want, test.whyNot)
		}
	}
}
