package workload_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/workload"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

func after(names ...string) container.Request { return container.Request{After: names} }

func TestAfterWaitsForEveryContainerOfEveryParent(t *testing.T) {
	f := newFixture(t)
	f.submit(container.Request{Name: "align", Count: 2}, container.Request{Name: "index"}, after("align", "index"))
	f.wantChanges("c-1..c-2 queued", "c-3 queued", "c-4 pending (dependency)")

	f.exit(3, 0)
	f.wantChanges("c-3 complete (exit)")
	f.exit(1, 0)
	f.wantChanges("c-1 complete (exit)")
	f.exit(2, 0)
	f.wantChanges("c-2 complete (exit)", "c-4 queued")
}

func TestARequestCanDependOnALaterOne(t *testing.T) {
	f := newFixture(t)
	f.submit(after("align"), container.Request{Name: "align"})
	f.wantQueues(queue(2))

	f.exit(2, 0)
	f.wantQueues(queue(1))
}

func TestOneFailureCancelsAllThatDependsOnIt(t *testing.T) {
	f := newFixture(t)
	f.submit(
		container.Request{Name: "align", Count: 2},
		container.Request{Name: "sort", After: []string{"align"}},
		after("sort"),
	)
	f.exit(1, 1)

	out := f.wantChanges("c-1 failed (exit)", "c-3 cancelled (dependency_failed)", "c-4 cancelled (dependency_failed)")
	changes := out.Changes.Transitions
	coretest.Equal(t, "outcome of c-3", changes[1].Outcome.Message, "it waited for c-1 (align), which failed")
	coretest.Equal(t, "outcome of c-4", changes[2].Outcome.Message, "it waited for c-3 (sort), which was cancelled")
	f.wantQueues(queue(2))
}

func TestAfterEachWaitsOnlyForTheParentWithTheSameIndex(t *testing.T) {
	f := newFixture(t)
	f.submit(
		container.Request{Name: "align", Count: 3},                     // c-1 to c-3 have the indexes 0 to 2
		container.Request{AfterEach: "align", Count: 2, FirstIndex: 1}, // c-4 and c-5 have 1 and 2
	)
	f.exit(1, 1)
	f.wantChanges("c-1 failed (exit)")
	f.exit(3, 0)
	f.wantChanges("c-3 complete (exit)", "c-5 queued")
	f.exit(2, 1)
	f.wantChanges("c-2 failed (exit)", "c-4 cancelled (dependency_failed)")
}

// Containers whose outcomes are equal share one stored row.
func TestAfterAMassFailureOnlyTheFirstDependantsAreToldWhichParentFailed(t *testing.T) {
	f := newFixture(t)
	f.submit(container.Request{Name: "align", Count: 1000}, container.Request{AfterEach: "align", Count: 1000})
	f.work.Change(model.Change{Verb: model.Cancel, Match: model.Selector{Groups: []container.GroupID{1}}})
	f.Step.Take()

	f.work.PropagateEndings()
	rows := f.Step.Out.Changes.Transitions
	coretest.Equal(t, "rows", len(rows), 257)
	coretest.Equal(t, "the first", rows[0].Outcome.Message, "it waited for c-1 (align), which was cancelled")
	coretest.Equal(t, "the last", rows[256].Outcome.Message, "it waited for its own index of g-1 (align), which was cancelled")
}

func TestReleaseLiftsAHoldFirstAndSkipsDependenciesOnlyAfterThat(t *testing.T) {
	f := newFixture(t)
	f.submit(container.Request{Name: "align"}, container.Request{After: []string{"align"}, Hold: true})
	f.Step.Take()

	f.change(model.Release, 2)
	f.wantChanges("c-2 pending (dependency)")
	f.change(model.Release, 2)
	f.wantChanges("c-2 queued")

	f.exit(1, 1)
	f.wantQueues(queue(2))
}

func TestAHoldOutlastsTheDependency(t *testing.T) {
	f := newFixture(t)
	f.submit(container.Request{Name: "align"}, container.Request{After: []string{"align"}, Hold: true})
	f.exit(1, 0)
	f.wantQueues()

	f.change(model.Release, 2)
	f.wantQueues(queue(2))
}

