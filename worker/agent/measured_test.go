package agent

import (
	"context"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
)

const (
	// touch96MiB needs that much memory for a moment.
	touch96MiB = "dd if=/dev/zero of=/dev/null bs=96M count=1 2>/dev/null"

	// hold48MiB needs that much memory until it is killed, because nothing reads all that dd
	// writes. It adds a byte to the file "held" once it has the memory.
	hold48MiB = "dd if=/dev/zero bs=48M count=1 | { head -c 1 >> held; sleep 200; }"
)

// roomyShell returns a task that has enough memory for these tests.
func (h harness) roomyShell(script string) *task {
	task := h.shell(script)
	task.Resources = container.Resources{CPUs: container.CPU, Memory: 256 * container.MiB}
	return task
}

func (h harness) measure(ctx context.Context, task *task, stopGrace time.Duration) container.Measured {
	h.Helper()
	result, err := run(ctx, h.runtime, task, stopGrace, func(time.Time) {})
	if err != nil || result.Measured == nil {
		h.Fatalf("%q was not measured: %+v (%v)", task.Command, result, err)
	}
	return *result.Measured
}

func (h harness) expectPeak(got container.Measured, atLeast, atMost container.Bytes) {
	h.Helper()
	if peak := got.PeakMemory(); peak < atLeast*container.MiB || peak > atMost*container.MiB {
		h.Errorf("the peak is %s, want %d to %d MiB", peak.Rounded(), atLeast, atMost)
	}
}

// Neither the cache of the file nor the size of the agent may be taken for the task's need.
func testMeasuresNoCache(h harness) {
	task := h.roomyShell("dd if=/dev/zero of=file bs=1M count=100 2>/dev/null; rm file")
	h.expectPeak(h.measure(h.Context(), task, longGrace), 0, 48)
}

// The command is killed with its children, so only samples can have seen them.
func testMeasuresKilledChildren(h harness) {
	// The kernel ends the inner shell once it has used a second of CPU time, however busy the machine is.
	const script = `trap '' TERM; : > held; ` + hold48MiB + ` & ` + hold48MiB + ` &
		until [ $(wc -c < held) = 2 ]; do sleep 0.05; done
		sh -c 'ulimit -t 1; while :; do :; done'; echo ready; wait`

	ctx, stop := context.WithCancelCause(h.Context())
	task := h.roomyShell(script)
	task.output = &outputBuffer{trigger: "ready", onTrigger: func() { stop(errStopped) }}
	got := h.measure(ctx, task, 0)

	h.expectPeak(got, 90, 160)
	if got.CPUSeconds < 0.5 {
		h.Errorf("got %v CPU seconds, want about 1", got.CPUSeconds)
	}
}

func testMeasuresShortPeak(t *testing.T, d *dockerRuntime, _ *realpart.Engine) {
	h := newHarness(t, d, realpart.Image)
	h.expectPeak(h.measure(t.Context(), h.roomyShell(touch96MiB+"; true"), longGrace), 90, 140)
}

func TestAShortPeakOfAPlainProcessIsMeasured(t *testing.T) {
	// This is more than the test's own process has, even with the race detector.
	h := newHarness(t, processRuntime{}, "")
	task := h.shell("dd if=/dev/zero of=/dev/null bs=400M count=1 2>/dev/null; true")
	h.expectPeak(h.measure(t.Context(), task, longGrace), 390, 450)
}

func TestExecutorsAddUpTheirCPUTimeButNotTheirPeaks(t *testing.T) {
	var use sequenceUse
	use.add(wire.Result{Measured: &container.Measured{CPUSeconds: 1, PeakMemoryBytes: 30}, HadMemoryKill: true})
	use.add(wire.Result{Measured: &container.Measured{CPUSeconds: 2, PeakMemoryBytes: 20}})
	use.add(wire.Result{Ending: wire.BadImage})

	var result wire.Result
	use.addTo(&result)
	if want := (container.Measured{CPUSeconds: 3, PeakMemoryBytes: 30}); *result.Measured != want || !result.HadMemoryKill {
		t.Errorf("got %+v in %+v, want %+v and the kill", result.Measured, result, want)
	}

	use.add(wire.Result{Started: time.Now()})
	use.addTo(&result)
	if result.Measured != nil {
		t.Errorf("got %+v, although an executor ran unmeasured", result.Measured)
	}
}
