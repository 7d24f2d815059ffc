package tes

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

const (
	mostTags = 256
	// mostOfAny bounds CPUs and gigabytes, far above any machine's.
	mostOfAny = 1e6
)

// A scalar is a string that a client may have written as a number or a flag.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	if bytes.ContainsAny(data[:1], `"{[n`) {
		return json.Unmarshal(data, (*string)(s))
	}
	*s = scalar(data)
	return nil
}

// Parse reads a task, and ignores the fields that it does not know. It returns
// the tags apart, since they are labels that a request could not give.
func Parse(body []byte) (r container.Request, tags map[string]string, err error) {
	var posted struct {
		Task
		// These are the server's to set, whatever a client sends.
		ID           json.RawMessage `json:"id"`
		State        json.RawMessage `json:"state"`
		Logs         json.RawMessage `json:"logs"`
		CreationTime json.RawMessage `json:"creation_time"`
	}
	if err := document.CheckJSONSize(body); err != nil {
		return r, nil, err
	}
	if err := json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), &posted); err != nil {
		return r, nil, malformed(err)
	}
	t := submitted{Task: posted.Task}
	r = container.Request{Name: t.Name, Volumes: t.Volumes}
	if problem := cmp.Or(t.checkTags(), t.addExecutors(&r), t.addInputs(&r), t.addOutputs(&r), t.addResources(&r)); problem != nil {
		return r, nil, problem
	}
	stored, err := json.Marshal(t)
	r.Task = string(stored)
	return r, t.Tags, err
}

func malformed(err error) *document.Error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return document.Errorf(strings.TrimPrefix(wrong.Field, "Task."), "a JSON %s is not what TES takes here", wrong.Value)
	}
	return document.Errorf("", "this is not valid JSON: %v", err)
}

func (t *submitted) checkTags() (problem *document.Error) {
	if len(t.Tags) > mostTags {
		return document.Errorf("tags", "there are %d; the most is %d", len(t.Tags), mostTags)
	}
	for key, value := range t.Tags {
		problem = cmp.Or(problem, container.CheckName("tags", key), container.CheckName("tags."+key, value))
	}
	return problem
}

func (t *submitted) addExecutors(r *container.Request) *document.Error {
	if len(t.Executors) == 0 {
		return document.Errorf("executors", `required; give one or more, as in [{"image": "ubuntu:24.04", "command": ["echo", "hello"]}]`)
	}
	for i, e := range t.Executors {
		if e.Image == "" {
			return document.Errorf(fmt.Sprintf("executors[%d].image", i), "required; name one such as ubuntu:24.04")
		}
		if e.Stderr == "/dev/stdout" {
			e.Stderr = e.Stdout
		}
		for _, stream := range []*string{&e.Stdin, &e.Stdout, &e.Stderr} {
			if slices.Contains([]string{"/dev/null", "/dev/stdout", "/dev/stderr"}, *stream) {
				*stream = ""
			}
		}
		r.Executors = append(r.Executors, container.Executor(e))
	}
	return nil
}

func checkType(list string, i int, kind string) *document.Error {
	if kind == "" || kind == file || kind == directory {
		return nil
	}
	return document.Errorf(fmt.Sprintf("%s[%d].type", list, i), "%q is neither %s nor %s", kind, file, directory)
}

func (t *submitted) addInputs(r *container.Request) (problem *document.Error) {
	for i, in := range t.Inputs {
		staged := container.Input{URL: in.URL, Path: in.Path}
		if in.Content != nil && (*in.Content != "" || in.URL == "") {
			staged.URL, staged.Content = "", in.Content
		}
		r.Inputs, t.Inputs[i].Content, problem = append(r.Inputs, staged), nil, cmp.Or(problem, checkType("inputs", i, in.Type))
	}
	return problem
}

