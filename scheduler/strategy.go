package scheduler

import (
	"time"

	"github.com/berth-dispatch/berth/config"
)

// A strategy is the meaning of a value of pool.strategy.
type strategy struct {
	// waitsForSlots is whether work may wait for room that is about to be freed.
	waitsForSlots bool

	// Short work may wait somewhat longer than a boot, so that it runs after other
	// work instead of on a node of its own. slowdown limits that extra wait to a
	// fraction of the time that booting and running would take. maxExtraWait limits it further.
	slowdown     float64
	maxExtraWait boots

	// strandingCost is the expected waste of a large node. A node is paid for until
	// its last container ends, and the room of those that ended earlier is unused
	// until then. Each doubling of its containers adds this fraction to its price
	// when types are compared.
	strandingCost float64

	// idleForDependants is how long an idle node is kept for pending work whose parents are about to end.
	idleForDependants boots
	// idleForFollowers is the same, for work that an engine is only likely to submit.
	idleForFollowers boots
}

// boots is a time as a multiple of the boot time. That is the natural unit,
// because a boot is what a new node wastes, in both money and waiting.
type boots float64

func (p *planner) duration(b boots) time.Duration {
	return time.Duration(float64(b) * float64(p.Forecast.BootTime))
}

func strategyNamed(name string) strategy {
	switch name {
	case config.StrategyFast:
		return strategy{}
	case config.StrategyCheap:
		return strategy{
			waitsForSlots:     true,
			slowdown:          1,
			maxExtraWait:      1.25,
			strandingCost:     0.08,
			idleForDependants: 1.5,
		}
	default:
		return strategy{
			waitsForSlots:     true,
			slowdown:          0.23,
			maxExtraWait:      0.3,
			strandingCost:     0.08,
			idleForDependants: 3,
			idleForFollowers:  1.5,
		}
	}
}
