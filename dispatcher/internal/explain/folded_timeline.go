package explain

// This file shortens a container's timeline for people to read.
//
// Retries do not repeat in a strict cycle: a launch, its reply and a few reasons
// come round in varying order, with varying messages. So entries are folded by
// what kind of thing they are, wherever they fall between two milestones.

import (
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	// shortTimeline is how many entries are easy to read as they are.
	shortTimeline = 15
	// maxFoldedTimeline is about a screenful. Beyond it, the milestones are folded too.
	maxFoldedTimeline = 30
	// minRepeats is how often something must happen for its entries to be folded.
	minRepeats = 3
)

// A momentKind is what the entries that are folded into one have in common.
type momentKind struct {
	state  container.State
	reason container.ReasonCode
	action string
}

func kindOfMoment(m *api.Moment) momentKind {
	return momentKind{state: m.State, reason: m.Reason, action: m.Action}
}

// isMilestone reports whether an entry is neither a wait nor a launch, such as the start or the loss of an attempt.
func isMilestone(m *api.Moment) bool { return m.Reason == "" && m.Action == "" }

// foldTimeline returns the timeline with its repeats folded. The first and the
// last entry stay as they are, so that it still shows how things began and how they stand.
func foldTimeline(timeline []api.Moment) []api.FoldedMoment {
	if len(timeline) <= shortTimeline {
		return notFolded(timeline...)
	}
	last := len(timeline) - 1
	middle := timeline[1:last]

	folded := foldBetweenMilestones(middle)
	if len(folded) > maxFoldedTimeline {
		folded = foldRepeats(middle)
	}
	folded = append(notFolded(timeline[0]), folded...)
	return append(folded, notFolded(timeline[last])...)
}

func foldBetweenMilestones(moments []api.Moment) []api.FoldedMoment {
	var folded []api.FoldedMoment
	from := 0
	for i := range moments {
		if isMilestone(&moments[i]) {
			folded = append(folded, foldRepeats(moments[from:i+1])...)
			from = i + 1
		}
	}
	return append(folded, foldRepeats(moments[from:])...)
}

// foldRepeats puts all the entries of a kind that repeats in the place of the first.
func foldRepeats(moments []api.Moment) []api.FoldedMoment {
	counts := map[momentKind]int{}
	for i := range moments {
		counts[kindOfMoment(&moments[i])]++
	}

	var folded []api.FoldedMoment
	positions := map[momentKind]int{}
	for _, moment := range moments {
		kind := kindOfMoment(&moment)
		position, seen := positions[kind]
		if !seen || counts[kind] < minRepeats {
			positions[kind] = len(folded)
			folded = append(folded, notFolded(moment)...)
			continue
		}
		entry := &folded[position]
		entry.Times++
		entry.LastAt = moment.At
		entry.Message = moment.Message
		entry.Seconds += moment.Seconds
	}
	return folded
}

func notFolded(moments ...api.Moment) []api.FoldedMoment {
	entries := make([]api.FoldedMoment, len(moments))
	for i, moment := range moments {
		entries[i] = api.FoldedMoment{Moment: moment, Times: 1}
	}
	return entries
}
