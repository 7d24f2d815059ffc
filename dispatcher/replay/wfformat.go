package replay

// This file reads WfFormat, the format of WfCommons. Up to version 1.4, a file has
// one list of tasks, which refer to each other by name. From 1.5 it lists each
// task twice, by id: once with its dependencies, and once with what happened when
// it ran. The versions are told apart by their fields, since some tools write a
// schemaVersion that does not match the rest of the file.

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/lib/container"
)

// A wfFile is the part of a WfFormat file that a replay uses. Tasks are decoded
// one by one, so that an error can name the task.
type wfFile struct {
	Workflow struct {
		Jobs          []json.RawMessage `json:"jobs"`  // up to 1.2
		Tasks         []json.RawMessage `json:"tasks"` // 1.3 and 1.4
		Specification wfTaskList        `json:"specification"`
		Execution     wfTaskList        `json:"execution"`
	} `json:"workflow"`
}

type wfTaskList struct {
	Tasks []json.RawMessage `json:"tasks"`
}

// A wfTask has the fields of a task in any version and in either list.
type wfTask struct {
	ID       string   `json:"id"`
	Name     string   `json:"name"`
	Parents  []string `json:"parents"`
	Children []string `json:"children"`
	Command  struct {
		Program string `json:"program"`
	} `json:"command"`

	AvgCPU float64 `json:"avgCPU"` // in percent of one core

	// The second of each pair is the older name.
	RuntimeInSeconds *float64 `json:"runtimeInSeconds"`
	Runtime          *float64 `json:"runtime"`
	CoreCount        float64  `json:"coreCount"`
	Cores            float64  `json:"cores"`
	MemoryInBytes    float64  `json:"memoryInBytes"`
	MemoryInKB       float64  `json:"memory"`

	// key is what identifies the task in its version: its id or its name.
	key string
}

// bytesPerKB is what WfCommons's own migration tool takes a KB to be.
const bytesPerKB = 1000

// readWfFormat returns a job for each task, which is submitted when the task's parents have ended.
func readWfFormat(r io.Reader) ([]job, error) {
	text, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	var file wfFile
	if err := json.Unmarshal(text, &file); err != nil {
		return nil, explainJSONError(text, err)
	}
	tasks, err := file.tasks()
	if err != nil {
		return nil, err
	}

	jobs := make([]job, len(tasks))
	for i := range tasks {
		jobs[i], err = tasks[i].job()
		if err != nil {
			return nil, fmt.Errorf("task %q: %w", tasks[i].key, err)
		}
	}
	if err := linkTasks(tasks, jobs); err != nil {
		return nil, err
	}
	return jobs, checkAcyclic(jobs)
}

// tasks returns each task once, with all that the file says about it.
func (f *wfFile) tasks() ([]wfTask, error) {
	w := &f.Workflow
	switch {
	case len(w.Specification.Tasks) > 0:
		return f.joinedTasks()
	case len(w.Tasks) > 0:
		return decodeNamedTasks("workflow.tasks", w.Tasks)
	case len(w.Jobs) > 0:
		return decodeNamedTasks("workflow.jobs", w.Jobs)
	default:
		return nil, errors.New("workflow.specification.tasks is missing or empty, and so are " +
			"workflow.tasks and workflow.jobs; berth reads WfFormat 1.0 to 1.5")
	}
}

// joinedTasks joins the two lists of version 1.5.
func (f *wfFile) joinedTasks() ([]wfTask, error) {
	tasks, err := decodeTasks("workflow.specification.tasks", f.Workflow.Specification.Tasks)
	if err != nil {
		return nil, err
	}
	executions, err := decodeTasks("workflow.execution.tasks", f.Workflow.Execution.Tasks)
	if err != nil {
		return nil, err
	}
	executionByKey := map[string]wfTask{}
	for _, execution := range executions {
		executionByKey[execution.key] = execution
	}

	for i, specified := range tasks {
		task, ok := executionByKey[specified.key]
		if !ok {
			return nil, fmt.Errorf("task %q is not in workflow.execution.tasks, so its runtime is not known", specified.key)
		}
		task.Name = specified.Name
		task.Parents = specified.Parents
		task.Children = specified.Children
		tasks[i] = task
	}
	return tasks, nil
}

// decodeNamedTasks decodes the list of a version up to 1.4. Some tools give many
// tasks one name. Those are told apart by their ids, and the others by their names.
func decodeNamedTasks(path string, list []json.RawMessage) ([]wfTask, error) {
	tasks, err := decodeTasks(path, list)
	if err != nil {
		return nil, err
	}
	uses := map[string]int{}
	for i := range tasks {
		uses[tasks[i].Name]++
	}
	for i := range tasks {
		if task := &tasks[i]; task.Name != "" && uses[task.Name] == 1 {
			task.key = task.Name
		}
	}
	return tasks, nil
}

