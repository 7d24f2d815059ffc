package agent

import (
	"os/exec"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
)

func TestProcessRuntime(t *testing.T) {
	testRuntime(t, processRuntime{}, "")
}

func TestProcessSeesOnlyItsOwnGPUs(t *testing.T) {
	h := newHarness(t, processRuntime{}, "")
	task := h.shell("echo $CUDA_VISIBLE_DEVICES")
	task.Resources.GPUs = 2
	task.gpus = []int{1, 3}
	h.expectOutput(task, 0, "1,3\n")
}

func TestChildThatLeavesItsProcessGroupIsKilled(t *testing.T) {
	if _, err := exec.LookPath("setsid"); err != nil {
		realpart.Missing(t, "the setsid program")
	}

	t.Run("when it holds the output open", func(t *testing.T) {
		h := newHarness(t, processRuntime{}, "")
		seconds := uniqueSeconds()

		// The task waits for the file "left", which shows that the child has left the group.
		task := h.shell("setsid sh -c ': > left; exec sleep " + seconds + "' & until [ -e left ]; do :; done")
		h.expectOutput(task, 0, "")
		h.expectNoProcessWith(seconds)
	})

	t.Run("when the task is stopped", func(t *testing.T) {
		h := newHarness(t, processRuntime{}, "")
		seconds := uniqueSeconds()

		task := h.shell("setsid sleep " + seconds + " >/dev/null 2>&1 & wait")
		task.Timeout = container.Duration(500 * time.Millisecond)
		h.expectEnding(t.Context(), task, wire.TimedOut, 143)
		h.expectNoProcessWith(seconds)
	})
}
