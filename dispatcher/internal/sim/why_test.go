package sim_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/loop/purge"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
)

// noting collects the stalls that are announced, as +code and -code.
func noting(notices *[]string) func(*sim.Options) {
	return func(o *sim.Options) {
		o.AfterStep = func(out *model.Output) error {
			for _, s := range out.Changes.Recovered {
				*notices = append(*notices, "-"+string(s.Code))
			}
			for _, s := range out.Changes.Stalled {
				*notices = append(*notices, "+"+string(s.Code))
			}
			return nil
		}
	}
}

// playShortage has c-1 wait on a sold-out type for 20 minutes, of which the second ten have no dispatcher, and then for ten more.
func playShortage(t *testing.T, database string) (c *cluster, began time.Time, notices []string) {
	short := true
	c = newClusterOn(t, database, twoTypes, noting(&notices), faults(func(call fake.Call) error {
		if call.Op == cloud.OpLaunch && short {
			return soldOut()
		}
		return nil
	}))
	c.RunFor(time.Minute)
	began = c.Now()
	c.submit(work(1, 8, time.Second))
	c.RunFor(10 * time.Minute)
	c.Crash()
	c.RunFor(10 * time.Minute)
	c.Start()
	c.RunFor(10 * time.Minute)
	short = false
	c.awaitEmpty(time.Hour)
	return c, began, notices
}

func TestAStallExplainsItselfAfterwards(t *testing.T) {
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		c, began, notices := playShortage(t, newDatabase(t))
		equal(t, "what was announced, through a restart", fmt.Sprint(notices), "[+cloud_capacity -cloud_capacity]")

		found := c.container(1)
		why, err := c.why(found, c.Now())
		must(t, err)
		total, actions := 0.0, ""
		for _, seconds := range why.Waited {
			total += seconds
		}
		for _, m := range why.Timeline {
			actions += m.Action + " "
		}
		actions = strings.Join(strings.Fields(actions), " ")
		equal(t, "the waits add up", math.Round(total), math.Round(found.StartedAt.Sub(began).Seconds()))
		equal(t, "ten minutes with no dispatcher", why.Waited[container.DispatcherDown] >= 600, true)
		equal(t, "ruled out", fmt.Sprint(why.RuledOut), "[{c2 it has 2 of the 8 CPUs needed}]")
		equal(t, "launches", actions, strings.Repeat("launch launch_failed ", c.launches()-1)+"launch launched")
		equal(t, "in order", slices.IsSortedFunc(why.Timeline, func(a, b api.Moment) int { return a.At.Compare(b.At) }), true)

		then, err := c.why(found, began.Add(5*time.Minute))
		must(t, err)
		equal(t, "the fix then", then.Fix, container.CloudCapacity.Remedy())
		for minutes, want := range map[time.Duration]string{5: "1 true 1", 15: "1 false 1", 25: "1 true 1", 35: "0 true 0"} {
			past, err := c.store.ClusterHistory(t.Context(), began.Add(minutes*time.Minute))
			must(t, err)
			running := !slices.ContainsFunc(past.Outages, func(o model.ClusterOutage) bool { return o.Ended.After(began.Add(minutes * time.Minute)) })
			equal(t, fmt.Sprint("locked, running and stalls at ", minutes), fmt.Sprint(past.Summary.Containers[container.Locked], running, len(past.Summary.Stalls)), want)
		}
		_, err = c.store.ClusterHistory(t.Context(), began.Add(-time.Hour))
		equal(t, "before history", errors.Is(err, store.ErrNotFound), true)
	})
}

func (c *cluster) logged(f api.DecisionFilter, page int) (all []api.Decision) {
	for cursor, more := int64(0), true; more; {
		entries := explain.NewDecisionPage(f, page)
		next, again, err := c.store.ScanDecisions(c.t.Context(), f, cursor, page, entries.Add)
		must(c.t, err)
		all, cursor, more = append(all, entries.Entries()...), next, again
	}
	return all
}

func TestRepeatsFoldAndNoneIsLostBetweenPages(t *testing.T) {
	c, _, _ := playShortage(t, "")
	for page, entries := range map[int]int{100: 2, 1: 2} { // one on each side of the outage
		failed, times := c.logged(api.DecisionFilter{Action: "launch_failed", Reason: "cloud_capacity", Type: "c8"}, page), 0
		for _, d := range failed {
			times += d.Times
		}
		equal(t, "entries and times", fmt.Sprint(len(failed), times), fmt.Sprint(entries, c.launches()-1))
	}
	equal(t, "the whole log is short", len(c.logged(api.DecisionFilter{}, 100)) < 20, true)
}

