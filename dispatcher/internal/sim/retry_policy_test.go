package sim_test

import (
	"strings"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/lib/container"
)

// withMemoryNeed has the containers named "align" run out of memory unless they have the given amount.
func withMemoryNeed(need container.Bytes) option {
	return func(o *sim.Options) {
		o.MemoryNeed = func(r *container.Request) container.Bytes {
			if r.Name == "align" {
				return need
			}
			return 0
		}
	}
}

func doublingMemory(maxRetries int) requestOption {
	return func(r *container.Request) { r.Retry = &container.Retry{Max: &maxRetries, MemoryFactor: 2} }
}

func (c *cluster) expectInTimeline(id container.ID, phrases ...string) {
	c.t.Helper()
	var text strings.Builder
	for _, moment := range c.timeline(id, time.Time{}).Timeline {
		text.WriteString(moment.Message + "\n")
	}
	for _, phrase := range phrases {
		if !strings.Contains(text.String(), phrase) {
			c.t.Errorf("the timeline of %s lacks %q:\n%s", id, phrase, &text)
		}
	}
}

func TestDependantsWaitForTheRetryThatHasEnoughMemory(t *testing.T) {
	t.Parallel()
	c := newProductionCluster(t, "", withMemoryNeed(20*container.GiB))
	c.submit(
		named("align", 1, 10*time.Minute, memoryGiB(8), doublingMemory(2)),
		named("report", 1, time.Minute, after("align")))

	// The count of retries and the policy must both survive a restart.
	c.RunFor(15 * time.Minute)
	equal(t, "retries so far", c.container(1).Retries, 1)
	c.restart()
	c.expect(2, container.Pending, container.Dependency)

	c.await(2, container.Complete, time.Hour)
	aligned := c.container(1)
	equal(t, "attempts", aligned.Attempts, 3)
	equal(t, "retries", aligned.Retries, 2)
	equal(t, "memory", aligned.Resources.Memory, 32*container.GiB)
	c.expectInTimeline(1,
		"attempt 1 ran out of memory at its limit of 8GiB; it runs again with 16GiB (retry 1 of 2)",
		"attempt 2 ran out of memory at its limit of 16GiB; it runs again with 32GiB (retry 2 of 2)")
}

func TestMemoryGrowsOnlyToWhatAUsableTypeHolds(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		pool    string
		types   []string
		largest string
	}{
		"any type":           {largest: "r.64"},
		"the request's type": {types: []string{"m.*"}, largest: "m.64"},
		"max_cpus":           {pool: "max_cpus: 20", largest: "r.16"},
		"max_cost_per_hour":  {pool: "max_cost_per_hour: 2", largest: "r.32"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newProductionCluster(t, test.pool, withMemoryNeed(1000*container.GiB))
			c.submit(named("align", 1, time.Minute, memoryGiB(50), doublingMemory(10), onTypes(test.types...)))
			c.await(1, container.Failed, 2*time.Hour)

			failed := c.container(1)
			nominal := coretest.OnDemand(test.largest, "a").Size.Memory
			usable := nominal - container.Bytes(float64(nominal)*c.config.Pool.MemoryOverhead)
			equal(t, "memory of the last attempt", failed.Resources.Memory, usable)
			equal(t, "outcome", failed.Outcome, container.Outcome{
				Code:    container.OutcomeOutOfMemory,
				Message: "it ran out of memory; it is not retried, because no instance type that it may use has more memory",
			})
		})
	}
}

func TestARetryStillRunsIfTheLargestTypeIsSmallerThanPredicted(t *testing.T) {
	t.Parallel()
	nominal := model.NominalSize(coretest.OnDemand("r.64", "a"))
	reported := nominal
	reported.Memory = 450 * container.GiB
	c := newProductionCluster(t, "", withMemoryNeed(400*container.GiB), func(o *sim.Options) {
		o.Sizes = []model.ReportedSize{{Type: "r.64", Nominal: nominal, Real: reported}}
	})
	c.submit(named("align", 1, time.Minute, memoryGiB(200), func(r *container.Request) {
		r.Retry = &container.Retry{MemoryFactor: 3}
	}))

	c.await(1, container.Complete, 10*time.Minute)
	equal(t, "memory", c.container(1).Resources.Memory, reported.Memory)
	equal(t, "launches", c.launchCalls(), 2)
}