func TestDependingOnAGroupThatHasLeftMemory(t *testing.T) {
	ended := model.ParentGroup{Span: model.Span{Group: 1, First: 1, Count: 2}, Owner: "ann", Ended: true}
	ended.Failures = []model.Transition{{First: 2, Last: 2, Status: model.Status{State: container.Failed}}}

	for parent, want := range map[string]string{
		"c-1": "c-3 queued",
		"c-2": "c-3 cancelled (dependency_failed)",
		"g-1": "c-3 cancelled (dependency_failed)",
	} {
		t.Run(parent, func(t *testing.T) {
			f := newFixture(t)
			f.load(model.Stored{LastGroup: 1, LastContainer: 2})
			f.submitAfter([]model.ParentGroup{ended}, after(parent))
			f.wantChanges("c-3 pending (dependency)", want)
		})
	}
}

func TestAParentThatEndedSinceItWasReadMustBeReadAgain(t *testing.T) {
	f := newFixture(t)
	spans := f.submit(container.Request{})
	asRead := model.ParentGroup{Span: spans[0], Owner: "ann"}
	f.exit(1, 1)
	f.work.EndStep()

	_, err := f.trySubmit([]model.ParentGroup{asRead}, after("c-1"))
	if !errors.Is(err, model.ErrStaleParents) {
		t.Fatalf("got the error %v, want %v", err, model.ErrStaleParents)
	}
}

func TestASubmissionWithABadDependencyAddsNothing(t *testing.T) {
	bobsGroup := model.ParentGroup{Span: model.Span{Group: 7, First: 70, Count: 1}, Owner: "bob", Ended: true}
	for name, test := range map[string]struct {
		requests []container.Request
		want     *document.Error
	}{
		"an unknown name": {
			[]container.Request{{}, after("typo")},
			explain.UnknownParentName("typo").Under("containers[1].after[0]"),
		},
		"an ambiguous name": {
			[]container.Request{{Name: "a"}, {Name: "a"}, after("a")},
			explain.AmbiguousParent("a", 2).Under("containers[2].after[0]"),
		},
		"another owner's container": {
			[]container.Request{after("c-70")},
			explain.UnknownParentID("ann", "c-70").Under("containers[0].after[0]"),
		},
		"too few parents for after_each": {
			[]container.Request{{Name: "a", Count: 2}, {AfterEach: "a", Count: 3}},
			document.Errorf("containers[1].after_each",
				`"a" has the indexes 0 to 1, and this request has 0 to 2; each container needs a parent with its own index`),
		},
		"a cycle": {
			[]container.Request{{Name: "a", After: []string{"b"}}, {Name: "b", After: []string{"a"}}},
			document.Errorf("containers[0]",
				`its dependencies form a cycle, so none of them could start: "a" → "b" → "a"; remove one`),
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			_, err := f.trySubmit([]model.ParentGroup{bobsGroup}, test.requests...)
			coretest.Equal[error](t, "error", err, test.want)
			coretest.Equal(t, "output", f.Step.Out, model.Output{})
			coretest.Equal(t, "the next id", f.submit(container.Request{})[0].First, 1)
		})
	}
}

func TestFindCycle(t *testing.T) {
	coretest.Equal(t, "a diamond", workload.FindCycle([][]int{{1, 2}, {3}, {3}, {}}), nil)
	coretest.Equal(t, "its own parent", workload.FindCycle([][]int{{0}}), []int{0, 0})
	coretest.Equal(t, "a path into a cycle", workload.FindCycle([][]int{{1}, {2}, {1}}), []int{1, 2, 1})
}

func TestNamedParentsAreTheIDsAmongTheDependencies(t *testing.T) {
	named := workload.NamedParents([]container.Request{after("align", "c-12"), {AfterEach: "g-3"}})
	coretest.Equal(t, "selector", named, model.Selector{IDs: []container.ID{12}, Groups: []container.GroupID{3}})
}

// wantChecksAt checks which indexes a step at the given time asks about.
func (f *fixture) wantChecksAt(at time.Duration, want ...string) {
	f.t.Helper()
	f.StepAt(at)
	f.work.RequestChecks()
	var got []string
	for _, check := range f.Step.Out.Effects.Checks {
		got = append(got, fmt.Sprintf("%s: files %v, gate %v", check.Group, check.ForFiles, check.ForGate))
	}
	coretest.Equal(f.t, "checks", got, want)
}