func decodeTasks(path string, list []json.RawMessage) ([]wfTask, error) {
	tasks := make([]wfTask, len(list))
	for i, text := range list {
		// Decoding goes on past a field of the wrong type, so the task can be named even then.
		task := &tasks[i]
		err := json.Unmarshal(text, task)
		task.key = cmp.Or(task.ID, task.Name)

		switch {
		case err != nil && task.key != "":
			return nil, fmt.Errorf("task %q: %w", cmp.Or(task.ID, task.Name), explainJSONError(text, err))
		case err != nil:
			return nil, fmt.Errorf("%s[%d]: %w", path, i, explainJSONError(text, err))
		case task.key == "":
			return nil, fmt.Errorf("%s[%d]: the task has no id and no name; give it one", path, i)
		}
	}
	return tasks, nil
}

// linkTasks gives each task's job its parents. A dependency may be written at either end, or at both.
func linkTasks(tasks []wfTask, jobs []job) error {
	positions := map[string]int{}
	for i := range tasks {
		if _, duplicate := positions[tasks[i].key]; duplicate {
			return fmt.Errorf("task %q is given twice", tasks[i].key)
		}
		positions[tasks[i].key] = i
	}
	// Some tools refer to a task by its id even in the older versions.
	for i := range tasks {
		if _, taken := positions[tasks[i].ID]; !taken && tasks[i].ID != "" {
			positions[tasks[i].ID] = i
		}
	}

	for i := range tasks {
		task := &tasks[i]
		for _, key := range task.Parents {
			parent, ok := positions[key]
			if !ok {
				return fmt.Errorf("task %q has the parent %q, which is not a task", task.key, key)
			}
			jobs[i].submitAfter = append(jobs[i].submitAfter, parent)
		}
		for _, key := range task.Children {
			child, ok := positions[key]
			if !ok {
				return fmt.Errorf("task %q has the child %q, which is not a task", task.key, key)
			}
			jobs[child].submitAfter = append(jobs[child].submitAfter, i)
		}
	}
	for i := range jobs {
		slices.Sort(jobs[i].submitAfter)
		jobs[i].submitAfter = slices.Compact(jobs[i].submitAfter)
	}
	return nil
}

// job returns the task's job, without its dependencies.
func (t *wfTask) job() (job, error) {
	if err := t.check(); err != nil {
		return job{}, err
	}
	cpus := cmp.Or(t.CoreCount, t.Cores, max(1, math.Round(t.AvgCPU/100)))
	size, _ := traceResources(cpus, cmp.Or(t.MemoryInBytes, t.MemoryInKB*bytesPerKB))
	runtime, _ := traceDuration(*cmp.Or(t.RuntimeInSeconds, t.Runtime))
	return job{
		origin:  fmt.Sprintf("task %q", t.key),
		request: container.Request{Count: 1, Resources: size, Name: t.requestName(), Kind: t.kind()},
		runtime: runtime,
	}, nil
}

func (t *wfTask) check() error {
	if t.RuntimeInSeconds == nil && t.Runtime == nil {
		return errors.New("runtimeInSeconds (runtime before WfFormat 1.4) is missing or null; give how long the task ran")
	}
	for _, field := range []struct {
		name  string
		value *float64
		max   float64
	}{
		{"runtimeInSeconds", t.RuntimeInSeconds, maxTraceSeconds},
		{"runtime", t.Runtime, maxTraceSeconds},
		{"coreCount", &t.CoreCount, maxTraceCPUs},
		{"cores", &t.Cores, maxTraceCPUs},
		{"avgCPU", new(max(0, t.AvgCPU)), maxTraceCPUs},
		{"memoryInBytes", &t.MemoryInBytes, maxTraceMemoryBytes},
		{"memory", &t.MemoryInKB, maxTraceMemoryBytes / bytesPerKB},
	} {
		if field.value != nil && (*field.value < 0 || *field.value > field.max) {
			return fmt.Errorf("%s: %g is out of range; it must be from 0 to %.0f", field.name, *field.value, field.max)
		}
	}
	return nil
}

// kind returns the task's program, or "" to have berth derive a kind from the name.
// Nextflow puts a whole script there, and some tools put the task's id.
//
// A kind that stood for one task would let a run that learns from the same trace
// know each task's runtime in advance.
func (t *wfTask) kind() string {
	words := strings.Fields(t.Command.Program)
	if len(words) != 1 || words[0] == t.key || words[0] == t.ID {
		return ""
	}
	return words[0]
}

// wordAndDigit matches a name such as "task7".
var wordAndDigit = regexp.MustCompile(`^[\pL_.-]+[0-9]$`)

// requestName returns the task's name. berth takes a single digit after a word to
// be part of the kind, so that digit is dropped here if the name is also the task's id.
func (t *wfTask) requestName() string {
	if t.Name == t.key && wordAndDigit.MatchString(t.Name) {
		return t.Name[:len(t.Name)-1]
	}
	return t.Name
}
