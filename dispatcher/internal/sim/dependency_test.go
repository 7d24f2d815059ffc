package sim_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

func named(name string, count int, length time.Duration, change ...func(*container.Request)) container.Request {
	r := work(count, 1, length)
	r.Name = name
	for _, f := range change {
		f(&r)
	}
	return r
}

func after(names ...string) func(*container.Request) {
	return func(r *container.Request) { r.After = names }
}

func afterEach(name string) func(*container.Request) {
	return func(r *container.Request) { r.AfterEach = name }
}

func held(r *container.Request) { r.Hold = true }

func (c *cluster) change(verb model.Verb, ids ...container.ID) int {
	return c.Do(model.Change{Verb: verb, Match: model.Selector{IDs: ids}}).Count
}

// releases watches for the commits in which containers stop being pending, and notes how many each has.
func releases(counts *[]int) func(*sim.Options) {
	return func(o *sim.Options) {
		o.AfterStep = func(out *model.Output) error {
			released := 0
			for _, t := range out.Changes.Transitions {
				if t.Was == container.Pending && t.State == container.Queued {
					released += int(t.Last-t.First) + 1
				}
			}
			if released > 0 {
				*counts = append(*counts, released)
			}
			return checkReasons(out.Summary)
		}
	}
}

func TestSlowReleaseByAParentTakesTheCommitOfItsExit(t *testing.T) {
	var counts []int
	c := newCluster(t, oneType, releases(&counts))
	must(t, c.Submit(named("frames", 198, time.Hour, after("scene")), named("scene", 2, time.Minute)).Err)
	c.await(2, container.Running, 2*bootTime)
	c.expect(198, container.Pending, container.Dependency, "g-2 (scene)")
	equal(t, "machines while they wait", len(c.Cloud.Machines()), 1)
	c.await(2, container.Complete, 2*time.Minute)
	equal(t, "releases", fmt.Sprint(counts), "[198]")
	c.expect(1, container.Locked, container.Starting) // in the slot that its parent left
}

func TestSlowReleaseByFilesAScriptAndByHandTakesOneCommitEach(t *testing.T) {
	var counts []int
	var found, opened []int
	var asked model.DependencyCheck
	c := newCluster(t, oneType+"pool: {max_nodes: 0}", releases(&counts), func(o *sim.Options) {
		o.Check = func(check model.DependencyCheck) model.DependenciesChecked {
			asked = check
			return model.DependenciesChecked{Group: check.Group, Found: found, Opened: opened}
		}
	})
	c.submit(named("frames", 300, time.Hour, func(r *container.Request) { r.FirstIndex, r.WaitFor, r.Gate = 1, []string{"/f.{index:04}"}, "ready" }))
	c.RunFor(time.Minute)
	c.expect(7, container.Pending, container.Dependency, "/f.0007 to exist")
	for index := range 250 {
		found = append(found, 1+index)
	}
	opened = append(slices.Clone(found[:31]), 0, 299, 301) // the last three wait for their file, or are none of the group's
	c.RunFor(5 * time.Second)
	c.expect(32, container.Pending, container.Dependency, `the gate "ready" to let index 32 start`)
	equal(t, "what is asked", fmt.Sprint(asked.ForFiles[0], len(asked.ForFiles), asked.ForGate[0], len(asked.ForGate)), "251 50 32 219")
	c.Crash()
	c.Start()
	found, opened = nil, found[:229] // a file that was found stays found
	c.RunFor(5 * time.Second)
	equal(t, "released by hand", c.change(model.Release), 71)
	equal(t, "releases", fmt.Sprint(counts), "[31 198 71]")
}

func TestAFailingCheckIsTheReasonAndIsTriedAgain(t *testing.T) {
	checks, failing := 0, true
	c := newCluster(t, oneType, func(o *sim.Options) {
		o.Check = func(check model.DependencyCheck) model.DependenciesChecked {
			if checks++; !failing {
				return model.DependenciesChecked{Group: check.Group}
			}
			return model.DependenciesChecked{Group: check.Group, GateErr: fmt.Errorf("no licence, try %d", checks)}
		}
	})
	c.submit(named("a", 1, time.Hour, func(r *container.Request) { r.Gate = "g" }))
	c.RunFor(50 * time.Second)
	c.expect(1, container.Pending, container.Dependency, "no licence, try 1;")
	c.Crash()
	failing = false
	c.Start()
	c.RunFor(time.Second)
	if message := c.container(1).Reason.Message; checks < 20 || strings.Contains(message, "licence") {
		t.Errorf("after %d checks it says %q", checks, message)
	}
}

