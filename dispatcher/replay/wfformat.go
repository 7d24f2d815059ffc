package replay

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/berth-dispatch/berth/lib/container"
)

// A wfInstance is what a replay needs of WfFormat 1.5.
type wfInstance struct {
	Workflow struct {
		Specification struct {
			Tasks []struct {
				ID      string
				Parents []string
			}
		}
		Execution struct{ Tasks []wfExecution }
	}
}

type wfExecution struct {
	ID               string
	RuntimeInSeconds float64
	AvgCPU           float64 // percent of one core
	CoreCount        float64
	MemoryInBytes    float64
}

// readWfFormat makes each task a job that arrives when its parents end.
func readWfFormat(r io.Reader) ([]job, error) {
	var instance wfInstance
	if err := json.NewDecoder(r).Decode(&instance); err != nil {
		return nil, fmt.Errorf("this is not WfFormat: %w", err)
	}
	tasks := instance.Workflow.Specification.Tasks
	if len(tasks) == 0 {
		return nil, errors.New("workflow.specification.tasks is missing or empty; berth reads WfFormat 1.5")
	}
	places, executions := map[string]int{}, map[string]wfExecution{}
	for i, task := range tasks {
		if _, twice := places[task.ID]; twice {
			return nil, fmt.Errorf("task %q is given twice", task.ID)
		}
		places[task.ID] = i
	}
	for _, e := range instance.Workflow.Execution.Tasks {
		executions[e.ID] = e
	}
	jobs := make([]job, len(tasks))
	for i, task := range tasks {
		e, ok := executions[task.ID]
		if !ok {
			return nil, fmt.Errorf("task %q is not in workflow.execution.tasks, so its runtime is not known", task.ID)
		}
		if jobs[i], ok = e.job(); !ok {
			return nil, fmt.Errorf("task %q has a runtime, CPUs or memory out of range", task.ID)
		}
		for _, id := range task.Parents {
			parent, ok := places[id]
			if !ok {
				return nil, fmt.Errorf("task %q has the parent %q, which is not a task", task.ID, id)
			}
			jobs[i].follows = append(jobs[i].follows, parent)
		}
	}
	return jobs, checkAcyclic(jobs)
}

func (e wfExecution) job() (job, bool) {
	size, sizeOK := resources(cmp.Or(e.CoreCount, max(1, math.Round(e.AvgCPU/100))), e.MemoryInBytes)
	runtime, runtimeOK := seconds(e.RuntimeInSeconds)
	return job{origin: fmt.Sprintf("task %q", e.ID), request: container.Request{Count: 1, Resources: size}, runtime: runtime}, sizeOK && runtimeOK
}
