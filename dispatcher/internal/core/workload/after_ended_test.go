package workload_test

import (
	"testing"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

func afterEnded(names ...string) container.Request { return container.Request{AfterEnded: names} }

func TestAfterEndedWaitsForEveryContainerHoweverItEnds(t *testing.T) {
	f := newFixture(t)
	f.submit(
		container.Request{Name: "align", Count: 3},
		container.Request{Name: "merge", After: []string{"align"}},
		afterEnded("align", "merge"),
	)
	coretest.Equal(t, "reason", f.work.ReasonOf(5).Message,
		"it waits for all of g-1 (align), c-4 (merge) to end, with any outcome; run berth release to start it anyway")

	f.exit(1, 1)
	f.wantChanges("c-1 failed (exit)", "c-4 cancelled (dependency_failed)")
	f.exit(2, 0)
	f.wantChanges("c-2 complete (exit)")
	f.change(model.Cancel, 3)
	f.wantChanges("c-3 cancelled (cancelled)", "c-5 queued")
}

// Each of the containers that end together tells the dependants, which must count their group only once.
func TestAGroupThatEndsAllAtOnceCountsAsOneParent(t *testing.T) {
	f := newFixture(t)
	f.submit(container.Request{Name: "a", Count: 2}, container.Request{Name: "b"}, afterEnded("a", "b"))
	f.Step.Take()

	f.change(model.Cancel, 1, 2)
	f.wantChanges("c-1..c-2 cancelled (cancelled)")
	f.exit(3, 1)
	f.wantChanges("c-3 failed (exit)", "c-4 queued")
}

func TestAParentThatIsStillStoppingHasNotEnded(t *testing.T) {
	f := newFixture(t)
	f.submit(container.Request{Name: "align"}, afterEnded("align"))
	f.run(1, f.newNode())

	f.change(model.Cancel, 1)
	f.wantChanges("c-1 running, cancelling")
}

func TestAfterStillCancelsAContainerThatAlsoHasAfterEnded(t *testing.T) {
	f := newFixture(t)
	both := container.Request{After: []string{"a"}, AfterEnded: []string{"b"}}
	f.submit(container.Request{Name: "a"}, container.Request{Name: "b"}, both)
	coretest.Equal(t, "reason", f.work.ReasonOf(3).Message,
		"it waits for c-1 (a) to complete, and for c-2 (b) to end, with any outcome; run berth release to start it anyway")

	f.exit(2, 1)
	f.wantChanges("c-2 failed (exit)")
	f.exit(1, 1)
	f.wantChanges("c-1 failed (exit)", "c-3 cancelled (dependency_failed)")
}

func TestAfterEndedIsSatisfiedByAFailureThatHasLeftMemory(t *testing.T) {
	ended := model.ParentGroup{Span: model.Span{Group: 1, First: 1, Count: 2}, Owner: "ann", Ended: true}
	ended.Failures = []model.Transition{{First: 2, Last: 2, Status: model.Status{State: container.Failed}}}

	f := newFixture(t)
	f.load(model.Stored{LastGroup: 1, LastContainer: 2})
	f.submitAfter([]model.ParentGroup{ended}, afterEnded("g-1", "c-2"))
	f.wantChanges("c-3 pending (dependency)", "c-3 queued")
}

func TestAfterEndedRefusesUnknownParentsAndCycles(t *testing.T) {
	f := newFixture(t)
	_, err := f.trySubmit(nil, afterEnded("typo"))
	coretest.Equal[error](t, "error", err, explain.UnknownParentName("typo").Under("containers[0].after_ended[0]"))

	cycle := []container.Request{{Name: "a", After: []string{"b"}}, {Name: "b", AfterEnded: []string{"a"}}}
	_, err = f.trySubmit(nil, cycle...)
	coretest.Equal[error](t, "error", err, explain.DependencyCycle(cycle, []int{0, 1, 0}).Under("containers[0]"))
}
