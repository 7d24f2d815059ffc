package workload_test

import (
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

func TestChosenIndexesWaitForTheirOwnParents(t *testing.T) {
	f := newFixture(t)
	f.submit(
		container.Request{Name: "trim", Count: 6, FirstIndex: 1},                     // c-1 to c-6
		container.Request{Name: "align", AfterEach: "trim", Indexes: []int{6, 2, 5}}, // c-7 to c-9 have 2, 5 and 6
		container.Request{AfterEach: "align", Count: 2, FirstIndex: 5},               // c-10 and c-11
	)
	f.exit(3, 1)
	f.wantChanges("c-3 failed (exit)")
	f.exit(5, 0)
	f.wantChanges("c-5 complete (exit)", "c-8 queued")
	f.exit(8, 0)
	f.wantChanges("c-8 complete (exit)", "c-10 queued")
	f.exit(6, 1)
	f.wantChanges("c-6 failed (exit)", "c-9 cancelled (dependency_failed)", "c-11 cancelled (dependency_failed)")
}

func TestAfterEachRefusesAParentThatLacksAChosenIndex(t *testing.T) {
	want := document.Errorf("containers[1].after_each",
		`"a" has no container with the index 4, which this request has; each container needs a parent with its own index`)
	for name, requests := range map[string][]container.Request{
		"the parent has a gap": {{Name: "a", Indexes: []int{3, 5, 6}}, {AfterEach: "a", FirstIndex: 3, Count: 3}},
		"the parent is short":  {{Name: "a", Count: 4}, {AfterEach: "a", Indexes: []int{1, 4}}},
		"both choose":          {{Name: "a", Indexes: []int{1, 3, 9}}, {AfterEach: "a", Indexes: []int{1, 4, 9}}},
	} {
		_, err := newFixture(t).trySubmit(nil, requests...)
		coretest.Equal[error](t, name, err, want)
	}
}

func TestFilesAndGatesAreCheckedByChosenIndex(t *testing.T) {
	f := newFixture(t)
	f.submit(container.Request{Indexes: []int{240, 3, 17}, WaitFor: []string{"/in/{index}"}, Gate: "licence"})
	f.wantChecksAt(0, "g-1: files [3 17 240], gate []")
	f.work.HandleChecked(model.DependenciesChecked{Group: 1, Found: []int{4, 240}})

	f.wantChecksAt(2*time.Second, "g-1: files [3 17], gate [240]")
	f.work.HandleChecked(model.DependenciesChecked{Group: 1, Opened: []int{240}})
	f.wantChanges("c-3 queued")
}
