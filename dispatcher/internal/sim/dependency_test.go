package sim_test

// These tests cover work that waits for other work, for files, or for a gate.

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// recordingReleases appends to counts, for each commit that releases pending containers, how many it releases.
func recordingReleases(counts *[]int) option {
	return observingSteps(func(out *model.Output) {
		released := 0
		for _, t := range out.Changes.Transitions {
			if t.Was == container.Pending && t.State == container.Queued {
				released += int(t.Last-t.First) + 1
			}
		}
		if released > 0 {
			*counts = append(*counts, released)
		}
	})
}

// indexes returns the numbers from first to last.
func indexes(first, last int) []int {
	var all []int
	for i := first; i <= last; i++ {
		all = append(all, i)
	}
	return all
}

// 198 frames wait for one scene. They must be released together, in the commit that records its exit.
// docs/examples/scenarios/slow-release.yaml describes the incident.
func TestAParentReleasesItsChildrenInTheCommitOfItsExit(t *testing.T) {
	var releases []int
	c := newCluster(t, oneType, recordingReleases(&releases))
	c.submit(named("frames", 198, time.Hour, after("scene")), named("scene", 2, time.Minute))
	c.await(2, container.Running, 2*bootTime)
	c.expect(198, container.Pending, container.Dependency, "g-2 (scene)")
	equal(t, "machines while the frames wait", c.machineCount(), 1)

	c.await(2, container.Complete, 2*time.Minute)
	equalSlices(t, "releases", releases, 198)
	c.expect(1, container.Locked, container.Starting) // It took the slot that its parent left.
}

func TestEachReleaseByFilesAGateOrAUserTakesOneCommit(t *testing.T) {
	var (
		releases   []int
		filesFound []int
		gateOpened []int
		lastCheck  model.DependencyCheck
	)
	answerCheck := func(check model.DependencyCheck) model.DependenciesChecked {
		lastCheck = check
		return model.DependenciesChecked{Group: check.Group, Found: filesFound, Opened: gateOpened}
	}
	c := newCluster(t, oneType+"pool: {max_nodes: 0}", recordingReleases(&releases), withDependencyChecks(answerCheck))
	c.submit(named("frames", 300, time.Hour, firstIndex(1), waitFor("/f.{index:04}"), gate("ready")))
	c.RunFor(time.Minute)
	c.expect(7, container.Pending, container.Dependency, "/f.0007 to exist")

	// The gate also names 299, which still waits for its file, and 0 and 301, which are not in the group.
	filesFound = indexes(1, 250)
	gateOpened = append(indexes(1, 31), 0, 299, 301)
	c.RunFor(5 * time.Second)
	c.expect(32, container.Pending, container.Dependency, `the gate "ready" to let index 32 start`)
	equalSlices(t, "indexes whose files are looked for", lastCheck.ForFiles, indexes(251, 300)...)
	equalSlices(t, "indexes that the gate is asked about", lastCheck.ForGate, indexes(32, 250)...)

	// A file that was found stays found, even after a restart.
	c.restart()
	filesFound = nil
	gateOpened = indexes(1, 229)
	c.RunFor(5 * time.Second)

	equal(t, "released by hand", c.change(model.Release), 71)
	equalSlices(t, "releases", releases, 31, 198, 71)
}

func TestAFailingCheckIsTheReasonAndIsTriedAgain(t *testing.T) {
	checks := 0
	failing := true
	c := newCluster(t, oneType, withDependencyChecks(func(check model.DependencyCheck) model.DependenciesChecked {
		checks++
		result := model.DependenciesChecked{Group: check.Group}
		if failing {
			result.GateErr = fmt.Errorf("no licence, try %d", checks)
		}
		return result
	}))
	c.submit(named("a", 1, time.Hour, gate("g")))
	c.RunFor(50 * time.Second)
	c.expect(1, container.Pending, container.Dependency, "no licence, try 1;")

	failing = false
	c.restart()
	c.RunFor(time.Second)
	if checks < 20 {
		t.Errorf("the gate was checked only %d times", checks)
	}
	if message := c.container(1).Reason.Message; strings.Contains(message, "licence") {
		t.Errorf("the check works again, but the reason is still %q", message)
	}
}

