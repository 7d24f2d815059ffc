package forecast_test

import (
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/forecast"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/step"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	align model.KindID = 1
	split model.KindID = 2

	second = time.Second
)

// A fixture is a forecaster on virtual time. All its containers are ann's, and are on node 1.
type fixture struct {
	*forecast.Forecaster
	t      *testing.T
	step   *step.State
	lastID container.ID
}

func newFixture(t *testing.T) *fixture { return loadFixture(t, &model.Stored{}) }

func loadFixture(t *testing.T, stored *model.Stored) *fixture {
	s := &step.State{Now: coretest.At(0)}
	return &fixture{Forecaster: forecast.Load(s, stored), t: t, step: s}
}

func (f *fixture) pass(d time.Duration) { f.step.Now = f.in(d) }

func (f *fixture) in(d time.Duration) time.Time { return f.step.Now.Add(d) }

// begin puts some containers on the node now.
func (f *fixture) begin(kind model.KindID, count int) []container.ID {
	var ids []container.ID
	for range count {
		f.lastID++
		f.AttemptBegan(model.AttemptOnNode{Container: f.lastID, Kind: kind, Owner: "ann", Node: 1, Placed: f.step.Now})
		ids = append(ids, f.lastID)
	}
	return ids
}

func (f *fixture) end(state container.State, ids ...container.ID) {
	for _, id := range ids {
		f.AttemptEnded(id, state, f.step.Now)
	}
}

// run completes one container for each runtime, one after another.
func (f *fixture) run(kind model.KindID, runtimes ...time.Duration) {
	for _, runtime := range runtimes {
		ids := f.begin(kind, 1)
		f.pass(runtime)
		f.end(container.Complete, ids...)
	}
}

func (f *fixture) queue(owner string, count int, cpus container.CPUs) {
	f.Queued(owner, &container.Needs{Resources: container.Resources{CPUs: cpus * container.CPU}}, count)
}

// endStep returns what is to be stored.
func (f *fixture) endStep() model.Changes {
	f.EndStep()
	return f.step.Take().Changes
}

func (f *fixture) wantRuntime(kind model.KindID, want time.Duration) {
	f.t.Helper()
	coretest.Equal(f.t, "the estimate", f.Runtime(kind), want)
}

// wantEndings checks how long from now each container is expected to end, of those that end within a time.
func (f *fixture) wantEndings(within time.Duration, want ...time.Duration) {
	f.t.Helper()
	var got []time.Duration
	for _, ending := range f.Endings(f.in(within)) {
		got = append(got, ending.At.Sub(f.step.Now))
	}
	coretest.Equal(f.t, "endings", got, want)
}
