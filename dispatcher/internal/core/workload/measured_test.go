package workload_test

import (
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

func TestEachMeasuredAttemptIsStoredOnce(t *testing.T) {
	used := container.Measured{CPUSeconds: 1.5, PeakMemoryBytes: 1 << 30}
	tests := map[string]struct {
		result wire.Result
		want   model.MeasuredEnding
	}{
		"complete":             {wire.Result{Ending: wire.Exited, ExitCode: new(0)}, model.EndedInSuccess},
		"failed":               {wire.Result{Ending: wire.Exited, ExitCode: new(1)}, model.EndedOtherwise},
		"to be run again":      {wire.Result{Ending: wire.Interrupted}, model.EndedOtherwise},
		"out of memory":        {wire.Result{Ending: wire.OutOfMemory}, model.EndedOutOfMemory},
		"a wrapper hid a kill": {wire.Result{Ending: wire.Exited, ExitCode: new(0), HadMemoryKill: true}, model.EndedOutOfMemory},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.submit(container.Request{Command: []string{"true"}})
			node := f.newNode()
			f.run(1, node)

			result := test.result
			result.Measured = &used
			result.Started = f.Step.Now
			f.Step.Now = f.Step.Now.Add(time.Hour)
			result.Ended = f.Step.Now
			f.report(node, attempt(1, 1), result)
			f.report(node, attempt(1, 1), result)

			stored := f.Step.Take().Changes.Measured
			if len(stored) != 1 {
				t.Fatalf("got %d measurements, want 1", len(stored))
			}
			got := stored[0]
			coretest.Equal(t, "ending", got.Ending, test.want)
			coretest.Equal(t, "use", got.Used, used)
			coretest.Equal(t, "time", got.Ran, time.Hour)
			coretest.Equal(t, "costs", []float64{got.Cost, got.CPUsCost, got.MemoryCost}, []float64{0.05, 0.025, 0.025})
		})
	}
}

func TestAnOlderAgentsResultStoresNoMeasurement(t *testing.T) {
	f := newFixture(t)
	f.submit(container.Request{Command: []string{"true"}})
	f.exit(1, 0)
	coretest.Equal(t, "measurements", len(f.Step.Take().Changes.Measured), 0)
}

func (w *watcher) MemoryNeeded(_ model.KindID, peak container.Bytes) { w.peaks = append(w.peaks, peak) }
func (w *watcher) PeakMemories(model.KindID) []container.Bytes       { return w.peaks }

func TestAnOutOfMemoryMessageSaysWhatTheKindHasNeeded(t *testing.T) {
	f := newFixture(t)
	f.submit(container.Request{Command: []string{"true"}, Count: 6})
	node := f.newNode()
	var id container.ID
	end := func(ending wire.Ending, exitCode int, peak container.Bytes) string {
		id++
		f.run(id, node)
		measured := &container.Measured{PeakMemoryBytes: int64(peak * container.GiB)}
		f.report(node, attempt(id, 1), wire.Result{Ending: ending, ExitCode: &exitCode, Message: "it ended", Measured: measured})
		return f.Step.Take().Changes.Transitions[0].Outcome.Message
	}

	coretest.Equal(t, "the first message", end(wire.OutOfMemory, 137, 4), "it ended")
	end(wire.Exited, 0, 3)
	end(wire.Exited, 0, 2)
	coretest.Equal(t, "another failure's message", end(wire.Exited, 1, 4), "it ended")
	coretest.Equal(t, "the later message", end(wire.OutOfMemory, 137, 4),
		"it ended; the last 2 containers of its kind that completed needed up to 3GiB")
}
