package core

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	. "github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

const (
	// catalogLife is how long prices are relied on before they are asked for again.
	catalogLife = 5 * time.Minute
	// After a failure, look-ups wait from the first of these to the second.
	soonestLookUp = time.Second
	latestLookUp  = 30 * time.Second
)

// survey is the state of the look-ups that keep the catalog current.
type survey struct {
	wanted   bool // the driver has things to look up
	inFlight bool
	due      time.Time
	pause    time.Duration // the last one after a failure
	failure  *cloud.Error  // the last of the present round
	told     map[string]bool
}

// lookUpDue returns when the next look-up is to be made; zero for never, or while one is in flight.
func (c *Core) lookUpDue() time.Time {
	if !c.survey.wanted || c.survey.inFlight {
		return time.Time{}
	}
	return c.survey.due
}

func (c *Core) lookUp() {
	if c.due(c.lookUpDue(), cloud.OpList) {
		c.pay(cloud.OpList, 0)
		c.calls.launchRun, c.calls.listNext = 0, false
		c.survey.inFlight, c.output.Effects.LookUp = true, true
	}
}

func (c *Core) applyLookedUp(e LookedUp) Answer {
	s, err := &c.survey, c.answered(cloud.OpList, 0, e.Err)
	if err != nil && !s.told[e.Err.Error()] && len(s.told) < mostTold {
		s.told[e.Err.Error()] = true
		c.decide(Decision{Action: "lookup_failed", Reason: string(container.CloudError), Message: e.Err.Error() + "; it will be tried again"})
	}
	s.inFlight, s.failure, s.due = false, cmp.Or(err, s.failure), c.now
	ended, passing := e.Catalog != nil, err != nil && (err.Class == cloud.Throttled || err.Class == cloud.OutcomeUnknown)
	switch {
	case passing, ended && s.failure != nil:
		s.pause = min(max(2*s.pause, soonestLookUp), latestLookUp)
		s.due = c.now.Add(s.pause)
	case ended:
		s.pause, s.due = 0, c.now.Add(catalogLife)
		clear(s.told)
	}
	if ended {
		c.catalog, s.failure = *e.Catalog, nil
	}
	return Answer{}
}

// mostTold bounds the different failures that are recorded before a round succeeds.
const mostTold = 100

// awaitingCatalog is the reason of work that needs a launch before the first round has ended.
func (c *Core) awaitingCatalog() container.Reason {
	switch err := c.survey.failure; {
	case err != nil && err.Class == cloud.Throttled:
		return refusal(cloud.Offering{}, err)
	case err != nil && err.Class == cloud.OutcomeUnknown:
		return container.Reason{Code: container.CloudError, Message: fmt.Sprintf("the cloud does not answer the look-ups that come before any launch (%v)", err)}
	default:
		return container.Reason{Code: container.Launching, Message: "berth is looking up the cloud's types, images and prices, which comes before any launch"}
	}
}

// unlisted says why the catalog may lack a type that would hold some work, if it may.
func (c *Core) unlisted() container.Reason {
	switch gaps := c.catalog.Gaps; {
	case len(gaps) == 0:
		return container.Reason{}
	case c.catalog.Provisional:
		return c.awaitingCatalog()
	default:
		return container.Reason{Code: container.CloudError, Message: gaps[0].Problem}
	}
}

// nominal returns the size that the model of a type is kept for. A volume is no part of a type.
func nominal(o cloud.Offering) container.Resources {
	if o.Volume.Size > 0 {
		o.Size.Disk = 0
	}
	return o.Size
}

// learnSize corrects the model of a type by what a node of it reports.
func (c *Core) learnSize(n *worker.Node) {
	size := ReportedSize{Type: n.Offering.Type, Nominal: nominal(n.Offering), Real: n.Size}
	if size.Nominal != n.Offering.Size {
		size.Real.Disk = 0
	}
	if c.sizes[size.Type] != size {
		c.sizes[size.Type] = size
		c.output.Changes.ReportedSizes = append(c.output.Changes.ReportedSizes, size)
	}
}

// usable returns the size that a new node of o is expected to have.
func (c *Core) usable(o cloud.Offering) container.Resources {
	size := o.Size
	size.Memory -= container.Bytes(float64(size.Memory) * c.config.Pool.MemoryOverhead)
	if learned, ok := c.sizes[o.Type]; ok && learned.Nominal == nominal(o) {
		size = learned.Real
	}
	if o.Volume.Size > 0 {
		size.Disk = o.Size.Disk
	}
	return size
}

// largest is usable, with the largest volume that can be bought.
func (c *Core) largest(o cloud.Offering) container.Resources {
	return c.usable(o.WithDisk(o.MostDisk(math.Inf(1))))
}