func TestACheckThatFailsEveryOtherTimeSeldomRewritesItsGroup(t *testing.T) {
	checks := 0
	c := newCluster(t, oneType, func(o *sim.Options) {
		o.Check = func(check model.DependencyCheck) model.DependenciesChecked {
			checks++
			return model.DependenciesChecked{Group: check.Group, GateErr: []error{nil, errors.New("busy")}[checks%2]}
		}
	})
	c.submit(named("a", 1, time.Hour, func(r *container.Request) { r.Gate = "g" }))
	before := c.store.Commits()
	c.RunFor(10 * time.Minute)
	if commits := c.store.Commits() - before; checks < 200 || commits > 40 {
		t.Errorf("%d checks made %d commits", checks, commits)
	}
}

func TestAGateIsNotAskedAboutWhatIsHeld(t *testing.T) {
	var asked [][]int
	c := newCluster(t, oneType+"pool: {max_nodes: 0}", func(o *sim.Options) {
		o.Check = func(check model.DependencyCheck) model.DependenciesChecked {
			asked = append(asked, check.ForGate)
			return model.DependenciesChecked{Group: check.Group, Opened: []int{0, 1}}
		}
	})
	c.submit(named("a", 2, time.Hour, held, func(r *container.Request) { r.Gate = "g" }))
	c.RunFor(time.Hour)
	for id := range container.ID(2) {
		c.change(model.Release, 1+id)
		c.expect(1+id, container.Pending, container.Dependency)
		c.await(1+int(id), container.Queued, time.Minute)
	}
	equal(t, "what was asked", fmt.Sprint(asked), "[[0] [1]]")
}

func TestEachIndexWaitsForItsOwn(t *testing.T) {
	c := newCluster(t, oneType)
	must(t, c.Submit(named("trim", 10, time.Second, held, func(r *container.Request) { r.FirstIndex = 100 }),
		named("align", 3, time.Second, afterEach("trim"), func(r *container.Request) { r.FirstIndex = 104 }),
		named("merge", 1, time.Second, after("align"))).Err)
	c.expect(12, container.Pending, container.Dependency, "index 105 of g-1 (trim)")
	c.change(model.Release, 6)
	c.await(2, container.Complete, 2*bootTime)
	c.expect(12, container.Complete, "")
	c.change(model.Cancel, 7)
	c.expect(11, container.Pending, container.Dependency)
	c.expect(13, container.Cancelled, "", "c-7 (trim), which was cancelled")
	c.expect(14, container.Cancelled, "", "c-13 (align), which was cancelled")
	equal(t, "outcome", c.container(14).Outcome.Code, container.OutcomeDependencyFailed)
}

func TestAHoldAndADependencyAreLiftedApart(t *testing.T) {
	c := newCluster(t, oneType)
	must(t, c.Submit(named("a", 1, time.Hour, held), named("b", 3, time.Second, after("a"))).Err)
	equal(t, "held", c.change(model.Hold, 2, 3), 2)
	c.change(model.Release, 3)
	c.expect(3, container.Pending, container.Dependency)
	c.change(model.Release, 3, 1)
	c.await(2, container.Complete, bootTime+time.Hour+time.Second)
	c.expect(2, container.Pending, container.Held)
	c.change(model.Release, 2)
	c.await(4, container.Complete, time.Minute)
}