func TestAContainerWaitsForItsParentsThenItsFilesThenItsGate(t *testing.T) {
	f := newFixture(t)
	f.submit(
		container.Request{Name: "align"},
		container.Request{Count: 2, After: []string{"align"}, WaitFor: []string{"/in/{index}"}, Gate: "licence"},
	)
	f.wantChecksAt(0)

	f.exit(1, 0)
	f.wantChecksAt(0, "g-2: files [0 1], gate []")
	f.work.HandleChecked(model.DependenciesChecked{Group: 2, Found: []int{1}})

	f.wantChecksAt(2*time.Second, "g-2: files [0], gate [1]")
	f.work.HandleChecked(model.DependenciesChecked{Group: 2, Opened: []int{1}})
	f.wantChanges("c-3 queued")
}

func TestASlowCheckDelaysTheNext(t *testing.T) {
	for took, wantWait := range map[time.Duration]time.Duration{
		time.Second:     2 * time.Second, // dependencies.check_interval
		7 * time.Second: 7 * time.Second,
		time.Minute:     10 * time.Second, // at most five intervals
	} {
		t.Run(took.String(), func(t *testing.T) {
			f := newFixture(t)
			f.submit(container.Request{Gate: "licence"})
			f.wantChecksAt(0, "g-1: files [], gate [0]")
			f.wantChecksAt(took) // one is in flight

			f.work.HandleChecked(model.DependenciesChecked{Group: 1})
			f.wantChecksAt(took)
			coretest.Equal(t, "wake-up", f.Step.Out.Wake, coretest.At(took+wantWait))
			f.wantChecksAt(took+wantWait, "g-1: files [], gate [0]")
		})
	}
}

func TestAnOverdueCheckIsNotRepeatedWhileItStillRuns(t *testing.T) {
	f := newFixture(t)
	f.submit(container.Request{Gate: "licence"})
	f.wantChecksAt(0, "g-1: files [], gate [0]")

	f.work.HandleChecked(model.DependenciesChecked{Group: 1, Overdue: true})
	f.wantChecksAt(time.Hour)
}

func TestAHeldContainerIsNotChecked(t *testing.T) {
	f := newFixture(t)
	f.submit(container.Request{Gate: "licence", Hold: true})
	f.wantChecksAt(0)

	f.change(model.Release, 1)
	f.wantChecksAt(0, "g-1: files [], gate [0]")
}

func TestACheckErrorShowsInTheReasonAndIsReplacedAtMostOnceAMinute(t *testing.T) {
	f := newFixture(t)
	f.submit(container.Request{WaitFor: []string{"/in"}})
	reasonAfter := func(at time.Duration, err error) string {
		f.StepAt(at)
		f.work.HandleChecked(model.DependenciesChecked{Group: 1, FilesErr: err})
		return f.work.ReasonOf(1).Message
	}
	const (
		fix    = "; run berth release to start it anyway"
		failed = "it waits for /in to exist, and the last check failed: "
	)
	coretest.Equal(t, "the first error", reasonAfter(0, errors.New("denied")), failed+"denied"+fix)
	coretest.Equal(t, "another, soon", reasonAfter(59*time.Second, errors.New("timeout")), failed+"denied"+fix)
	coretest.Equal(t, "another, later", reasonAfter(time.Minute, errors.New("timeout")), failed+"timeout"+fix)
	coretest.Equal(t, "no error", reasonAfter(61*time.Second, nil), "it waits for /in to exist"+fix)
}

func TestEachGroupIsCheckedOnItsOwnSchedule(t *testing.T) {
	f := newFixture(t)
	f.submit(container.Request{Gate: "slow"}, container.Request{Gate: "quick"})
	f.wantChecksAt(0, "g-1: files [], gate [0]", "g-2: files [], gate [0]")

	f.work.HandleChecked(model.DependenciesChecked{Group: 2})
	f.StepAt(time.Second)
	f.work.HandleChecked(model.DependenciesChecked{Group: 1})

	f.wantChecksAt(2*time.Second, "g-2: files [], gate [0]")
	f.wantChecksAt(3*time.Second, "g-1: files [], gate [0]")
}
