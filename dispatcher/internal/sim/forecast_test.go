package sim_test

// These tests cover what berth does with the runtimes that it learns: when work
// waits for a slot instead of a new node, and how long an idle node is kept.

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// align returns containers of one kind, each of which fills a node of the smallest type.
func align(count int, duration time.Duration) container.Request {
	return work(count, 2, duration, ofKind("align"), onTypes("c.2"))
}

// occupyOneNode teaches berth that "align" takes 20 s, and leaves container 2 just started on the only node.
func (c *cluster) occupyOneNode() {
	c.t.Helper()
	c.submit(align(1, 20*time.Second))
	c.await(1, container.Complete, 2*bootTime)
	c.play(arrival{request: align(1, 20*time.Second)})
}

func (c *cluster) slotWaits() []model.Decision {
	isOther := func(d model.Decision) bool { return d.Reason != string(container.SlotSoon) }
	return slices.DeleteFunc(c.decided(model.ActionWait), isOther)
}

func TestWaitingForASlotIsRecordedWithItsEstimate(t *testing.T) {
	for _, strategy := range []string{config.StrategyBalanced, config.StrategyCheap} {
		t.Run(strategy, func(t *testing.T) {
			c := newProductionCluster(t, "strategy: "+strategy)
			c.occupyOneNode()
			c.submit(align(1, 20*time.Second))

			// Container 2 began at 81 s, so it ends at 101 s. The estimate is rounded up.
			c.expect(3, container.Locked, container.SlotSoon, "by 2030-01-01T00:01:50Z", "about 1m0s to boot")
			recorded := c.slotWaits()
			if len(recorded) != 1 {
				t.Fatalf("want one decision to wait for a slot; got %+v", recorded)
			}
			equal(t, "the decision's container", recorded[0].First, 3)
			equal(t, "the decision's message", recorded[0].Message, c.container(3).Reason.Message)

			c.await(3, container.Complete, 41*time.Second)
			equal(t, "machines", c.machineCount(), 1)
		})
	}
}

func TestFastNeverWaitsForASlot(t *testing.T) {
	c := newProductionCluster(t, "strategy: fast")
	c.occupyOneNode()
	c.submit(align(1, 20*time.Second))
	equal(t, "machines", c.machineCount(), 2)
	c.submit(align(20, 20*time.Second))
	c.awaitEmpty(time.Hour)
	equal(t, "decisions to wait for a slot", len(c.slotWaits()), 0)
}

func TestWhatWasLearnedSurvivesARestart(t *testing.T) {
	c := newProductionCluster(t, "", withBootTime(90*time.Second))
	c.submit(align(1, 20*time.Second))
	c.awaitEmpty(time.Hour)
	learned := c.Learned()
	c.restart()
	roughly := cmp.Options{cmp.Comparer(withinAMillisecond), cmp.Comparer(sameMillisecond)}
	if diff := cmp.Diff(learned, c.Learned(), roughly); diff != "" {
		t.Errorf("before (-) and after (+) the restart:\n%s", diff)
	}

	c.RunFor(time.Second)
	c.play(arrival{request: align(1, 20*time.Second)})
	c.submit(align(1, 20*time.Second))
	c.expect(3, container.Locked, container.SlotSoon, "about 1m30s to boot")
}

func withinAMillisecond(a, b time.Duration) bool { return (a - b).Abs() < time.Millisecond }
func sameMillisecond(a, b time.Time) bool        { return withinAMillisecond(a.Sub(b), 0) }

// Each case teaches berth a runtime, and leaves some slots free. Far more work of
// that kind then arrives, and runs a hundred times as long. The bounds are a
// boot, and the longest that each strategy lets work wait for slots before that.
func TestARuntimeThatJumpsAHundredfoldDelaysWorkByABoundedTime(t *testing.T) {
	const margin = 5 * time.Second // for cloud calls, and for the next pass
	bounds := map[string]time.Duration{
		config.StrategyFast:     bootTime + margin,
		config.StrategyBalanced: bootTime + 108*time.Second + margin,
		config.StrategyCheap:    bootTime + 165*time.Second + margin,
	}
	forEachStrategy(t, func(t *testing.T, strategy string) {
		for _, usual := range []time.Duration{time.Second, 30 * time.Second, 10 * time.Minute} {
			for _, slots := range []int{2, 100} {
				for name, when := range misleadingPaces(usual, slots) {
					t.Run(fmt.Sprintf("from %s, %d slots, %s", usual, slots, name), func(t *testing.T) {
						c := newProductionCluster(t, "strategy: "+strategy, withoutStore)
						c.submit(work(slots, 1, usual))
						c.await(slots, container.Complete, time.Hour)

						jumped := slices.Repeat([]container.Request{work(1, 1, 100*usual)}, jumpedCount)
						waited := c.play(arriving(jumped, when)...)
						t.Logf("the longest wait was %s", waited.longest())
						atMost(t, "the longest wait", waited.longest(), bounds[strategy])
					})
				}
			}
		}
	})
}

