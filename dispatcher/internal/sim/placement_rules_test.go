package sim_test

// These tests cover which offerings work may fall back on when the best ones cannot be had.

import (
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/lib/container"
)

func isSpot(o cloud.Offering) bool     { return o.Spot }
func isOnDemand(o cloud.Offering) bool { return !o.Spot }
func hasGPUs(o cloud.Offering) bool    { return o.Size.GPUs > 0 }

// sellingOut refuses the launches of the offerings that match, until the test sets *over.
func sellingOut(matches func(cloud.Offering) bool, over *bool) option {
	err := &cloud.Error{Class: cloud.NoCapacity, Scope: cloud.ScopeTypeInZoneAndMarket, Code: "InsufficientCapacity"}
	return refusingLaunches(err, func(o cloud.Offering) bool { return !*over && matches(o) })
}

func TestWorkFallsBackQuicklyWhenSpotIsSoldOutInHundredsOfTypes(t *testing.T) {
	forEachStrategy(t, func(t *testing.T, strategy string) {
		var over bool
		c := newProductionCluster(t, "strategy: "+strategy, withoutStore, withManyTypes(), sellingOut(isSpot, &over))
		requests := trickleWork(1)[:10]
		for i := range requests {
			onSpot(&requests[i])
		}
		waited := c.play(arriving(requests, evenlyOver(10*time.Minute))...)
		atMost(t, "the longest wait", waited.longest(), 75*time.Second)

		over = true
		c.RunFor(time.Minute)
		onDemand := c.machinesWhere(isOnDemand)
		c.play(arrival{request: work(1, 32, time.Minute, onSpot)})
		equal(t, "spot machines", c.machinesWhere(isSpot), 1)
		equal(t, "on-demand machines", c.machinesWhere(isOnDemand), onDemand)
	})
}

func TestSpotOnlyWorkWaitsForSpotBesideAnIdleOnDemandNode(t *testing.T) {
	forEachStrategy(t, func(t *testing.T, strategy string) {
		var over bool
		c := newProductionCluster(t, "idle_timeout: 1h, strategy: "+strategy, sellingOut(isSpot, &over))
		c.warmUp(1)
		c.submit(work(1, 4, time.Hour, spotOnly, onTypes("c.*")))
		c.RunFor(3 * time.Minute)
		equal(t, "runs", len(c.Runs), 1)
		equal(t, "machines", c.machineCount(), 1)

		over = true
		c.await(1, container.Running, time.Minute+bootTime+time.Second)
		equal(t, "it runs on", c.Runs[1].Machine, "fake-000002")
		equal(t, "spot machines", c.machinesWhere(isSpot), 1)
	})
}

// Work that merely allows spot moves to on-demand nodes after two interruptions.
func TestSpotOnlyWorkStaysOnSpotAfterInterruptionsAndARestart(t *testing.T) {
	c := newProductionCluster(t, "")
	c.submit(work(1, 4, time.Hour, spotOnly))
	for attempt := range 4 {
		c.RunFor(3 * bootTime)
		equal(t, "runs", len(c.Runs), attempt+1)
		c.Reclaim(c.Runs[attempt].Machine, 10*time.Second)
		if attempt == 2 {
			c.restart()
		}
	}
	c.awaitEmpty(2 * time.Hour)
	equal(t, "state", c.container(1).State, container.Complete)
	equal(t, "interruptions", c.container(1).Interruptions, 4)
	equal(t, "on-demand machines", c.machinesWhere(isOnDemand), 0)
}

func TestCPUWorkGetsNoGPUNodeWhenTheOtherTypesFail(t *testing.T) {
	forEachStrategy(t, func(t *testing.T, strategy string) {
		var over bool
		hasNoGPUs := func(o cloud.Offering) bool { return !hasGPUs(o) }
		c := newProductionCluster(t, "strategy: "+strategy, withoutStore, sellingOut(hasNoGPUs, &over))
		c.submit(work(20, 4, time.Hour))
		c.RunFor(3 * time.Minute)
		equal(t, "machines", c.machineCount(), 0)

		over = true
		c.await(20, container.Running, 5*time.Minute)
		equal(t, "machines with GPUs", c.machinesWhere(hasGPUs), 0)
	})
}

func TestCPUWorkGetsAGPUNodeIfNoOtherTypeCanHoldIt(t *testing.T) {
	var offerings []cloud.Offering
	for _, o := range coretest.Catalog().Offerings {
		if hasGPUs(o) || o.Size.CPUs <= 8*container.CPU {
			offerings = append(offerings, o)
		}
	}
	forEachStrategy(t, func(t *testing.T, strategy string) {
		c := newProductionCluster(t, "strategy: "+strategy, withoutStore, withOfferings(offerings...))
		c.submit(work(1, 12, time.Hour))
		c.await(1, container.Running, bootTime+time.Second)
		equal(t, "the type", c.Cloud.Machines()[0].Request.Offering.Type, "gpu.16")
	})
}
