package tes

import (
	"encoding/json"
	"fmt"
	"path"
	"strings"

	"github.com/berth-dispatch/berth/dispatcher/internal/service"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

// parseTask converts a task to a request for one container. It warns of fields
// that it does not know. The tags are returned separately, because their rules
// are looser than those for a request's labels.
func parseTask(body []byte) (request container.Request, tags map[string]string, err error) {
	stored, err := decodeTask(body)
	if err != nil {
		return container.Request{}, nil, err
	}

	request, err = stored.convert()
	if err != nil {
		return container.Request{}, nil, err
	}

	encoded, err := json.Marshal(stored)
	if err != nil {
		return container.Request{}, nil, err
	}
	request.Task = string(encoded)
	return request, stored.Tags, nil
}

// convert returns the request that runs the task. It also removes from the task
// what should not be stored with it: the content of inputs, and unsupported parameters.
func (t *storedTask) convert() (container.Request, error) {
	request := container.Request{Name: t.Name, Volumes: t.Volumes}
	if err := service.CheckTags(t.Tags); err != nil {
		return request, err
	}
	if err := t.addExecutors(&request); err != nil {
		return request, err
	}
	if err := t.addInputs(&request); err != nil {
		return request, err
	}
	if err := t.addOutputs(&request); err != nil {
		return request, err
	}
	err := t.addResources(&request)
	return request, err
}

func (t *storedTask) addExecutors(request *container.Request) error {
	if len(t.Executors) == 0 {
		return document.Errorf("executors",
			`required; give one or more, as in [{"image": "ubuntu:24.04", "command": ["echo", "hello"]}]`)
	}
	for i, e := range t.Executors {
		if e.Image == "" {
			return document.Errorf(fmt.Sprintf("executors[%d].image", i), "required; name one such as ubuntu:24.04")
		}
		if e.Stderr == "/dev/stdout" {
			e.Stderr = e.Stdout
		}
		e.Stdin = fileForStream(e.Stdin)
		e.Stdout = fileForStream(e.Stdout)
		e.Stderr = fileForStream(e.Stderr)
		request.Executors = append(request.Executors, container.Executor(e))
	}
	return nil
}

// fileForStream returns the file that a standard stream is redirected to or
// from. Engines name a device when they want no file, and for those it returns "".
func fileForStream(name string) string {
	switch name {
	case "/dev/null", "/dev/stdout", "/dev/stderr":
		return ""
	default:
		return name
	}
}

func (t *storedTask) addInputs(request *container.Request) error {
	for i, in := range t.Inputs {
		if err := checkFileType("inputs", i, in.Type); err != nil {
			return err
		}

		// Content takes the place of a URL, unless it is empty: some clients send "" for no content.
		staged := container.Input{Path: in.Path}
		if in.Content != nil && (*in.Content != "" || in.URL == "") {
			staged.Content = in.Content
		} else {
			staged.URL = in.URL
		}
		request.Inputs = append(request.Inputs, staged)
		t.Inputs[i].Content = nil
	}
	return nil
}

func (t *storedTask) addOutputs(request *container.Request) error {
	for i, out := range t.Outputs {
		if err := checkFileType("outputs", i, out.Type); err != nil {
			return err
		}

		// Every output is optional, because engines list files that a command may never make.
		staged := container.Output{Path: out.Path, URL: out.URL, Optional: true}

		// The specification says to ignore path_prefix unless the path has wildcards.
		if strings.ContainsAny(out.Path, "*?[{") {
			staged.PathPrefix = out.PathPrefix
		}
		// Directly under the root, only a final slash tells the node that an output is a folder.
		if out.Type == directoryType && path.Dir(out.Path) == "/" {
			staged.Path += "/"
		}
		request.Outputs = append(request.Outputs, staged)
	}
	return nil
}

// checkFileType checks the type of the i-th item of the inputs or the outputs.
func checkFileType(list string, i int, given fileKind) error {
	if given == "" || given == fileType || given == directoryType {
		return nil
	}
	return document.Errorf(fmt.Sprintf("%s[%d].type", list, i), "%q is neither %s nor %s", given, fileType, directoryType)
}

// withTaskField rewrites an error about a field of a request, so that it names
// the field of the task that the client wrote. Other errors are unchanged.
func withTaskField(err error) error {
	refusal := *service.AsError(err)
	if refusal.Kind != service.Invalid {
		return err
	}
	refusal.Field = taskField(refusal.Field)
	return &refusal
}

// taskField returns the part of a task that a field of its request came from, so that an error names what the client wrote.
func taskField(requestField string) string {
	switch requestField {
	case "resources.cpus":
		return "resources.cpu_cores"
	case "resources.memory":
		return "resources.ram_gb"
	case "resources.disk":
		return "resources.disk_gb"
	case "resources.gpus":
		return "resources.backend_parameters.gpus"
	case "user", "max_processes", "max_open_files", "arch", "kind", "spot_only":
		return "resources.backend_parameters." + requestField
	case "retry.max":
		return "resources.backend_parameters.retry_max"
	case "retry.memory_factor":
		return "resources.backend_parameters.retry_memory_factor"
	case "spot":
		return "resources.preemptible"
	}
	// An error in one of these may name an item, as in mounts[1].path, but the parameter is a single string.
	// after_ended comes before after, which is a prefix of it.
	for _, parameter := range []string{"instance_types", "after_ended", "after", "secrets", "mounts"} {
		if strings.HasPrefix(requestField, parameter) {
			return "resources.backend_parameters." + parameter
		}
	}
	if strings.HasPrefix(requestField, "retry.exit_codes") {
		return "resources.backend_parameters.retry_exit_codes"
	}
	if strings.HasPrefix(requestField, "zones") {
		return "resources." + requestField
	}
	return requestField
}
