package replay

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/berth-dispatch/berth/lib/container"
)

// A wfInstance is the part of a WfFormat 1.5 file that a replay uses. The file
// lists each task twice: its dependencies, and what happened when it was run.
type wfInstance struct {
	Workflow struct {
		Specification struct{ Tasks []wfTask }
		Execution     struct{ Tasks []wfExecution }
	}
}

type wfTask struct {
	ID      string
	Name    string
	Parents []string
}

type wfExecution struct {
	ID               string
	Command          struct{ Program string }
	RuntimeInSeconds float64
	AvgCPU           float64 // in percent of one core
	CoreCount        float64
	MemoryInBytes    float64
}

// readWfFormat returns a job for each task, which is submitted when the task's parents have ended.
func readWfFormat(r io.Reader) ([]job, error) {
	var instance wfInstance
	if err := json.NewDecoder(r).Decode(&instance); err != nil {
		return nil, fmt.Errorf("this is not WfFormat: %w", err)
	}
	tasks := instance.Workflow.Specification.Tasks
	if len(tasks) == 0 {
		return nil, errors.New("workflow.specification.tasks is missing or empty; berth reads WfFormat 1.5")
	}

	indexByID := map[string]int{}
	for i, task := range tasks {
		if _, duplicate := indexByID[task.ID]; duplicate {
			return nil, fmt.Errorf("task %q is given twice", task.ID)
		}
		indexByID[task.ID] = i
	}
	executions := map[string]wfExecution{}
	for _, e := range instance.Workflow.Execution.Tasks {
		executions[e.ID] = e
	}

	jobs := make([]job, len(tasks))
	for i, task := range tasks {
		execution, ok := executions[task.ID]
		if !ok {
			return nil, fmt.Errorf("task %q is not in workflow.execution.tasks, so its runtime is not known", task.ID)
		}
		j, err := execution.job()
		if err != nil {
			return nil, err
		}
		j.request.Name = task.Name
		if len(strings.Fields(execution.Command.Program)) == 1 {
			j.request.Kind = execution.Command.Program
		}
		for _, id := range task.Parents {
			parent, ok := indexByID[id]
			if !ok {
				return nil, fmt.Errorf("task %q has the parent %q, which is not a task", task.ID, id)
			}
			j.submitAfter = append(j.submitAfter, parent)
		}
		jobs[i] = j
	}
	return jobs, checkAcyclic(jobs)
}

// job returns the task's job, without its dependencies.
func (e wfExecution) job() (job, error) {
	cpus := e.CoreCount
	if cpus == 0 {
		cpus = max(1, math.Round(e.AvgCPU/100))
	}
	size, sizeOK := traceResources(cpus, e.MemoryInBytes)
	runtime, runtimeOK := traceDuration(e.RuntimeInSeconds)
	if !sizeOK || !runtimeOK {
		return job{}, fmt.Errorf("task %q has a runtime, CPUs or memory out of range", e.ID)
	}
	return job{
		origin:  fmt.Sprintf("task %q", e.ID),
		request: container.Request{Count: 1, Resources: size},
		runtime: runtime,
	}, nil
}
