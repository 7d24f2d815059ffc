package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

func TestAnInterruptionUsesNoAttemptAndAfterTwoTheWorkRunsOnDemand(t *testing.T) {
	interruptions := map[string]func(c *cluster, machine string){
		"a notice":  func(c *cluster, machine string) { c.Reclaim(machine, 2*time.Minute) },
		"no notice": func(c *cluster, machine string) { c.Kill(machine) },
		"a notice while no dispatcher runs": func(c *cluster, machine string) {
			c.Crash()
			c.Reclaim(machine, 2*time.Minute)
			c.Start()
		},
	}
	for name, interrupt := range interruptions {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, onEC2, withOfferings(onDemandC4("a", 0.2), spotC4("a", 0.1)))
			c.submit(work(1, 4, time.Hour, onSpot))
			for attempt := 1; attempt <= 2; attempt++ {
				// This is shorter than a notice, so berth must not wait for the old machine to vanish.
				c.RunFor(bootTime + 5*time.Second)
				equal(t, "attempts", c.container(1).Attempts, attempt)
				interrupt(c, fmt.Sprintf("fake-%06d", attempt))
			}
			c.awaitEmpty(2 * time.Hour)

			got := c.container(1)
			equal(t, "state", got.State, container.Complete)
			equal(t, "attempts", got.Attempts, 3)
			equal(t, "interruptions", got.Interruptions, 2)
			var spot []bool
			for _, m := range c.Cloud.Machines() {
				spot = append(spot, m.Request.Offering.Spot)
			}
			equalSlices(t, "which machines were spot", spot, true, true, false)
		})
	}
}

func TestANodeUnderNoticeCannotBeResumed(t *testing.T) {
	c := newCluster(t, onEC2, withOfferings(spotC4("a", 0.1)))
	c.submit(work(1, 4, time.Hour, onSpot))
	c.await(1, container.Running, 2*bootTime)
	must(t, c.commandNode(1, model.HoldNode))
	c.Reclaim("fake-000001", 2*time.Minute)
	c.RunFor(time.Second)
	errorIs(t, "resuming the node", c.commandNode(1, model.ResumeNode), model.ErrNodeState)
}

// That is not an interruption, so it uses the container's only attempt.
func TestAnOperatorWhoTerminatesASpotNodeCostsAnAttempt(t *testing.T) {
	c := newCluster(t, onEC2, withOfferings(spotC4("a", 0.1)))
	c.submit(work(1, 4, time.Hour, onSpot))
	c.await(1, container.Running, 2*bootTime)
	must(t, c.commandNode(1, model.TerminateNode))
	c.await(1, container.Failed, time.Minute)
}

func TestSpotFallsBackToOtherOfferingsAndThenOnDemand(t *testing.T) {
	noCapacity := &cloud.Error{Class: cloud.NoCapacity, Scope: cloud.ScopeTypeInZoneAndMarket}
	c := newCluster(t, onEC2,
		withOfferings(onDemandC4("a", 0.2), spotC4("a", 0.1), spotC4("b", 0.11)),
		refusingLaunches(noCapacity, func(o cloud.Offering) bool { return o.Spot }))
	c.submit(work(20, 4, time.Hour, onSpot))
	c.await(20, container.Running, bootTime+2*time.Second)

	var tried []string
	for _, call := range c.Cloud.Calls(cloud.OpLaunch) {
		tried = append(tried, call.Offering.String())
	}
	equalSlices(t, "launches", tried, "c4 (spot) in a", "c4 (spot) in b", "c4 in a")
}

func TestLaunchesFollowSpotPrices(t *testing.T) {
	catalog := &fakeCatalog{offerings: []cloud.Offering{spotC4("a", 0.1), spotC4("b", 0.11)}}
	c := newCluster(t, onEC2, withCatalog(catalog))
	c.RunFor(time.Second)
	catalog.offerings[0] = spotC4("a", 0.15)
	c.RunFor(6 * time.Minute) // The catalogue is refreshed in this time.
	c.submit(work(1, 4, time.Hour, onSpot))
	equal(t, "the subnet", c.Cloud.Machines()[0].Request.Offering.Subnet, "b")
}