func TestWhatCannotBeResolvedIsRefusedByName(t *testing.T) {
	c := newCluster(t, oneType)
	c.submit(named("bob's", 2, time.Hour, func(r *container.Request) { r.Owner = "bob" }))
	for want, requests := range map[string][]container.Request{
		`"b" → "c" → "b"`:                   {named("a", 1, 0, after("b")), named("b", 1, 0, afterEach("c")), named("c", 1, 0, after("b"))},
		`"a" → "a"`:                         {named("a", 1, 0, after("a"))},
		`after[1]: "z" is not the name`:     {named("a", 1, 0), named("b", 1, 0, after("a", "z"))},
		`"a" is the name of 2 requests`:     {named("a", 1, 0), named("a", 1, 0), named("b", 1, 0, after("a"))},
		`"a" has the indexes 0 to 1`:        {named("a", 2, 0), named("b", 3, 0, afterEach("a"))},
		`ann has no c-2; it may be another`: {named("a", 1, 0, after("c-2"))},
		`ann has no g-9; it may be another`: {named("a", 1, 0, after("g-9"))},
		`ann has no c-3; it may be another`: {named("a", 1, 0), named("b", 1, 0, after("c-3"))},
	} {
		if err := c.Submit(requests...).Err; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	equal(t, "stored", len(c.sight().containers), 2)
}

func TestAParentThatEndsAfterItWasReadMakesTheSubmissionStale(t *testing.T) {
	c := newCluster(t, oneType)
	c.submit(named("a", 1, time.Hour))
	before, err := c.store.Ancestors(t.Context(), model.Selector{Groups: []container.GroupID{1}})
	must(t, err)
	c.change(model.Cancel)
	r := named("b", 1, time.Hour, after("g-1"))
	c.config.Fill(&r)
	if err := c.Do(model.Submit{Requests: []container.Request{r}, ParentGroups: before}).Err; !errors.Is(err, model.ErrStaleParents) {
		t.Errorf("got %v", err)
	}
}

func TestALongChainIsCancelledInOneCommit(t *testing.T) {
	c := newCluster(t, oneType+"pool: {max_nodes: 0}")
	chain := []container.Request{named("0", 1, time.Hour)}
	for i := range 2000 {
		chain = append(chain, named(fmt.Sprint(i+1), 1, time.Hour, after(fmt.Sprint(i))))
	}
	must(t, c.Submit(chain...).Err)
	before := c.store.Commits()
	c.change(model.Cancel, 1)
	equal(t, "cancelled, and commits", fmt.Sprint(c.in(container.Cancelled), c.store.Commits()-before), "2001 1")
}

// playGraph submits random work that depends on earlier work, ended or not,
// among cancels and crashes. It returns the parents of each container.
func (c *cluster) playGraph(random *rand.Rand) map[container.ID][]container.ID {
	var groups []model.Span
	parents := map[container.ID][]container.ID{}
	for range 40 {
		r, all := named("", 1+random.IntN(3), time.Duration(1+random.IntN(30))*time.Second), []container.ID{}
		var each model.Span
		for i := 0; i < 2 && len(groups) > 0; i++ {
			switch g := groups[max(0, len(groups)-1-random.IntN(6))]; random.IntN(5) {
			case 0:
				r.After, all = append(r.After, g.First.String()), append(all, g.First)
			case 1:
				r.After = append(r.After, g.Group.String())
				for id := range container.ID(g.Count) {
					all = append(all, g.First+id)
				}
			case 2:
				each, r.AfterEach, r.Count = g, g.Group.String(), min(r.Count, g.Count)
			}
		}
		g := c.submit(r)
		for i := range container.ID(g.Count) {
			if parents[g.First+i] = all; each.Count > 0 {
				parents[g.First+i] = append(slices.Clip(all), each.First+i)
			}
		}
		switch groups = append(groups, g); random.IntN(8) {
		case 0:
			c.change(model.Cancel, max(1, g.First-container.ID(random.IntN(6))))
		case 1:
			c.Crash()
			c.Start()
		}
		c.RunFor(time.Duration(random.IntN(20)) * time.Second)
	}
	c.awaitEmpty(5 * time.Hour)
	return parents
}

func TestInAnyGraphAContainerRunsOnlyOnceItsParentsAreComplete(t *testing.T) {
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		outcomes := map[container.OutcomeCode]int{}
		for seed := range uint64(4) {
			c := newClusterOn(t, newDatabase(t), oneType+"pool: {max_nodes: 1}")
			parents := c.playGraph(rand.New(rand.NewPCG(seed, 0)))
			all := c.sight().containers
			for _, child := range all {
				outcomes[child.Outcome.Code]++
				failed := slices.ContainsFunc(parents[child.ID], func(id container.ID) bool { return all[id-1].State != container.Complete })
				early := slices.ContainsFunc(parents[child.ID], func(id container.ID) bool { return child.StartedAt.Before(all[id-1].EndedAt) })
				if child.Attempts > 0 && (failed || early && !child.StartedAt.IsZero()) || !failed && child.Outcome.Code == container.OutcomeDependencyFailed {
					t.Errorf("seed %d: %+v has the parents %v", seed, child, parents[child.ID])
				}
			}
		}
		if len(outcomes) != 3 {
			t.Errorf("the graphs met only %v", outcomes)
		}
	})
}