func TestACheckThatFailsEveryOtherTimeSeldomRewritesItsGroup(t *testing.T) {
	checks := 0
	c := newCluster(t, oneType, withDependencyChecks(func(check model.DependencyCheck) model.DependenciesChecked {
		checks++
		result := model.DependenciesChecked{Group: check.Group}
		if checks%2 == 1 {
			result.GateErr = errors.New("busy")
		}
		return result
	}))
	c.submit(named("a", 1, time.Hour, gate("g")))
	before := c.store.Commits()
	c.RunFor(10 * time.Minute)
	commits := c.store.Commits() - before
	if checks < 200 || commits > 40 {
		t.Errorf("%d checks made %d commits; want at least 200 checks and at most 40 commits", checks, commits)
	}
}

func TestAGateIsNotAskedAboutWhatIsHeld(t *testing.T) {
	var asked [][]int
	openAll := func(check model.DependencyCheck) model.DependenciesChecked {
		asked = append(asked, check.ForGate)
		return model.DependenciesChecked{Group: check.Group, Opened: []int{0, 1}}
	}
	c := newCluster(t, oneType+"pool: {max_nodes: 0}", withDependencyChecks(openAll))
	group := c.submit(named("a", 2, time.Hour, held, gate("g")))
	c.RunFor(time.Hour)
	for i, id := range idsOf(group) {
		c.change(model.Release, id)
		c.expect(id, container.Pending, container.Dependency)
		c.await(i+1, container.Queued, time.Minute)
	}
	equal(t, "the indexes in each check", fmt.Sprint(asked), "[[0] [1]]")
}

func TestEachIndexWaitsForItsOwnParent(t *testing.T) {
	c := newCluster(t, oneType)
	c.submit(
		named("trim", 10, time.Second, firstIndex(100), held),              // c-1 to c-10
		named("align", 3, time.Second, firstIndex(104), afterEach("trim")), // c-11 to c-13 wait for c-5 to c-7.
		named("merge", 1, time.Second, after("align")),                     // c-14
	)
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

func TestChosenIndexesAreKeptAcrossSubmissionsAndRestarts(t *testing.T) {
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		c := newClusterOn(t, newDatabase(t), oneType)
		c.submit(named("trim", 0, time.Second, onlyIndexes(0, 3, 17, 240), held))       // c-1 to c-4
		c.submit(named("align", 0, time.Second, onlyIndexes(0, 240), afterEach("g-1"))) // c-5 and c-6
		c.restart()
		c.expect(6, container.Pending, container.Dependency, "index 240 of g-1 (trim)")

		c.change(model.Cancel, 2)
		c.change(model.Release, 3, 4)
		c.await(3, container.Complete, 2*bootTime)
		c.expect(5, container.Pending, container.Dependency, "index 0 of g-1 (trim)")
		c.expect(6, container.Complete, "")

		// The parents have all ended, so they are read from the database.
		c.change(model.Cancel, 1)
		c.restart()
		c.submit(named("again", 0, time.Second, onlyIndexes(3, 240), afterEach("g-1"))) // c-7 and c-8
		c.submit(named("one", 0, time.Second, onlyIndexes(17), afterEach("c-3")))       // c-9
		c.await(5, container.Complete, 2*bootTime)
		c.expect(7, container.Cancelled, "", "c-2 (trim), which was cancelled")
	})
}

func TestAfterEndedCarriesOnAcrossRestarts(t *testing.T) {
	c := newCluster(t, oneType)
	report := named("report", 1, time.Second)
	report.AfterEnded = []string{"align", "merge"}
	c.submit(named("align", 2, time.Second, held), named("merge", 1, time.Second, after("align")), report)

	c.change(model.Cancel, 1)
	c.restart()
	c.expect(3, container.Cancelled, "", "c-1 (align), which was cancelled")
	c.expect(4, container.Pending, container.Dependency, "g-1 (align), c-3 (merge) to end")

	c.change(model.Release, 2)
	c.await(2, container.Complete, 2*bootTime)
	c.expect(4, container.Complete, "")
}

