package sim_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/loop/purge"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
)

func of(owner string, r container.Request) container.Request {
	r.Owner = owner
	return r
}

func TestLostInTheCrowdGetsTheNextFreeSlot(t *testing.T) {
	c := newCluster(t, "instance_types: [{name: c2, arch: amd64, cpus: 2, memory: 4GiB, price: 0.1}]\npool: {max_nodes: 900}")
	c.submit(work(1, 1, 10*time.Minute))
	c.submit(work(17_499, 1, time.Hour))
	c.await(1800, container.Running, 2*bootTime)
	id := c.submit(of("bob", work(1, 1, time.Hour))).First
	c.expect(id, container.Queued, container.MaxNodes)
	c.await(1, container.Complete, 10*time.Minute)
	c.expect(id, container.Locked, container.Starting) // and not running, until its node says so
	c.RunFor(time.Second)
	equal(t, "the next to start", c.Runs[1800].Container, id)
	why, err := c.timeline(id, time.Time{})
	must(t, err)
	var story []string
	for _, m := range why.Timeline {
		story = append(story, fmt.Sprint(m.State, " ", m.Reason))
	}
	equal(t, "its story", fmt.Sprintf("%q", story), `["queued " "queued max_nodes" "locked starting" "running "]`)
}

// startsOf counts the starts, from one on, of the containers from an id on.
func (c *cluster) startsOf(first container.ID, from, to int) int {
	return len(slices.DeleteFunc(slices.Clone(c.Runs[from:to]), func(r *sim.Run) bool { return r.Container < first }))
}

func TestOwnersShareEvenOneSlotByWeight(t *testing.T) {
	c := newCluster(t, oneType+"pool: {max_nodes: 1}\nowners: {bob: {weight: 3}}")
	c.submit(work(100, 4, time.Minute))
	bob := c.submit(of("bob", work(100, 4, time.Minute)))
	c.await(80, container.Complete, 2*time.Hour)
	equal(t, "bob's of the first 80", c.startsOf(bob.First, 0, 80), 60)
}

func TestPastUseCountsThroughARestartAndDecays(t *testing.T) {
	for lull, want := range map[time.Duration]int{0: 20, 12 * time.Hour: 10} {
		c := newCluster(t, oneType+"pool: {max_nodes: 1}")
		c.submit(work(1, 4, 2*time.Hour))
		c.await(1, container.Complete, 3*time.Hour)
		c.Crash()
		c.RunFor(lull)
		c.Start()
		c.submit(work(50, 4, time.Minute))
		bob := c.submit(of("bob", work(50, 4, time.Minute)))
		c.await(21, container.Complete, time.Hour)
		equal(t, fmt.Sprint("bob's of the first 20 after ", lull), c.startsOf(bob.First, 1, 21), want)
	}
}

func TestALargeContainerGetsItsTurnAtAQuota(t *testing.T) {
	c := newCluster(t, twoTypes+"pool: {max_nodes: 100}", quota(8))
	for i := range 4 {
		c.submit(work(1, 2, time.Duration(i+1)*20*time.Second))
	}
	c.await(4, container.Running, 2*bootTime)
	large := c.submit(work(1, 8, time.Minute))
	c.submit(work(500, 1, time.Minute))
	if !c.RunUntil(15*time.Minute, func() bool {
		return slices.ContainsFunc(c.Runs, func(r *sim.Run) bool { return r.Container == large.First })
	}) {
		t.Errorf("it is %+v", c.container(large.First))
	}
}

func TestAnFsyncAJobIsOneCommitForAny(t *testing.T) {
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		c := newClusterOn(t, newDatabase(t), oneType+"pool: {max_nodes: 0}")
		for _, requests := range [][]container.Request{{work(2500, 1, time.Hour)}, slices.Repeat([]container.Request{work(1, 1, time.Hour)}, 2500)} {
			before := c.store.Commits()
			must(t, c.Submit(requests...).Err)
			for _, verb := range []model.Verb{model.Hold, model.Prioritize, model.Release, model.Cancel} {
				equal(t, string(verb), c.Do(model.Change{Verb: verb, Priority: 1}).Count, 2500)
			}
			equal(t, "commits for five requests", c.store.Commits()-before, 5)
		}
	})
}

