package sim_test

import (
	"context"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/loop/purge"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// usage words each line as its cost in hundredths, and its CPU-hours.
func (c *cluster) usage(q store.UsageQuery) (words string, total float64) {
	if q.Until.IsZero() {
		q.Until = c.Now()
	}
	lines, sum, err := c.store.Usage(c.t.Context(), q, c.Now())
	must(c.t, err)
	for _, line := range lines {
		words += fmt.Sprintf("%s%s %.0f %.1f; ", line.Kind, line.Name, 100*line.Cost, line.CPUSeconds/3600)
	}
	return words, sum.Cost
}

func TestUsageAddsUpToTheNodesCostAndOutlivesPurging(t *testing.T) {
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		c := newClusterOn(t, newDatabase(t), "instance_types: [{name: c4, arch: amd64, cpus: 4, memory: 16GiB, price: 1}]\npool: {idle_timeout: 29m}")
		half := func(owner, project string, length time.Duration) {
			r := work(1, 2, length)
			r.Owner, r.Labels, r.Resources.Memory = owner, map[string]string{"project": project}, 8*container.GiB
			c.submit(r)
		}
		half("ann", "x", 2*time.Hour)
		half("bob", "y", 30*time.Minute)
		c.await(2, container.Running, 2*bootTime)
		c.RunFor(time.Hour)
		words, _ := c.usage(store.UsageQuery{})
		equal(t, "under way", words, "workann 50 2.0; workbob 25 1.0; lost 0 0.0; booting 2 0.1; idle 25 1.0; ")

		c.Kill(c.Runs[0].Machine)
		c.awaitEmpty(4 * time.Hour)
		billed := 0.0
		for _, m := range c.Cloud.Machines() {
			billed += m.Request.Offering.Cost(m.Ends.Sub(m.Launched))
		}
		check := func(when string) {
			words, total := c.usage(store.UsageQuery{Label: "project"})
			equal(t, when, words, "workx 100 4.0; worky 25 1.0; lost 50 2.0; booting 3 0.1; idle 174 7.0; ")
			middle := sim.Epoch().Add(2 * time.Hour)
			_, before := c.usage(store.UsageQuery{Until: middle})
			_, after := c.usage(store.UsageQuery{Since: middle})
			if math.Abs(total-billed) > 0.005 || math.Abs(before+after-total) > 1e-6 || math.Abs(before-2) > 0.005 {
				t.Errorf("%s: the total is %g, or %g and %g; the cloud billed %g", when, total, before, after, billed)
			}
			words, _ = c.usage(store.UsageQuery{Owner: "bob"})
			equal(t, when+", bob's", words, "workbob 25 1.0; lost 0 0.0; ")
		}
		check("at the end")
		purger := purge.Purger{Store: c.store, Retention: time.Second, Ask: func(_ context.Context, e model.Event) (model.Answer, error) { return c.Do(e), nil }}
		c.RunFor(time.Minute)
		must(t, purger.Sweep(t.Context(), c.Now()))
		must(t, c.store.Prune(t.Context(), c.Now()))
		equal(t, "stored", c.in(container.Complete), 0)
		check("once purged")
	})
}

func TestTheOldestWaitLeavesOutPendingAndOutlivesARestart(t *testing.T) {
	c := newCluster(t, oneType+"pool: {max_nodes: 0}")
	held := work(1, 1, time.Minute)
	held.Hold = true
	c.submit(held)
	oldest := func(want time.Duration) {
		t.Helper()
		for range 2 {
			equal(t, "the oldest wait", c.Inspect().OldestWait.Sub(sim.Epoch()).Round(time.Second), want)
			c.Crash()
			c.Start()
		}
	}
	c.RunFor(time.Minute)
	equal(t, "nobody waits", c.Inspect().OldestWait.IsZero(), true)
	c.submit(work(1, 1, time.Minute))
	c.RunFor(time.Minute)
	c.Do(model.Change{Verb: model.Release})
	oldest(time.Minute)
	c.Do(model.Change{Verb: model.Cancel, Match: model.Selector{IDs: []container.ID{2}}})
	oldest(2 * time.Minute)
}

func TestAWaitIsPutDownToTheBucketThatWasEmpty(t *testing.T) {
	waited := map[string]time.Duration{}
	c := newCluster(t, oneType+"cloud: {rate_limits: {launch_instances: {rate: 0.1, burst: 1}}}", func(o *sim.Options) {
		o.AfterStep = func(out *model.Output) error {
			for _, wait := range out.Measurements.TokenWaits {
				waited[wait.Bucket] += wait.Length
			}
			return nil
		}
	})
	c.submit(work(3, 4, time.Hour))
	c.await(3, container.Running, 2*bootTime)
	equal(t, "for instances", waited["launch_instances"].Round(time.Second), 20*time.Second)
	equal(t, "for calls", waited["launch"], 0)
}
