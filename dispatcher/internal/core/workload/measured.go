package workload

import (
	"math"

	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// recordUse stores what an attempt used, if its node measured that. The container must still be on the node.
func (a *Attempts) recordUse(c *liveContainer, result *wire.Result) {
	if result.Measured == nil {
		return
	}
	step := a.table.Step
	node := c.placement.node
	reserved := c.class.Needs.Resources

	ended := a.clampNodeTime(c, result.Ended)
	if ended.IsZero() {
		ended = step.Now
	}
	held := max(0, ended.Sub(c.placement.placed))
	costOf := func(resources container.Resources) float64 {
		return node.Offering.Share(resources, node.Size) * held.Hours()
	}

	measured := model.MeasuredAttempt{
		Attempt: c.attempt(),
		Group:   c.group.Group,
		Owner:   c.class.Owner,
		Kind:    c.group.Kind,
		Ending:  measuredEndingOf(result),
		Ended:   ended,
		Held:    held,
		// Both times are from the node's clock, so their difference is right even if that clock is not.
		Ran:        max(0, result.Ended.Sub(result.Started)),
		Reserved:   reserved,
		Used:       plausible(*result.Measured),
		Cost:       costOf(reserved),
		CPUsCost:   costOf(container.Resources{CPUs: reserved.CPUs}),
		MemoryCost: costOf(container.Resources{Memory: reserved.Memory}),
	}
	step.Out.Changes.Measured = append(step.Out.Changes.Measured, measured)
	if measured.Ending == model.EndedInSuccess && !c.cancelling {
		a.table.Watcher.MemoryNeeded(c.group.Kind, measured.Used.PeakMemory())
	}
}

// withMemoryOfKind returns a result whose message says what the container's kind has needed, if it ran out of memory.
func (a *Attempts) withMemoryOfKind(c *liveContainer, result *wire.Result) *wire.Result {
	if measuredEndingOf(result) != model.EndedOutOfMemory {
		return result
	}
	// The original must not change, because the loop handles it again if the commit fails.
	explained := *result
	explained.Message = explain.WithMemoryOfKind(result.Message, a.table.Watcher.PeakMemories(c.group.Kind))
	return &explained
}

func measuredEndingOf(result *wire.Result) model.MeasuredEnding {
	switch {
	case result.Ending == wire.OutOfMemory || result.HadMemoryKill:
		return model.EndedOutOfMemory
	case result.Ending == wire.Exited && result.ExitCode != nil && *result.ExitCode == 0:
		return model.EndedInSuccess
	default:
		return model.EndedOtherwise
	}
}

// plausible bounds a node's figures, which a container can forge, so that no report can overflow on them.
func plausible(used container.Measured) container.Measured {
	const (
		maxCPUSeconds         = 1e10
		maxMemoryBytes        = 1 << 50
		microsecondsPerSecond = 1e6
	)
	cpuSeconds := min(max(used.CPUSeconds, 0), maxCPUSeconds)
	return container.Measured{
		CPUSeconds:      math.Round(cpuSeconds*microsecondsPerSecond) / microsecondsPerSecond,
		PeakMemoryBytes: min(max(used.PeakMemoryBytes, 0), maxMemoryBytes),
	}
}
