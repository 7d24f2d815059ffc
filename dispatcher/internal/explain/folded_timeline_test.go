package explain_test

import (
	"fmt"
	"testing"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// retries returns the reasons of a launch that is tried each minute, and refused after a second.
func retries(from, count int) []model.PastReason {
	var reasons []model.PastReason
	for i := range count {
		began := from + 60*i
		reasons = append(reasons,
			model.PastReason{At: at(began), Reason: reason(container.Launching, "in flight")},
			model.PastReason{At: at(began + 1), Reason: reason(container.CloudCapacity, fmt.Sprint("refusal ", i+1))},
		)
	}
	return reasons
}

func describeFolded(why api.Why) []string {
	var lines []string
	for _, m := range why.FoldedTimeline {
		lines = append(lines, fmt.Sprintf("%s: %d × %s, %.0fs", m.At.Sub(at(0)), m.Times, m.Message, m.Seconds))
	}
	return lines
}

func TestAnHourOfRetriesFoldsIntoAFewEntries(t *testing.T) {
	history := &model.ContainerHistory{Statuses: []model.PastStatus{submitted(retries(0, 60)...)}}
	why := explain.Container(history, &api.Container{}, at(3600))

	coretest.Equal(t, "entries of the full timeline", len(why.Timeline), 121)
	coretest.Equal(t, "folded", describeFolded(why), []string{
		"0s: 1 × submitted, 0s",
		"0s: 60 × in flight, 60s",
		"1s: 59 × refusal 59, 3481s",
		"59m1s: 1 × refusal 60, 59s",
	})
	coretest.Equal(t, "the last launch", why.FoldedTimeline[1].LastAt, at(3540))
}

func TestAShortTimelineIsNotFolded(t *testing.T) {
	history := &model.ContainerHistory{Statuses: []model.PastStatus{submitted(retries(0, 7)...)}}
	why := explain.Container(history, &api.Container{}, at(3600))
	coretest.Equal(t, "entries", len(why.FoldedTimeline), len(why.Timeline))
}

// lostAttempts returns a history in which each attempt follows ten retries, and is lost after a minute.
func lostAttempts(count int) *model.ContainerHistory {
	history := &model.ContainerHistory{}
	for i := range count {
		began := 660 * i
		history.Statuses = append(history.Statuses,
			model.PastStatus{At: at(began), State: container.Queued, Note: "queued", QueueReasons: retries(began, 10)},
			model.PastStatus{At: at(began + 600), State: container.Running, Attempts: i + 1, Node: 1},
		)
	}
	return history
}

func TestWaitsAreNotFoldedAcrossAnAttempt(t *testing.T) {
	why := explain.Container(lostAttempts(2), &api.Container{}, at(1320))
	coretest.Equal(t, "folded", describeFolded(why), []string{
		"0s: 1 × queued, 0s",
		"0s: 10 × in flight, 10s",
		"1s: 10 × refusal 10, 590s",
		"10m0s: 1 × attempt 1 is running on n-1, 0s",
		"11m0s: 1 × queued, 0s",
		"11m0s: 10 × in flight, 10s",
		"11m1s: 10 × refusal 10, 590s",
		"21m0s: 1 × attempt 2 is running on n-1, 0s",
	})
}

func TestAttemptsAreFoldedTooIfTheyWouldFillTheScreen(t *testing.T) {
	why := explain.Container(lostAttempts(20), &api.Container{}, at(20*660))
	coretest.Equal(t, "folded", describeFolded(why), []string{
		"0s: 1 × queued, 0s",
		"0s: 200 × in flight, 200s",
		"1s: 200 × refusal 10, 11800s",
		"10m0s: 19 × attempt 19 is running on n-1, 0s",
		"11m0s: 19 × queued, 0s",
		"3h39m0s: 1 × attempt 20 is running on n-1, 0s",
	})
}
