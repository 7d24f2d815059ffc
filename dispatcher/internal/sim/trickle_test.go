package sim_test

// These tests cover the size of nodes. Engines submit one task at a time, so a
// pool that is sized for the present backlog alone fills up with the smallest type.

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

const trickleLength = 1000

// trickleWork returns single containers of some number of sizes, which run for 5 to 20 minutes.
func trickleWork(sizes int) []container.Request {
	random := rand.New(rand.NewPCG(1, 0))
	shapes := []container.Resources{{CPUs: container.CPU, Memory: container.GiB}}
	for len(shapes) < sizes {
		shapes = append(shapes, container.Resources{
			CPUs:   pick[container.CPUs](random, 1, 1, 2, 2, 4, 8) * container.CPU,
			Memory: container.Bytes(512+random.IntN(15872)) * container.MiB,
		})
	}

	requests := make([]container.Request, trickleLength)
	for i := range requests {
		requests[i] = work(1, 1, time.Duration(300+random.IntN(900))*time.Second)
		requests[i].Resources = shapes[i%sizes]
	}
	return requests
}

// A pace returns when the container at a position arrives.
type pace func(position int) time.Duration

func evenlyOver(d time.Duration) pace {
	return func(position int) time.Duration { return d * time.Duration(position) / trickleLength }
}

// unevenly has three waves. In each, a few containers come slowly and then many quickly.
func unevenly(position int) time.Duration {
	const perWave, slowPerWave = 334, 20
	wave := time.Duration(position / perWave)
	slow := time.Duration(min(position%perWave, slowPerWave))
	quick := time.Duration(position%perWave) - slow
	return wave*4*time.Minute + slow*6*time.Second + quick*100*time.Millisecond
}

func arriving(requests []container.Request, when pace) []arrival {
	var arrivals []arrival
	for i, r := range requests {
		arrivals = append(arrivals, arrival{at: when(i), request: r})
	}
	return arrivals
}

func costAllAtOnce(t *testing.T, pool string, requests []container.Request) float64 {
	c := newProductionCluster(t, pool, withoutStore)
	c.submit(requests...)
	return c.cost()
}

func TestATrickleWaitsAndCostsLittleMoreThanOneSubmission(t *testing.T) {
	paces := map[string]pace{
		"steady": evenlyOver(10 * time.Minute),
		"fast":   evenlyOver(time.Minute),
		"slow":   evenlyOver(time.Hour),
		"uneven": unevenly,
	}
	forEachStrategy(t, func(t *testing.T, strategy string) {
		pool := "max_nodes: 100, strategy: " + strategy
		for sizesName, sizes := range map[string]int{"one size": 1, "many sizes": 100} {
			baseline := costAllAtOnce(t, pool, trickleWork(sizes))
			for paceName, when := range paces {
				t.Run(paceName+", "+sizesName, func(t *testing.T) {
					c := newProductionCluster(t, pool, withoutStore)
					waited := c.play(arriving(trickleWork(sizes), when)...)
					ratio := c.cost() / baseline
					t.Logf("median %s, longest %s, cost ratio %.2f", waited.median(), waited.longest(), ratio)
					atMost(t, "the median wait", waited.median(), 75*time.Second)
					atMost(t, "the longest wait", waited.longest(), 240*time.Second)
					atMost(t, "the cost, as a multiple of that of one submission", ratio, 1.25)
				})
			}
		}
	})
}

func TestOneSmallContainerGetsOneSmallNode(t *testing.T) {
	forEachStrategy(t, func(t *testing.T, strategy string) {
		c := newProductionCluster(t, "strategy: "+strategy)
		c.submit(work(1, 1, 10*time.Minute))
		c.awaitEmpty(time.Hour)
		equal(t, "machines", c.machineCount(), 1)
		equal(t, "the type", c.Cloud.Machines()[0].Request.Offering.Type, "c.2")
	})
}

// The eight small nodes alone would need more than an hour for the 200 containers.
func TestAFullPoolOfSmallNodesIsReplaced(t *testing.T) {
	forEachStrategy(t, func(t *testing.T, strategy string) {
		c := newProductionCluster(t, "max_nodes: 8, strategy: "+strategy, withoutStore)
		c.play(arrival{request: work(16, 1, 2*time.Minute, ofKind("first"), onTypes("c.2"))})
		equal(t, "small machines", c.machinesWhere(ofType("c.2")), 8)

		waited := c.play(arrival{request: work(200, 1, 5*time.Minute)})
		atMost(t, "the longest wait", waited.longest(), 10*time.Minute)
		madeWay := func(d model.Decision) bool { return d.Reason == string(container.MaxNodes) }
		equal(t, "a node was passed over", slices.ContainsFunc(c.decided(model.ActionPassOver), madeWay), true)
		equal(t, "a node was terminated", slices.ContainsFunc(c.decided(model.ActionTerminate), madeWay), true)

		// Replacing a node must not interrupt its work.
		c.awaitEmpty(time.Hour)
		equal(t, "completed containers", c.count(container.Complete), 216)
		equal(t, "runs", len(c.Runs), 216)
	})
}

// The first container can run only on a type that is too small for the second.
// Its node looks worth replacing, but the next launch would be of that type again.
func TestANodeIsNotReplacedByAnotherOfTheSameType(t *testing.T) {
	forEachStrategy(t, func(t *testing.T, strategy string) {
		c := newProductionCluster(t, "max_nodes: 1, strategy: "+strategy, withoutStore)
		c.submit(
			work(1, 1, time.Minute, priority(2), onTypes("c.2")),
			work(2, 1, time.Minute, priority(1), memoryGiB(20)),
			work(5, 1, time.Minute))
		c.await(1, container.Running, bootTime+time.Second)
		c.awaitEmpty(time.Hour)
		equal(t, "machines", c.machineCount(), 2)
	})
}

// While the node counts against max_cpus, the first container is too large for any
// other, so the on-demand work seems to gain. Once the node is gone, it is first again.
func TestANewNodeIsNotReplacedForWorkThatWasWaitingAtItsLaunch(t *testing.T) {
	forEachStrategy(t, func(t *testing.T, strategy string) {
		c := newProductionCluster(t, "max_nodes: 1, max_cpus: 12, strategy: "+strategy, withoutStore)
		c.submit(
			work(1, 8, time.Minute, priority(2), spotOnly),
			work(5, 4, time.Minute, priority(1), memoryGiB(20)),
			work(2, 2, time.Minute, spotOnly))
		c.await(1, container.Running, bootTime+time.Second)
		c.awaitEmpty(time.Hour)
	})
}
