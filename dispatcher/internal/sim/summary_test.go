package sim_test

import (
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

func TestTheEstimatedFinishFollowsAChainOfDependencies(t *testing.T) {
	c := newCluster(t, oneType)
	c.submit(work(4, 1, 10*time.Minute, ofKind("step")))
	c.await(4, container.Complete, time.Hour)

	// The first step could fill the node with all the rest, if they did not have to wait for each other.
	step := func(name string, cpus int) container.Request {
		r := work(1, cpus, 10*time.Minute, ofKind("step"))
		r.Name = name
		return r
	}
	a, b, d, e := step("a", 4), step("b", 1), step("d", 1), step("e", 1)
	b.After = []string{"a"}
	d.AfterEach = "b"
	e.AfterEnded = []string{"a", "d"}
	c.submit(e, a, b, d)
	c.RunFor(4 * time.Minute)

	tallies, err := c.store.Tallies(t.Context(), api.SummaryFilter{Owner: "ann"}, c.Now())
	must(t, err)
	eta := explain.Summary(&tallies).ETA
	c.await(8, container.Complete, time.Hour)
	atMost(t, "the error of the estimate", c.Now().Sub(eta).Abs(), 10*time.Second)
}
