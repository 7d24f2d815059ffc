package tes

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/storage"
	"github.com/berth-dispatch/berth/lib/wire"
)

// A View is how much of a task is shown.
type View int

// The views.
const (
	Minimal View = iota // its id and its state
	basic
	full
)

// ParseView reads the name of a view.
func ParseView(text string) (View, error) {
	if i := slices.Index([]string{"MINIMAL", "BASIC", "FULL"}, strings.ToUpper(text)); i >= 0 {
		return View(i), nil
	}
	return Minimal, errUnknown
}

// A Viewer is someone who asks for tasks.
type Viewer struct {
	View     View
	Agent    string // its User-Agent
	Redacted bool   // it may not read commands, environments, content or output
}

// Show returns a container as a task, in the basic or the full view.
func (v Viewer) Show(c *store.Detail) Task {
	var t submitted
	if json.Unmarshal([]byte(c.Task), &t) != nil {
		t.Task = native(c)
	}
	t.ID, t.CreationTime = c.ID.String(), c.SubmittedAt.Format(time.RFC3339Nano)
	t.State = StateOf(store.Glance{State: c.State, Reason: c.Reason.Code, Outcome: c.Outcome.Code})
	for i := range min(len(t.Inputs), len(c.Inputs)) {
		in := &t.Inputs[i]
		if in.Type = cmp.Or(typeAt(c.Record.Inputs, i), in.Type); v.Redacted {
			in.URL = storage.Redacted(in.URL)
		} else if v.View == full {
			in.Content = c.Inputs[i].Content
		}
	}
	for i := range t.Outputs {
		t.Outputs[i].Type = cmp.Or(typeAt(c.Record.Outputs, i), t.Outputs[i].Type)
	}
	for i := range t.Executors {
		if v.Redacted {
			t.Executors[i].Command, t.Executors[i].Env = []string{}, nil
		}
	}
	t.Logs = []taskLog{{Logs: v.executorLogs(c), Outputs: v.fileLogs(c), Metadata: metadata(c), StartTime: c.StartedAt, EndTime: c.EndedAt}}
	if v.View == full {
		t.Logs[0].SystemLogs = slices.Concat(standing(c), t.Warnings, c.Record.Warnings)
	}
	return t.Task
}

// native describes a container that was not submitted as a task.
func native(c *store.Detail) Task {
	gigabytes := func(size container.Bytes) float64 { return float64(size) / float64(container.GiB) }
	t := Task{Name: c.Name, Tags: c.Labels, Volumes: c.Volumes, Resources: &resources{Preemptible: &c.Spot, Zones: c.Zones,
		CPUCores: math.Ceil(float64(c.Resources.CPUs) / float64(container.CPU)), RAMGB: gigabytes(c.Resources.Memory), DiskGB: gigabytes(c.Resources.Disk)}}
	request := container.Request{Image: c.Image, Command: c.Command, Env: c.Env, Workdir: c.Workdir, Executors: c.Executors, Inputs: c.Inputs, Outputs: c.Outputs}
	for _, e := range request.Commands() {
		t.Executors = append(t.Executors, executor(e))
	}
	inputs, outputs := request.FilesAt(c.Index)
	for _, in := range inputs {
		t.Inputs = append(t.Inputs, input{URL: in.URL, Path: in.Path})
	}
	for _, out := range outputs {
		t.Outputs = append(t.Outputs, output{URL: out.URL, Path: out.Path})
	}
	return t
}

func typeAt(kinds []wire.Kind, i int) string {
	if i >= len(kinds) {
		return ""
	}
	return map[wire.Kind]string{wire.File: file, wire.Folder: directory}[kinds[i]]
}

func (v Viewer) executorLogs(c *store.Detail) []executorLog {
	logs := []executorLog{}
	for _, e := range c.Record.Executors {
		if v.View != full || v.Redacted {
			e.Stdout, e.Stderr = "", ""
		}
		logs = append(logs, executorLog{StartTime: e.Started.UTC(), EndTime: e.Ended.UTC(), Stdout: e.Stdout, Stderr: e.Stderr, ExitCode: e.ExitCode})
	}
	if len(logs) == 0 && c.ExitCode != nil { // a plain container leaves no record
		logs = append(logs, executorLog{StartTime: c.StartedAt, EndTime: c.EndedAt, ExitCode: *c.ExitCode})
	}
	return logs
}

func (v Viewer) fileLogs(c *store.Detail) []fileLog {
	logs, cromwell := make([]fileLog, len(c.Record.Stored)), strings.HasPrefix(v.Agent, "akka-http")
	for i, f := range c.Record.Stored {
		if logs[i] = (fileLog{URL: f.URL, Path: f.Path}); !cromwell || f.Size <= math.MaxInt32 { // it fails on a larger one, and does without
			logs[i].SizeBytes = strconv.FormatInt(f.Size, 10)
		}
	}
	return logs
}

func metadata(c *store.Detail) map[string]string {
	if c.Node == 0 {
		return nil
	}
	price := c.CostPerHour
	if c.State.Ended() && c.EndedAt.After(c.StartedAt) && !c.StartedAt.IsZero() { // so that price times length is what it cost
		price = c.Cost / c.EndedAt.Sub(c.StartedAt).Hours()
	}
	amount := func(x float64) string { return strconv.FormatFloat(x, 'f', 6, 64) }
	return map[string]string{"node": c.Node.String(), "attempt": strconv.Itoa(c.Attempts), "cost": amount(c.Cost), "vm_price_per_hour_usd": amount(price)}
}

// standing says why a container waits, or how it ended.
func standing(c *store.Detail) []string {
	switch {
	case c.Reason.Code != "":
		return []string{fmt.Sprintf("waiting (%s): %s", c.Reason.Code, c.Reason.Message)}
	case c.State.Ended() && c.State != container.Complete:
		return []string{fmt.Sprintf("%s (%s): %s", c.State, c.Outcome.Code, c.Outcome.Message)}
	default:
		return nil
	}
}