func TestAHoldAndADependencyAreReleasedSeparately(t *testing.T) {
	c := newCluster(t, oneType)
	c.submit(named("a", 1, time.Hour, held), named("b", 3, time.Second, after("a")))
	equal(t, "held", c.change(model.Hold, 2, 3), 2)

	// The first release of c-3 lifts its hold, and the second its dependency.
	c.change(model.Release, 3)
	c.expect(3, container.Pending, container.Dependency)
	c.change(model.Release, 3, 1)
	c.await(2, container.Complete, bootTime+time.Hour+time.Second)

	// The parent of c-2 is now complete, but c-2 is still held.
	c.expect(2, container.Pending, container.Held)
	c.change(model.Release, 2)
	c.await(4, container.Complete, time.Minute)
}

func TestADependencyThatCannotBeResolvedIsRefusedByName(t *testing.T) {
	c := newCluster(t, oneType)
	c.submit(named("bob's", 2, time.Hour, ownedBy("bob")))
	refusals := map[string][]container.Request{
		`"b" → "c" → "b"`: {
			named("a", 1, 0, after("b")),
			named("b", 1, 0, afterEach("c")),
			named("c", 1, 0, after("b")),
		},
		`"a" → "a"`:                         {named("a", 1, 0, after("a"))},
		`after[1]: "z" is not the name`:     {named("a", 1, 0), named("b", 1, 0, after("a", "z"))},
		`"a" is the name of 2 requests`:     {named("a", 1, 0), named("a", 1, 0), named("b", 1, 0, after("a"))},
		`"a" has the indexes 0 to 1`:        {named("a", 2, 0), named("b", 3, 0, afterEach("a"))},
		`ann has no c-2; it may be another`: {named("a", 1, 0, after("c-2"))},
		`ann has no g-9; it may be another`: {named("a", 1, 0, after("g-9"))},
		`ann has no c-3; it may be another`: {named("a", 1, 0), named("b", 1, 0, after("c-3"))},
	}
	for want, requests := range refusals {
		if err := c.Submit(requests...).Err; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	equal(t, "stored containers", len(c.storedContainers()), 2)
}

// Parents are read from the database before a submission reaches the core. If
// one ends in between, the core must have the caller read them again.
func TestAParentThatEndsAfterItWasReadMakesTheSubmissionStale(t *testing.T) {
	c := newCluster(t, oneType)
	c.submit(named("a", 1, time.Hour))
	parents, err := c.store.ParentGroups(t.Context(), model.Selector{Groups: []container.GroupID{1}})
	must(t, err)
	c.change(model.Cancel)

	child := named("b", 1, time.Hour, after("g-1"))
	c.config.Fill(&child)
	answer := c.Do(model.Submit{Requests: []container.Request{child}, ParentGroups: parents})
	errorIs(t, "the submission", answer.Err, model.ErrStaleParents)
}

func TestALongChainIsCancelledInOneCommit(t *testing.T) {
	c := newCluster(t, oneType+"pool: {max_nodes: 0}")
	chain := []container.Request{named("0", 1, time.Hour)}
	for i := range 2000 {
		chain = append(chain, named(fmt.Sprint(i+1), 1, time.Hour, after(fmt.Sprint(i))))
	}
	c.submit(chain...)
	before := c.store.Commits()
	c.change(model.Cancel, 1)
	equal(t, "cancelled", c.count(container.Cancelled), 2001)
	equal(t, "commits", c.store.Commits()-before, 1)
}

// A randomGraph is work that depends at random on earlier work, whether or not that has ended.
type randomGraph struct {
	random  *rand.Rand
	groups  []model.Span
	parents map[container.ID][]container.ID
	// mustEnd has each container's parents from after_ended, which are not in parents.
	mustEnd map[container.ID][]container.ID
}

// play submits the graph among cancellations and restarts, and waits until all of it has ended.
func (g *randomGraph) play(c *cluster) {
	for range 40 {
		group := g.submitGroup(c)
		switch g.random.IntN(8) {
		case 0:
			recent := max(1, group.First-container.ID(g.random.IntN(6)))
			c.change(model.Cancel, recent)
		case 1:
			c.restart()
		}
		c.RunFor(time.Duration(g.random.IntN(20)) * time.Second)
	}
	c.awaitEmpty(5 * time.Hour)
}

// submitGroup submits a group with up to two dependencies on recent groups.
func (g *randomGraph) submitGroup(c *cluster) model.Span {
	count := 1 + g.random.IntN(3)
	duration := time.Duration(1+g.random.IntN(30)) * time.Second
	request := work(count, 1, duration)

	var sharedParents []container.ID // from after
	var ownParents []container.ID    // from after_each, by index
	var mustEnd []container.ID       // from after_ended
	for i := 0; i < 2 && len(g.groups) > 0; i++ {
		parent := g.groups[max(0, len(g.groups)-1-g.random.IntN(6))]
		switch g.random.IntN(7) {
		case 0:
			request.After = append(request.After, parent.First.String())
			sharedParents = append(sharedParents, parent.First)
		case 1:
			request.After = append(request.After, parent.Group.String())
			sharedParents = append(sharedParents, idsOf(parent)...)
		case 2:
			request.AfterEach = parent.Group.String()
			request.Count = min(request.Count, parent.Count)
			ownParents = idsOf(parent)
		case 3:
			request.AfterEnded = append(request.AfterEnded, parent.First.String())
			mustEnd = append(mustEnd, parent.First)
		case 4:
			request.AfterEnded = append(request.AfterEnded, parent.Group.String())
			mustEnd = append(mustEnd, idsOf(parent)...)
		}
	}

	group := c.submit(request)
	g.groups = append(g.groups, group)
	for i, id := range idsOf(group) {
		g.mustEnd[id] = mustEnd
		g.parents[id] = slices.Clone(sharedParents)
		if ownParents != nil {
			g.parents[id] = append(g.parents[id], ownParents[i])
		}
	}
	return group
}

// checkOrder checks one container against its parents. all holds every container, in order of id.
func (g *randomGraph) checkOrder(child api.Container, all []api.Container) error {
	allComplete := true
	for _, id := range g.parents[child.ID] {
		if all[id-1].State != container.Complete {
			allComplete = false
		}
	}
	for _, id := range slices.Concat(g.parents[child.ID], g.mustEnd[child.ID]) {
		parent := all[id-1]
		if !child.StartedAt.IsZero() && child.StartedAt.Before(parent.EndedAt) {
			return fmt.Errorf("it started before %s ended", id)
		}
	}
	if !allComplete && child.Attempts > 0 {
		return errors.New("it was given a node, although a parent did not complete")
	}
	if allComplete && child.Outcome.Code == container.OutcomeDependencyFailed {
		return errors.New("its outcome blames a parent, although all completed")
	}
	return nil
}

func TestInAnyGraphAContainerRunsOnlyOnceItsParentsAreComplete(t *testing.T) {
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		outcomes := map[container.OutcomeCode]int{}
		for seed := range uint64(4) {
			c := newClusterOn(t, newDatabase(t), oneType+"pool: {max_nodes: 1}")
			graph := &randomGraph{
				random:  rand.New(rand.NewPCG(seed, 0)),
				parents: map[container.ID][]container.ID{},
				mustEnd: map[container.ID][]container.ID{},
			}
			graph.play(c)
			all := c.storedContainers()
			for _, child := range all {
				outcomes[child.Outcome.Code]++
				if err := graph.checkOrder(child, all); err != nil {
					t.Errorf("seed %d: %v: %+v has the parents %v", seed, err, child, graph.parents[child.ID])
				}
			}
		}
		if len(outcomes) != 3 {
			t.Errorf("want containers that completed, were cancelled, and lost a parent; the outcomes were %v", outcomes)
		}
	})
}