const jumpedCount = 150

// misleadingPaces returns ways for work to arrive while slots seem about to be free.
func misleadingPaces(usual time.Duration, slots int) map[string]pace {
	return map[string]pace{
		"at once": func(int) time.Duration { return 0 },
		"steadily": func(position int) time.Duration {
			return max(2*usual, time.Minute) * time.Duration(position) / jumpedCount
		},
		"just before the first are due to end": func(position int) time.Duration {
			if position < slots {
				return 0
			}
			return usual * 95 / 100
		},
	}
}

// idleTime returns how long it is, to the second, until the one idle node is told to terminate.
func (c *cluster) idleTime() time.Duration {
	c.t.Helper()
	began := c.Now()
	if !c.RunUntil(time.Hour, func() bool { return len(c.decided(model.ActionTerminate)) > 0 }) {
		c.t.Fatalf("no node was terminated: %+v (%v)", c.Summary(), c.Err())
	}
	return c.Now().Sub(began).Round(time.Second)
}

func (c *cluster) idleTimeAfterCompletion() time.Duration {
	c.t.Helper()
	c.submit(align(1, time.Minute))
	c.await(1, container.Complete, time.Hour)
	return c.idleTime()
}

func (c *cluster) idleTimeAfterCancellation() time.Duration {
	c.t.Helper()
	c.play(arrival{request: align(1, time.Hour)})
	c.change(model.Cancel)
	c.await(1, container.Cancelled, time.Second)
	return c.idleTime()
}

// Five minutes is also the default, so berth must notice that it was given.
func TestAGivenIdleTimeoutIsKeptExactly(t *testing.T) {
	forEachStrategy(t, func(t *testing.T, strategy string) {
		for _, timeout := range []time.Duration{5 * time.Second, 5 * time.Minute, 20 * time.Minute} {
			pool := fmt.Sprintf("strategy: %s, idle_timeout: %s", strategy, timeout)
			c := newProductionCluster(t, pool, withoutStore)
			equal(t, "the idle time after a completion", c.idleTimeAfterCompletion(), timeout)
			c = newProductionCluster(t, pool, withoutStore)
			equal(t, "the idle time after a cancellation", c.idleTimeAfterCancellation(), timeout)
		}
	})
}

func TestWithNoIdleTimeoutTheStrategyDecides(t *testing.T) {
	afterCompletion := map[string]time.Duration{
		config.StrategyFast:     5 * time.Minute,
		config.StrategyBalanced: 30 * time.Second,
		config.StrategyCheap:    30 * time.Second,
	}
	forEachStrategy(t, func(t *testing.T, strategy string) {
		c := newProductionCluster(t, "strategy: "+strategy, withoutStore)
		equal(t, "the idle time after a completion", c.idleTimeAfterCompletion(), afterCompletion[strategy])
		c = newProductionCluster(t, "strategy: "+strategy, withoutStore)
		equal(t, "the idle time after a cancellation", c.idleTimeAfterCancellation(), 5*time.Minute)
	})
}

// One node is idle for 70 s before the parent on the other node ends.
func TestAnIdleNodeIsKeptForDependants(t *testing.T) {
	forEachStrategy(t, func(t *testing.T, strategy string) {
		c := newProductionCluster(t, "strategy: "+strategy)
		parent := c.submit(work(1, 2, 80*time.Second, ofKind("parent"), onTypes("c.2")))
		c.submit(align(1, 10*time.Second))
		c.submit(work(2, 2, time.Hour, ofKind("child"), after(parent.Group.String())))

		c.await(2, container.Complete, 3*bootTime)
		c.await(2, container.Running, time.Second)
		equal(t, "machines", c.machineCount(), 2)
	})
}
