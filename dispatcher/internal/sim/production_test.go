package sim_test

// This file has a pool of production size, and the measurements that the tests
// of the launch policy make on it. A policy that is right for two instance
// types and one large submission can be badly wrong here.

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/lib/container"
)

// newProductionCluster has the 26 types and three zones of [coretest.Catalog].
// pool is the entries of the pool settings, such as "strategy: fast, max_nodes: 10".
func newProductionCluster(t *testing.T, pool string, options ...option) *cluster {
	t.Helper()
	options = append([]option{withOfferings(coretest.Catalog().Offerings...)}, options...)
	c := newCluster(t, onEC2+"pool: {"+pool+"}", options...)
	c.RunFor(time.Second) // The catalogue is looked up in this time.
	return c
}

// withoutStore is for tests of many containers, in which the database would take most of the time.
func withoutStore(o *sim.Options) { o.Store = nil }

// withManyTypes has twelve generations of each type, which makes 312 types.
func withManyTypes() option {
	var offerings []cloud.Offering
	for generation := range 12 {
		for _, o := range coretest.Catalog().Offerings {
			o.Type = fmt.Sprintf("g%d%s", generation, o.Type)
			o.Price *= 1 + float64(generation)/100
			offerings = append(offerings, o)
		}
	}
	return withOfferings(offerings...)
}

func forEachStrategy(t *testing.T, test func(t *testing.T, strategy string)) {
	t.Helper()
	for _, strategy := range strategies() {
		t.Run(strategy, func(t *testing.T) { test(t, strategy) })
	}
}

// An arrival is a request, and its time from the start of a workload.
type arrival struct {
	at      time.Duration
	request container.Request
}

// waits is how long containers waited from their submission until they started, shortest first.
type waits []time.Duration

func (w waits) median() time.Duration  { return w[len(w)/2] }
func (w waits) longest() time.Duration { return w[len(w)-1] }

// play submits each request at its time, and lets time pass until all their containers have started.
func (c *cluster) play(arrivals ...arrival) waits {
	c.t.Helper()
	began := c.Now()
	earlierRuns := len(c.Runs)
	submitted := map[container.ID]time.Time{}
	for _, a := range arrivals {
		if pause := began.Add(a.at).Sub(c.Now()); pause > 0 {
			c.RunFor(pause)
		}
		for _, id := range idsOf(c.submit(a.request)) {
			submitted[id] = c.Now()
		}
	}
	if !c.RunUntil(24*time.Hour, func() bool { return len(c.Runs)-earlierRuns >= len(submitted) }) {
		c.t.Fatalf("some containers never started: %+v (%v)", c.Summary(), c.Err())
	}

	var all waits
	for _, run := range c.Runs[earlierRuns:] {
		all = append(all, run.Started.Sub(submitted[run.Container]))
	}
	slices.Sort(all)
	return all
}

// cost lets the cluster empty, and returns what all its machines have cost.
func (c *cluster) cost() float64 {
	c.t.Helper()
	c.awaitEmpty(24 * time.Hour)
	total := 0.0
	for _, m := range c.Cloud.Machines() {
		total += m.Request.Offering.Price * m.Ends.Sub(m.Launched).Hours()
	}
	return total
}

// machinesWhere counts the machines that were ever launched from an offering that matches.
func (c *cluster) machinesWhere(matches func(cloud.Offering) bool) int {
	count := 0
	for _, m := range c.Cloud.Machines() {
		if matches(m.Request.Offering) {
			count++
		}
	}
	return count
}

func atMost[T time.Duration | float64 | int](t *testing.T, what string, got, limit T) {
	t.Helper()
	if got > limit {
		t.Errorf("%s: got %v, want at most %v", what, got, limit)
	}
}