func TestFinishedGroupsArePurgedInLargeBatches(t *testing.T) {
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		c := newClusterOn(t, newDatabase(t), oneType+"pool: {max_nodes: 0}")
		labelled := named("old", 12_000, time.Hour, func(r *container.Request) { r.Labels = map[string]string{"run": "1"} })
		must(t, c.Submit(labelled, named("partly", 2, time.Hour), named("old", 1, time.Hour), named("late", 1, time.Hour),
			named("unlogged", 1, time.Hour, func(r *container.Request) { r.EventLog = "/log" })).Err)
		c.Do(model.Change{Verb: model.Cancel, Match: model.Selector{Groups: []container.GroupID{1, 3, 5}}})
		c.change(model.Cancel, 12_001)
		for _, id := range []container.ID{7000, 12_001} {
			must(t, c.store.AppendOutput(t.Context(), wire.Attempt{Container: id, Number: 1}, wire.Chunk{Data: []byte("said")}, container.KiB))
		}
		c.RunFor(2 * time.Hour)
		c.change(model.Cancel, 12_004)

		batches := 0
		purger := purge.Purger{Store: c.store, Retention: time.Hour, Log: slog.Default(), Ask: func(_ context.Context, e model.Event) (model.Answer, error) {
			if batches++; batches == 2 {
				equal(t, "a parent that is half purged is refused", c.Submit(named("a", 1, 0, after("g-1"))).Err != nil, true)
			}
			return c.Do(e), nil
		}}
		must(t, purger.Sweep(t.Context(), c.Now()))
		var left []string
		for _, found := range c.sight().containers {
			output, err := c.store.Output(t.Context(), wire.Attempt{Container: found.ID}, 0)
			why, whyErr := c.timeline(found.ID, time.Time{})
			left = append(left, fmt.Sprint(found.Name, " ", len(output), " ", why.State, err, whyErr))
		}
		equal(t, "left", fmt.Sprintf("%d %q", batches, left), `3 ["partly 1 cancelled<nil> <nil>" "partly 0 queued<nil> <nil>" "late 0 cancelled<nil> <nil>" "unlogged 0 cancelled<nil> <nil>"]`)
		output, _ := c.store.Output(t.Context(), wire.Attempt{Container: 7000}, 0)
		groups, _ := c.store.Labelled(t.Context(), labelled.Labels)
		_, whyErr := c.timeline(7000, time.Time{})
		listed, _ := c.store.Containers(t.Context(), api.Filter{Owner: "ann"}, 0, 10)
		equal(t, "what is left of the first", fmt.Sprint(len(output), groups, whyErr, len(listed)), "0 [] not found 4")
		equal(t, "the next id", c.submit(work(1, 1, time.Hour)).First, 12_006)
	})
}

func TestAnIdempotencyKeyLastsAsLongAsAnyOfItsGroups(t *testing.T) {
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		c := newClusterOn(t, newDatabase(t), oneType+"pool: {max_nodes: 0}")
		keys, one := []string{"first gone", "last gone", "kept"}, work(1, 1, time.Hour)
		c.config.Fill(&one)
		for _, key := range keys {
			must(t, c.Do(model.Submit{Requests: []container.Request{one, one}, Receipt: &model.Receipt{Owner: "ann", Key: key}}).Err)
		}
		purger := purge.Purger{Store: c.store, Ask: func(_ context.Context, e model.Event) (model.Answer, error) { return c.Do(e), nil }}
		afterPurging := func(ids ...container.ID) (left string) {
			c.change(model.Cancel, ids...)
			must(t, purger.Sweep(t.Context(), c.Now().Add(time.Second)))
			for _, key := range keys {
				_, groups, err := c.store.Receipt(t.Context(), "ann", key)
				left += fmt.Sprint(len(groups), " ", err, "; ")
			}
			return left
		}
		equal(t, "in part", afterPurging(1, 4), "0 <nil>; 0 <nil>; 2 <nil>; ")
		equal(t, "wholly", afterPurging(2, 3), "0 not found; 0 not found; 2 <nil>; ")
	})
}