// addOutputs makes each optional, since engines list what may never be made.
func (t *submitted) addOutputs(r *container.Request) (problem *document.Error) {
	for i, out := range t.Outputs {
		staged := container.Output{Path: out.Path, URL: out.URL, Optional: true}
		if strings.ContainsAny(out.Path, "*?[{") {
			staged.PathPrefix = out.PathPrefix
		}
		r.Outputs, problem = append(r.Outputs, staged), cmp.Or(problem, checkType("outputs", i, out.Type))
		if out.Type == directory && path.Dir(out.Path) == "/" {
			r.Outputs[i].Path += "/"
		}
	}
	return problem
}

func (t *submitted) addResources(r *container.Request) *document.Error {
	given := t.Resources
	if given == nil {
		return nil
	}
	for field, amount := range map[string]float64{"cpu_cores": given.CPUCores, "ram_gb": given.RAMGB, "disk_gb": given.DiskGB} {
		if amount < 0 || amount > mostOfAny {
			return document.Errorf("resources."+field, "%g is out of range", amount)
		}
	}
	// Engines work out these gigabytes from GiB.
	inBytes := func(gigabytes float64) container.Bytes {
		return container.Bytes(math.Ceil(gigabytes*1024)) * container.MiB
	}
	r.Resources = container.Resources{CPUs: container.CPUs(math.Ceil(given.CPUCores * float64(container.CPU))), Memory: inBytes(given.RAMGB), Disk: inBytes(given.DiskGB)}
	r.Spot, r.Zones = given.Preemptible, given.Zones
	for _, key := range slices.Sorted(maps.Keys(given.Parameters)) {
		field, set := "resources.backend_parameters."+key, parameters()[strings.ToLower(key)]
		switch {
		case set != nil:
			if err := set(r, strings.TrimSpace(string(given.Parameters[key]))); err != nil {
				return document.Errorf(field, "%v", err)
			}
		case given.Strict:
			return document.Errorf(field, "not supported; berth takes %s", strings.Join(parameterNames(), ", "))
		default:
			t.Warnings = append(t.Warnings, fmt.Sprintf("the backend parameter %q is not supported, and was ignored", key))
			delete(given.Parameters, key)
		}
	}
	return nil
}

// parameters returns how each backend parameter changes a request.
func parameters() map[string]func(*container.Request, string) error {
	timeout := func(r *container.Request, text string) error {
		if _, err := strconv.ParseUint(text, 10, 32); err == nil {
			text += "s"
		}
		return r.Timeout.UnmarshalText([]byte(text))
	}
	return map[string]func(*container.Request, string) error{
		"gpus":         func(r *container.Request, text string) error { return whole(&r.Resources.GPUs, text, 0) },
		"priority":     func(r *container.Request, text string) error { return whole(&r.Priority, text, math.MinInt32) },
		"max_attempts": func(r *container.Request, text string) error { return whole(&r.MaxAttempts, text, 1) },
		"arch": func(r *container.Request, text string) error {
			r.Arch = container.Arch(strings.ToLower(text))
			return nil
		},
		"timeout":    timeout,
		"time_limit": timeout,
	}
}

func parameterNames() []string { return slices.Sorted(maps.Keys(parameters())) }

func whole(into *int, text string, least int64) error {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < least {
		return fmt.Errorf("%q is not a whole number from %d", text, least)
	}
	*into = int(n)
	return nil
}

// Reword names the field of a task at which its request was refused.
func Reword(problem *document.Error) *document.Error {
	field := strings.TrimPrefix(problem.Field, "containers[0].")
	if strings.HasPrefix(field, "zones") {
		field = "resources." + field
	}
	return &document.Error{Problem: problem.Problem, Field: cmp.Or(map[string]string{
		"resources.cpus": "resources.cpu_cores", "resources.memory": "resources.ram_gb", "resources.disk": "resources.disk_gb",
		"resources.gpus": "resources.backend_parameters.gpus", "arch": "resources.backend_parameters.arch",
	}[field], field)}
}