func TestDecisionsAboutAContainerLeaveOutItsNeighbours(t *testing.T) {
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		c := newClusterOn(t, newDatabase(t), oneType+"pool: {max_nodes: 1}")
		must(t, c.Submit(work(1, 1, time.Minute), named("between", 1, time.Minute, held), work(1, 1, time.Minute)).Err)
		c.await(2, container.Complete, time.Hour)
		for f, want := range map[api.DecisionFilter]string{{Container: 3}: "wait wait place ", {Container: 2}: "", {Node: 1}: "ready place ", {Type: "launch"}: "launch "} {
			got := ""
			for _, d := range c.logged(f, 2) {
				got += d.Action + " "
			}
			equal(t, fmt.Sprintf("%+v", f), got, want)
		}
	})
}

func TestPruningLeavesWhatExplainsTheContainersThatAreKept(t *testing.T) {
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		c, began, _ := playShortage(t, newDatabase(t))
		purger := purge.Purger{Store: c.store, Retention: time.Hour, Ask: func(_ context.Context, e model.Event) (model.Answer, error) { return c.Do(e), nil }}
		tidy := func() {
			must(t, purger.Sweep(t.Context(), c.Now()))
			must(t, c.store.Prune(t.Context(), c.Now().Add(-time.Hour)))
		}
		found := c.container(1)
		story := func() string {
			why, err := c.why(found, c.Now())
			return fmt.Sprint(why, err)
		}
		before := story()
		c.RunFor(found.EndedAt.Add(59 * time.Minute).Sub(c.Now()))
		tidy()
		equal(t, "its story, which began before the cutoff", story(), before)
		_, err := c.store.ClusterHistory(t.Context(), began)
		equal(t, "the cluster before the cutoff", errors.Is(err, store.ErrNotFound), true)

		c.RunFor(2 * time.Hour)
		tidy()
		equal(t, "decisions left", len(c.logged(api.DecisionFilter{}, 100)), 0)
		c.Crash()
		c.Start()
		c.submit(work(1, 8, time.Second))
		c.await(1, container.Complete, time.Hour)
	})
}

func TestAStartIsAStallOnlyWhileNoBytesMove(t *testing.T) {
	var notices []string
	c := newCluster(t, oneType+"stall_after: 100us\npool: {min_idle: 1, max_nodes: 1}", noting(&notices))
	c.RunFor(2 * bootTime)
	c.submit(work(1, 1, time.Hour)) // its agent takes a message's time to hear of it, and as long to answer
	pull := func(bytes int64) {
		c.Do(model.Report{Node: 1, Report: wire.Report{Attempt: wire.Attempt{Container: 1, Number: 1}, Phase: fmt.Sprint("pulling: ", bytes), Moved: bytes}})
		c.RunFor(60 * time.Microsecond)
	}
	for bytes := range int64(5) {
		pull(1 + bytes)
	}
	c.expect(1, container.Locked, container.Starting, "pulling: 1")
	equal(t, "while they move", len(notices), 0)
	pull(5)
	equal(t, "once they stop", fmt.Sprint(notices), "[+starting]")
	pull(6)
	equal(t, "once they move again", fmt.Sprint(notices), "[+starting -starting]")
}

func TestNodesThatFallSilentTogetherAreOneStall(t *testing.T) {
	var notices []string
	c := newCluster(t, oneType, noting(&notices))
	c.submit(work(5, 4, time.Hour))
	c.await(5, container.Running, 2*bootTime)
	for _, m := range c.Cloud.Machines() {
		c.CutOff(m.ID, 3*time.Minute)
	}
	c.RunFor(10 * time.Minute)
	equal(t, "notices", fmt.Sprint(notices), "[+nodes_silent -nodes_silent]")
}

func TestAFaultHidesTheWaitsForTokensThatItCauses(t *testing.T) {
	var notices []string
	c := newCluster(t, twoTypes+"cloud: {rate_limits: {launch: {rate: 0.01, burst: 1}}}", noting(&notices), faults(func(call fake.Call) error {
		if call.Op == cloud.OpLaunch {
			return &cloud.Error{Class: cloud.Misconfigured, Scope: cloud.ScopeAll, Code: "AuthFailure"}
		}
		return nil
	}))
	must(t, c.Submit(work(1, 8, time.Hour), work(1, 1, time.Hour)).Err)
	c.RunFor(time.Hour)
	equal(t, "notices", fmt.Sprint(notices), "[+cloud_error]")
}
