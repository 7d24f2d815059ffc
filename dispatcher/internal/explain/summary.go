package explain

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// Summary says how far some containers have come, why the rest wait, and why any failed.
func Summary(tallies *model.Tallies) api.Summary {
	// Empty lists are made explicitly, so that they are encoded as [] and not as null.
	summary := api.Summary{
		Containers:    map[container.State]int{},
		Waiting:       []api.Waiting{},
		Failures:      []api.Failure{},
		Cancellations: []api.Failure{},
	}
	var lastEnded time.Time
	allEnded := true
	for i := range tallies.All {
		tally := &tallies.All[i]
		summary.Cost += tally.Cost
		if tally.Replaced {
			summary.Retried += tally.Count
			continue
		}
		summary.Containers[tally.State] += tally.Count
		summary.CostPerHour += tally.CostPerHour
		allEnded = allEnded && tally.State.Ended()
		if tally.LastEnded.After(lastEnded) {
			lastEnded = tally.LastEnded
		}

		message := tallies.Messages[tally.First]
		switch tally.State {
		case container.Pending, container.Queued, container.Locked:
			summary.Waiting = addWaiting(summary.Waiting, tally, message)
		case container.Failed:
			summary.Failures = addFailure(summary.Failures, tally, message)
		case container.Cancelled:
			summary.Cancellations = addFailure(summary.Cancellations, tally, message)
		case container.Running, container.Complete:
		}
	}

	summary.Cost = model.RoundAmount(summary.Cost)
	summary.CostPerHour = model.RoundAmount(summary.CostPerHour)
	slices.SortStableFunc(summary.Waiting, func(a, b api.Waiting) int { return cmp.Compare(b.Count, a.Count) })
	mostCommonFirst := func(a, b api.Failure) int { return cmp.Compare(b.Count, a.Count) }
	slices.SortStableFunc(summary.Failures, mostCommonFirst)
	slices.SortStableFunc(summary.Cancellations, mostCommonFirst)

	if allEnded {
		summary.EndedAt = lastEnded
	} else {
		estimate := estimateFinish(tallies)
		summary.ETA = estimate.eta
		summary.ETANote = estimate.assumption
		summary.NoETA = estimate.whyNot
	}
	return summary
}

func addWaiting(all []api.Waiting, tally *model.Tally, message string) []api.Waiting {
	i := slices.IndexFunc(all, func(w api.Waiting) bool { return w.Reason == tally.Reason })
	if i < 0 {
		return append(all, api.Waiting{Reason: tally.Reason, Count: tally.Count, Example: tally.First, Message: message})
	}
	all[i].Count += tally.Count
	return all
}

func addFailure(all []api.Failure, tally *model.Tally, message string) []api.Failure {
	i := slices.IndexFunc(all, func(f api.Failure) bool {
		return f.Outcome == tally.Outcome && isSameExitCode(f.ExitCode, tally.ExitCode)
	})
	if i < 0 {
		return append(all, api.Failure{
			Outcome:  tally.Outcome,
			ExitCode: tally.ExitCode,
			Count:    tally.Count,
			Example:  tally.First,
			Message:  message,
		})
	}
	all[i].Count += tally.Count
	return all
}

func isSameExitCode(a, b *int) bool {
	if a == nil || b == nil {
		return a == b
	}
	return *a == *b
}
