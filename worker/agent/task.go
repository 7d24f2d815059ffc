package agent

import (
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/moby/moby/api/types/mount"

	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/awscreds"
	"github.com/berth-dispatch/berth/worker/agent/internal/stage"
)

// A task is one command for a runtime to run: either a whole attempt, or one
// executor of a [sequence]. It belongs to the attempt's goroutine.
type task struct {
	*wire.Job
	id  wire.Attempt
	dir attemptDir

	// name is the container's name in the engine. It includes the instance ID,
	// because several local agents can share one engine.
	name string

	// mirroredImage is set by the Docker runtime if the image comes from a mirror. See [task.engineImage].
	mirroredImage string

	// gpus holds the indexes of the GPUs that are reserved for the task.
	gpus []int

	// nodeMounts is what the engine needs to give a container the job's Mounts.
	nodeMounts []mount.Mount

	// network is the engine's network mode.
	network string

	// aws serves the credentials of the job's role. It is nil if the job has none.
	aws *awscreds.Endpoint

	// output receives the attempt's output. Writing to it never fails.
	output io.Writer

	// These hide the secrets on the way to output. They are set only if the task has secrets and no streams.
	maskedStdout, maskedStderr io.Writer

	// execs is where exec sessions find the task while it is running.
	execs *execSlot

	// disk is nil if the use of disk space is not watched.
	disk *diskClaim

	// setPhase tells the dispatcher what the task is doing before it starts.
	setPhase func(phase)

	// hadMemoryKill is set by the runtime if the kernel killed any of the task's processes for lack of memory.
	hadMemoryKill bool

	// limitNotes is set by the runtime. It describes the other limits that the task reached, or that could not be applied.
	limitNotes []string

	// The remaining fields are used only for an executor of a sequence.

	area    *stage.Area
	streams *streams

	// isLastExecutor is set if no later executor will need the files that this one changes.
	isLastExecutor bool

	// The Docker runtime sets these two. view is how the container sees area, and
	// collectErr is why outputs could not be copied from the container.
	view       *stagedView
	collectErr error
}

// progressInterval is the minimum time between two reports of a download's progress.
const progressInterval = 500 * time.Millisecond

// A phase describes what a task is doing before it starts, such as pulling its image.
type phase struct {
	message string

	// movedBytes is how much data the phase has transferred so far, if it transfers any.
	movedBytes int64

	activity wire.Activity

	// pull is zero unless the task has had to pull its image.
	pull wire.Pull
}

// hasStagedFiles reports whether the task is an executor of a sequence, and so has an area.
func (t *task) hasStagedFiles() bool {
	return t.area != nil
}

// outputs returns where the task's standard output and standard error go.
func (t *task) outputs() (stdout, stderr io.Writer) {
	if t.maskedStdout != nil {
		return t.maskedStdout, t.maskedStderr
	}
	if t.streams == nil {
		return t.output, t.output
	}
	return &t.streams.stdout, &t.streams.stderr
}

// stdin returns the task's standard input, or nil if it has none.
func (t *task) stdin() *os.File {
	if t.streams == nil {
		return nil
	}
	return t.streams.stdin
}

// env returns the task's environment as NAME=value pairs. berth's own variables
// come last, so that they override any of the job's that have the same name.
func (t *task) env() []string {
	var env []string
	for _, name := range slices.Sorted(maps.Keys(t.Env)) {
		env = append(env, name+"="+t.Env[name])
	}
	return append(env,
		"BERTH_CONTAINER_ID="+t.id.Container.String(),
		"BERTH_INDEX="+strconv.Itoa(t.Index),
		"BERTH_ATTEMPT="+strconv.Itoa(t.id.Number),
	)
}

// gpuIDs returns the task's GPUs in the form that CUDA and container engines expect.
func (t *task) gpuIDs() []string {
	ids := make([]string, len(t.gpus))
	for i, index := range t.gpus {
		ids[i] = strconv.Itoa(index)
	}
	return ids
}
