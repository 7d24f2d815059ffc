package sim_test

// These tests cover what berth measures: cost, and how long things wait.

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// usage returns the rows of a usage report as text, and its total cost.
func (c *cluster) usage(query store.UsageQuery) (rows []string, totalCost float64) {
	c.t.Helper()
	if query.Until.IsZero() {
		query.Until = c.Now()
	}
	lines, total, err := c.store.Usage(c.t.Context(), query, c.Now())
	must(c.t, err)
	for _, line := range lines {
		what := string(line.Kind)
		if line.Name != "" {
			what += " " + line.Name
		}
		rows = append(rows, fmt.Sprintf("%s: %.0f cents, %.1f CPU-hours", what, 100*line.Cost, line.CPUSeconds/3600))
	}
	return rows, total.Cost
}

// billed returns what the cloud would charge for all the machines, once they are gone.
func (c *cluster) billed() float64 {
	total := 0.0
	for _, m := range c.Cloud.Machines() {
		total += m.Request.Offering.Cost(m.Ends.Sub(m.Launched))
	}
	return total
}

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if math.Abs(got-want) > tolerance {
		t.Errorf("%s: got %g, want %g", what, got, want)
	}
}

func TestUsageAddsUpToTheNodesCostAndOutlivesPurging(t *testing.T) {
	const settings = "instance_types: [{name: c4, arch: amd64, cpus: 4, memory: 16GiB, price: 1}]\npool: {idle_timeout: 29m}"
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		// Each container takes half of a node that costs 100 cents an hour.
		c := newClusterOn(t, newDatabase(t), settings)
		c.submit(work(1, 2, 2*time.Hour, memoryGiB(8), ownedBy("ann"), label("project", "x")))
		c.submit(work(1, 2, 30*time.Minute, memoryGiB(8), ownedBy("bob"), label("project", "y")))
		c.await(2, container.Running, 2*bootTime)
		c.RunFor(time.Hour)
		rows, _ := c.usage(store.UsageQuery{})
		equalSlices(t, "while ann's container runs", rows,
			"work ann: 50 cents, 2.0 CPU-hours",
			"work bob: 25 cents, 1.0 CPU-hours",
			"lost: 0 cents, 0.0 CPU-hours",
			"booting: 2 cents, 0.1 CPU-hours",
			"idle: 25 cents, 1.0 CPU-hours")

		// Ann's first hour is lost with the node, and her container starts again.
		c.Kill(c.Runs[0].Machine)
		c.awaitEmpty(4 * time.Hour)
		checkFinalUsage := func(when string) {
			rows, total := c.usage(store.UsageQuery{Label: "project"})
			equalSlices(t, when, rows,
				"work x: 100 cents, 4.0 CPU-hours",
				"work y: 25 cents, 1.0 CPU-hours",
				"lost: 50 cents, 2.0 CPU-hours",
				"booting: 3 cents, 0.1 CPU-hours",
				"idle: 174 cents, 7.0 CPU-hours")
			near(t, when+", the total against the cloud's bill", total, c.billed(), 0.005)

			split := sim.Epoch().Add(2 * time.Hour)
			_, firstPart := c.usage(store.UsageQuery{Until: split})
			_, secondPart := c.usage(store.UsageQuery{Since: split})
			near(t, when+", the first two hours", firstPart, 2, 0.005)
			near(t, when+", the sum of the two parts", firstPart+secondPart, total, 1e-6)

			rows, _ = c.usage(store.UsageQuery{Owner: "bob"})
			equalSlices(t, when+", for bob", rows, "work bob: 25 cents, 1.0 CPU-hours", "lost: 0 cents, 0.0 CPU-hours")
		}
		checkFinalUsage("at the end")

		c.RunFor(time.Minute)
		must(t, c.purger(time.Second).Sweep(t.Context(), c.Now()))
		must(t, c.store.Prune(t.Context(), c.Now()))
		equal(t, "complete containers after the purge", c.count(container.Complete), 0)
		checkFinalUsage("after the purge")
	})
}

func TestTheOldestWaitLeavesOutPendingAndOutlivesARestart(t *testing.T) {
	c := newCluster(t, oneType+"pool: {max_nodes: 0}")
	expectOldestWaitFrom := func(sinceEpoch time.Duration) {
		t.Helper()
		for range 2 {
			began := c.Inspect().OldestWait.Sub(sim.Epoch()).Round(time.Second)
			equal(t, "when the oldest wait began", began, sinceEpoch)
			c.restart()
		}
	}
	c.submit(work(1, 1, time.Minute, held))
	c.RunFor(time.Minute)
	equal(t, "nothing waits while c-1 is held", c.Inspect().OldestWait.IsZero(), true)

	// c-2 is queued at minute 1, and c-1 at minute 2.
	c.submit(work(1, 1, time.Minute))
	c.RunFor(time.Minute)
	c.change(model.Release)
	expectOldestWaitFrom(time.Minute)
	c.change(model.Cancel, 2)
	expectOldestWaitFrom(2 * time.Minute)
}

func TestATokenWaitIsAttributedToTheBucketThatWasEmpty(t *testing.T) {
	waited := map[string]time.Duration{}
	sumTokenWaits := func(out *model.Output) {
		for _, wait := range out.Measurements.TokenWaits {
			waited[wait.Bucket] += wait.Length
		}
	}
	c := newCluster(t, oneType+"cloud: {rate_limits: {launch_instances: {rate: 0.1, burst: 1}}}", observingSteps(sumTokenWaits))
	c.submit(work(3, 4, time.Hour))
	c.await(3, container.Running, 2*bootTime)
	equal(t, "the wait for instance tokens", waited["launch_instances"].Round(time.Second), 20*time.Second)
	equal(t, "the wait for call tokens", waited["launch"], 0)
}
