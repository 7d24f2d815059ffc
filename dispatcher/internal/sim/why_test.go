package sim_test

// These tests cover what "berth why" and "berth decisions" can tell after an incident.

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// playShortage has c-1 wait 30 minutes for a type that is sold out, and then run.
// No dispatcher runs in the middle ten minutes. It also returns when c-1 was submitted.
func playShortage(t *testing.T, database string, options ...option) (*cluster, time.Time) {
	shortage := &outage{op: cloud.OpLaunch, err: soldOut()}
	c := newClusterOn(t, database, twoTypes, append(options, withOutage(shortage))...)
	c.RunFor(time.Minute)
	began := c.Now()
	c.submit(work(1, 8, time.Second))
	c.RunFor(10 * time.Minute)
	c.Crash()
	c.RunFor(10 * time.Minute)
	c.Start()
	c.RunFor(10 * time.Minute)
	shortage.over = true
	c.awaitEmpty(time.Hour)
	return c, began
}

func totalSeconds(waited map[container.ReasonCode]float64) float64 {
	total := 0.0
	for _, seconds := range waited {
		total += seconds
	}
	return total
}

func actionsIn(timeline []api.Moment) []string {
	var actions []string
	for _, m := range timeline {
		if m.Action != "" {
			actions = append(actions, m.Action)
		}
	}
	return actions
}

// A clusterState is a few facts about the cluster at one moment.
type clusterState struct {
	locked         int
	stalls         int
	dispatcherDown bool
}

func (c *cluster) stateInHistory(at time.Time) clusterState {
	c.t.Helper()
	history, err := c.store.ClusterHistory(c.t.Context(), at)
	must(c.t, err)
	return clusterState{
		locked:         history.Summary.Containers[container.Locked],
		stalls:         len(history.Summary.Stalls),
		dispatcherDown: slices.ContainsFunc(history.Outages, func(o model.ClusterOutage) bool { return o.Ended.After(at) }),
	}
}

func TestAStallExplainsItselfAfterwards(t *testing.T) {
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		var alerts []string
		c, began := playShortage(t, newDatabase(t), recordingAlerts(&alerts))
		equalSlices(t, "alerts, through a restart", alerts, "+cloud_capacity", "-cloud_capacity")

		found := c.container(1)
		why := c.why(found, c.Now())
		waited := found.StartedAt.Sub(began)
		equal(t, "the sum of the waits", math.Round(totalSeconds(why.Waited)), math.Round(waited.Seconds()))
		equal(t, "it waited ten minutes with no dispatcher", why.Waited[container.DispatcherDown] >= 600, true)
		equalSlices(t, "ruled out", why.RuledOut, api.RuledOut{Type: "c2", Message: "it has 2 of the 8 CPUs needed"})

		failedLaunches := slices.Repeat([]string{"launch", "launch_failed"}, c.launchCalls()-1)
		equalSlices(t, "launches", actionsIn(why.Timeline), append(failedLaunches, "launch", "launched")...)
		byTime := func(a, b api.Moment) int { return a.At.Compare(b.At) }
		equal(t, "the timeline is in order", slices.IsSortedFunc(why.Timeline, byTime), true)

		minute := func(n time.Duration) time.Time { return began.Add(n * time.Minute) }
		equal(t, "the fix at minute 5", c.why(found, minute(5)).Fix, container.CloudCapacity.Fix())
		equal(t, "minute 5", c.stateInHistory(minute(5)), clusterState{locked: 1, stalls: 1})
		equal(t, "minute 15", c.stateInHistory(minute(15)), clusterState{locked: 1, stalls: 1, dispatcherDown: true})
		equal(t, "minute 25", c.stateInHistory(minute(25)), clusterState{locked: 1, stalls: 1})
		equal(t, "minute 35", c.stateInHistory(minute(35)), clusterState{})
		_, err := c.store.ClusterHistory(t.Context(), began.Add(-time.Hour))
		errorIs(t, "the cluster before its history begins", err, store.ErrNotFound)
	})
}

// decisionLog reads every page of the stored decisions that match a filter.
func (c *cluster) decisionLog(filter api.DecisionFilter, pageSize int) []api.Decision {
	c.t.Helper()
	var all []api.Decision
	var cursor int64
	for {
		page := explain.NewDecisionPage(filter, pageSize)
		next, more, err := c.store.ScanDecisions(c.t.Context(), filter, cursor, pageSize, page.Add)
		must(c.t, err)
		all = append(all, page.Entries()...)
		if !more {
			return all
		}
		cursor = next
	}
}

func TestRepeatedDecisionsAreMergedAndNoneIsLostBetweenPages(t *testing.T) {
	c, _ := playShortage(t, sqlite)
	failedLaunches := api.DecisionFilter{Action: model.ActionLaunchFailed, Reason: "cloud_capacity", Type: "c8"}
	for _, pageSize := range []int{100, 1} {
		entries := c.decisionLog(failedLaunches, pageSize)
		times := 0
		for _, d := range entries {
			times += d.Times
		}
		equal(t, "entries, one on each side of the dispatcher's outage", len(entries), 2)
		equal(t, "the failures that they count", times, c.launchCalls()-1)
	}
	if n := len(c.decisionLog(api.DecisionFilter{}, 100)); n >= 20 {
		t.Errorf("the whole log has %d entries, want fewer than 20", n)
	}
}

// One decision covers c-1 and c-3. A filter for c-2, whose id lies between them, must not match it.
func TestDecisionsAboutAContainerLeaveOutItsNeighbours(t *testing.T) {
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		c := newClusterOn(t, newDatabase(t), oneType+"pool: {max_nodes: 1}")
		c.submit(work(1, 1, time.Minute), named("between", 1, time.Minute, held), work(1, 1, time.Minute))
		c.await(2, container.Complete, time.Hour)
		actionsByFilter := map[api.DecisionFilter][]string{
			{Container: 3}:   {"wait", "wait", "place"},
			{Container: 2}:   nil,
			{Node: 1}:        {"ready", "place"},
			{Type: "launch"}: {"launch"},
		}
		for filter, want := range actionsByFilter {
			var got []string
			for _, d := range c.decisionLog(filter, 2) {
				got = append(got, d.Action)
			}
			equalSlices(t, fmt.Sprintf("%+v", filter), got, want...)
		}
	})
}

func TestPruningLeavesWhatExplainsTheContainersThatAreKept(t *testing.T) {
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		const retention = time.Hour
		c, began := playShortage(t, newDatabase(t))
		purgeAndPrune := func() {
			must(t, c.purger(retention).Sweep(t.Context(), c.Now()))
			must(t, c.store.Prune(t.Context(), c.Now().Add(-retention)))
		}
		found := c.container(1)
		whyBefore := fmt.Sprint(c.why(found, c.Now()))

		// c-1 ended just within the retention, but it began to wait long before that.
		c.RunFor(found.EndedAt.Add(59 * time.Minute).Sub(c.Now()))
		purgeAndPrune()
		equal(t, "why c-1 waited", fmt.Sprint(c.why(found, c.Now())), whyBefore)
		_, err := c.store.ClusterHistory(t.Context(), began)
		errorIs(t, "the cluster before the cutoff", err, store.ErrNotFound)

		c.RunFor(2 * time.Hour)
		purgeAndPrune()
		equal(t, "decisions left", len(c.decisionLog(api.DecisionFilter{}, 100)), 0)

		// A dispatcher can start from what is left.
		c.restart()
		c.submit(work(1, 8, time.Second))
		c.await(1, container.Complete, time.Hour)
	})
}
