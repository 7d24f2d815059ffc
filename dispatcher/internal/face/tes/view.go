package tes

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/service"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// A view is how much of a task is shown.
type view int

const (
	minimalView view = iota // only the id and the state; the default
	basicView               // everything except what only the full view has
	fullView                // also the content of inputs, the executors' output, and system_logs
)

// parseView reads the name of a view, in either case, or its number in the protocol buffer.
func parseView(text string) (view, error) {
	switch strings.ToUpper(text) {
	case "MINIMAL", "0":
		return minimalView, nil
	case "BASIC", "1":
		return basicView, nil
	case "FULL", "2":
		return fullView, nil
	default:
		return minimalView, errors.New("unknown view")
	}
}

// showTask returns a container as a task, in the basic or the full view. The
// service has already removed whatever the caller may not read.
func showTask(c *service.ContainerDetails, view view, userAgent string) task {
	var stored storedTask
	if err := json.Unmarshal([]byte(c.Task), &stored); err != nil {
		stored.task = taskFromContainer(c)
	}

	shown := stored.task
	shown.ID = c.ID.String()
	shown.CreationTime = c.SubmittedAt.Format(time.RFC3339Nano)
	shown.State = stateOf(service.ContainerStatus{State: c.State, Reason: c.Reason.Code, Outcome: c.Outcome.Code})

	for i := range min(len(shown.Inputs), len(c.Inputs)) {
		in := &shown.Inputs[i]
		in.Type = cmp.Or(recordedType(c.Record.Inputs, i), in.Type)
		if view == fullView {
			in.Content = c.Inputs[i].Content
		}
	}
	for i := range shown.Outputs {
		out := &shown.Outputs[i]
		out.Type = cmp.Or(recordedType(c.Record.Outputs, i), out.Type)
	}
	for i, e := range shown.Executors {
		// A command is required, so one that was redacted is shown as empty and not as null.
		if e.Command == nil {
			shown.Executors[i].Command = []string{}
		}
	}

	log := taskLog{
		Logs:      executorLogs(c, view),
		Outputs:   fileLogs(c, userAgent),
		Metadata:  metadata(c),
		StartTime: c.StartedAt,
		EndTime:   c.EndedAt,
	}
	if view == fullView {
		log.SystemLogs = slices.Concat(statusLines(c), stored.Warnings, service.VolumeWarnings(c.Volumes), c.Record.Warnings)
	}
	shown.Logs = []taskLog{log}
	return shown
}

// taskFromContainer describes a container that was not submitted through TES, and so has no stored task.
func taskFromContainer(c *service.ContainerDetails) task {
	described := task{
		Name:    c.Name,
		Tags:    c.Labels,
		Volumes: c.Volumes,
		Resources: &resources{
			CPUCores:    math.Ceil(float64(c.Resources.CPUs) / float64(container.CPU)),
			RAMGB:       toGigabytes(c.Resources.Memory),
			DiskGB:      toGigabytes(c.Resources.Disk),
			Preemptible: &c.Spot,
			Zones:       c.Zones,
		},
	}

	request := container.Request{
		Image:     c.Image,
		Command:   c.Command,
		Env:       c.Env,
		Workdir:   c.Workdir,
		Executors: c.Executors,
		Inputs:    c.Inputs,
		Outputs:   c.Outputs,
	}
	for _, command := range request.Commands() {
		described.Executors = append(described.Executors, executor(command))
	}
	inputs, outputs := request.FilesAt(c.Index)
	for _, in := range inputs {
		described.Inputs = append(described.Inputs, input{URL: in.URL, Path: in.Path})
	}
	for _, out := range outputs {
		described.Outputs = append(described.Outputs, output{URL: out.URL, Path: out.Path})
	}
	return described
}

// recordedType returns what the node found the i-th input or output to be, or "" if that is not known.
func recordedType(kinds []wire.Kind, i int) fileKind {
	if i >= len(kinds) {
		return ""
	}
	switch kinds[i] {
	case wire.File:
		return fileType
	case wire.Folder:
		return directoryType
	default:
		return ""
	}
}

func executorLogs(c *service.ContainerDetails, view view) []executorLog {
	logs := []executorLog{}
	for _, record := range c.Record.Executors {
		log := executorLog{StartTime: record.Started.UTC(), EndTime: record.Ended.UTC(), ExitCode: record.ExitCode}
		if view == fullView {
			log.Stdout = record.Stdout
			log.Stderr = record.Stderr
		}
		logs = append(logs, log)
	}

	// A container with a single plain command leaves no record, so its log is made from the container itself.
	if len(logs) == 0 && c.ExitCode != nil {
		logs = append(logs, executorLog{StartTime: c.StartedAt, EndTime: c.EndedAt, ExitCode: *c.ExitCode})
	}
	return logs
}

func fileLogs(c *service.ContainerDetails, userAgent string) []fileLog {
	// Cromwell fails on a size that does not fit in 32 bits, but accepts a log with no size.
	isCromwell := strings.HasPrefix(userAgent, "akka-http")

	logs := make([]fileLog, len(c.Record.Stored))
	for i, file := range c.Record.Stored {
		logs[i] = fileLog{URL: file.URL, Path: file.Path}
		if !isCromwell || file.Size <= math.MaxInt32 {
			logs[i].SizeBytes = strconv.FormatInt(file.Size, 10)
		}
	}
	return logs
}

// metadata says where a container ran, what it cost and what it used. It is nil until the container has a node.
func metadata(c *service.ContainerDetails) map[string]string {
	if c.Node == 0 {
		return nil
	}

	// Engines multiply the price by the running time. Once the container has
	// ended, report the price that makes that product equal to its real cost.
	pricePerHour := c.CostPerHour
	hasRun := !c.StartedAt.IsZero() && c.EndedAt.After(c.StartedAt)
	if c.State.Ended() && hasRun {
		pricePerHour = c.Cost / c.EndedAt.Sub(c.StartedAt).Hours()
	}

	facts := map[string]string{
		"node":                  c.Node.String(),
		"attempt":               strconv.Itoa(c.Attempts),
		"cost":                  formatMoney(c.Cost),
		"vm_price_per_hour_usd": formatMoney(pricePerHour),
	}
	if used := c.Measured; used != nil {
		facts["cpu_seconds"] = strconv.FormatFloat(used.CPUSeconds, 'f', -1, 64)
		facts["peak_memory_bytes"] = strconv.FormatInt(used.PeakMemoryBytes, 10)
		facts["requested_cpus"] = c.Resources.CPUs.String()
		facts["requested_memory_bytes"] = strconv.FormatInt(int64(c.Resources.Memory), 10)
	}
	return facts
}

func formatMoney(amount float64) string {
	const decimals = 6
	return strconv.FormatFloat(amount, 'f', decimals, 64)
}

// statusLines says why a container is waiting, or why it did not complete. Otherwise it is empty.
func statusLines(c *service.ContainerDetails) []string {
	switch {
	case c.Reason.Code != "":
		return []string{fmt.Sprintf("waiting (%s): %s", c.Reason.Code, c.Reason.Message)}
	case c.State.Ended() && c.State != container.Complete:
		return []string{fmt.Sprintf("%s (%s): %s", c.State, c.Outcome.Code, c.Outcome.Message)}
	default:
		return nil
	}
}
