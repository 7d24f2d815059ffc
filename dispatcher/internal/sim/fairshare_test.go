package sim_test

// These tests cover who goes next when there is more work than room.

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/lib/container"
)

// The "lost in the crowd" incident: one owner has filled the pool and queued
// 15,700 more containers, and then another submits one.
func TestLostInTheCrowdGetsTheNextFreeSlot(t *testing.T) {
	c := newCluster(t, "instance_types: [{name: c2, arch: amd64, cpus: 2, memory: 4GiB, price: 0.1}]\npool: {max_nodes: 900}")
	c.submit(work(1, 1, 10*time.Minute))
	c.submit(work(17_499, 1, time.Hour))
	c.await(1800, container.Running, 2*bootTime)

	id := c.submit(work(1, 1, time.Hour, ownedBy("bob"))).First
	c.expect(id, container.Queued, container.MaxNodes)
	c.await(1, container.Complete, 10*time.Minute)
	c.expect(id, container.Locked, container.Starting) // It is not running until its node says so.
	c.RunFor(time.Second)
	equal(t, "the next to start", c.Runs[1800].Container, id)

	var timeline []string
	for _, m := range c.timeline(id, time.Time{}).Timeline {
		timeline = append(timeline, fmt.Sprint(m.State, " ", m.Reason))
	}
	equalSlices(t, "its timeline", timeline, "queued ", "queued max_nodes", "locked starting", "running ")
}

// countRunsOf counts the runs that belong to a group.
func countRunsOf(group model.Span, runs []*sim.Run) int {
	ids := idsOf(group)
	n := 0
	for _, run := range runs {
		if slices.Contains(ids, run.Container) {
			n++
		}
	}
	return n
}

func TestOwnersShareEvenOneSlotByWeight(t *testing.T) {
	c := newCluster(t, oneType+"pool: {max_nodes: 1}\nowners: {bob: {weight: 3}}")
	c.submit(work(100, 4, time.Minute))
	bobs := c.submit(work(100, 4, time.Minute, ownedBy("bob")))
	c.await(80, container.Complete, 2*time.Hour)
	equal(t, "bob's share of the first 80 starts", countRunsOf(bobs, c.Runs[:80]), 60)
}

// Ann has used the pool for two hours, so bob goes first. Half a day later they are equal again.
func TestPastUseCountsThroughARestartAndDecays(t *testing.T) {
	for downtime, bobsShare := range map[time.Duration]int{0: 20, 12 * time.Hour: 10} {
		c := newCluster(t, oneType+"pool: {max_nodes: 1}")
		c.submit(work(1, 4, 2*time.Hour))
		c.await(1, container.Complete, 3*time.Hour)
		c.Crash()
		c.RunFor(downtime)
		c.Start()

		c.submit(work(50, 4, time.Minute))
		bobs := c.submit(work(50, 4, time.Minute, ownedBy("bob")))
		c.await(21, container.Complete, time.Hour)
		equal(t, fmt.Sprint("bob's share of the next 20 starts after ", downtime), countRunsOf(bobs, c.Runs[1:21]), bobsShare)
	}
}

func TestALargeContainerIsNotStarvedAtAQuota(t *testing.T) {
	c := newCluster(t, twoTypes+"pool: {max_nodes: 100}", withQuota(8))
	for i := range 4 {
		c.submit(work(1, 2, time.Duration(i+1)*20*time.Second))
	}
	c.await(4, container.Running, 2*bootTime)
	large := c.submit(work(1, 8, time.Minute))
	c.submit(work(500, 1, time.Minute))
	if !c.RunUntil(15*time.Minute, func() bool { return countRunsOf(large, c.Runs) > 0 }) {
		t.Errorf("the large container has not started: %+v", c.container(large.First))
	}
}

func TestALargeContainerGetsItsTurnAmongSmallOnes(t *testing.T) {
	for name, types := range map[string]string{"on a node that fits it": oneType, "on a new node": twoTypes} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, types+"pool: {max_nodes: 1}")
			c.submit(work(1, 1, 3*time.Minute))
			c.RunFor(2 * bootTime)
			large := c.submit(work(1, 4, time.Minute)).First
			for range 30 { // These overlap, so the node would never empty by itself.
				c.submit(work(1, 1, 50*time.Second))
				c.RunFor(20 * time.Second)
			}
			c.expect(large, container.Complete, "")
			equal(t, "the node was reserved for", c.decided(model.ActionReserve)[0].First, large)
			c.awaitEmpty(time.Hour)
		})
	}
}

func TestALargeContainerIsNotStarvedUnderAnyLimit(t *testing.T) {
	tests := map[string]struct {
		settings  string
		quota     container.CPUs
		largeCPUs int
	}{
		"max_cpus":          {settings: twoTypes + "pool: {max_cpus: 8}", largeCPUs: 8},
		"max_cost_per_hour": {settings: twoTypes + "pool: {max_cost_per_hour: 0.5}", largeCPUs: 8},
		"an owner's limit":  {settings: oneType + "owners: {ann: {max_cpus: 4}}", largeCPUs: 4},
		"a quota":           {settings: oneType, quota: 4, largeCPUs: 4},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, test.settings, withQuota(test.quota))
			for i := range 8 { // Their durations differ, so they never all end together.
				c.submit(work(1, 1, time.Duration(200+17*i)*time.Second))
			}
			c.RunFor(2 * bootTime)
			large := c.submit(work(1, test.largeCPUs, time.Minute, priority(9))).First
			c.submit(work(100, 1, 190*time.Second))
			c.RunFor(20 * time.Minute)
			c.expect(large, container.Complete, "")

			c.awaitEmpty(3 * time.Hour)
			if n := c.machineCount(); n > 10 {
				t.Errorf("%d machines were launched, want at most 10", n)
			}
		})
	}
}
