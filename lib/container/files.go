package container

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/lib/document"
)

const (
	maxStagedCount   = 100_000
	maxExecutorCount = 256
	maxURLBytes      = 8192
)

// An Input is a file or a folder that is put in place before a container starts.
type Input struct {
	URL     string  `json:"url,omitzero"` // see [WithIndex]
	Path    string  `json:"path"`
	Content *string `json:"content,omitzero"` // instead of a URL
}

// An Output is a file or a folder that is stored once a container has run.
type Output struct {
	Path string `json:"path"` // one that ends in a slash is a folder that is there from the start
	URL  string `json:"url"`  // see [WithIndex]
	// PathPrefix makes Path a pattern. Each match goes under URL, less this prefix.
	PathPrefix string `json:"path_prefix,omitzero"`
	Optional   bool   `json:"optional,omitzero"`
}

// An Executor is one of several commands that a container runs in turn, on the same files.
type Executor struct {
	Image       string            `json:"image,omitzero"`
	Command     []string          `json:"command" form:"command"` // it replaces the image's entry point
	Env         map[string]string `json:"env,omitempty"`
	Workdir     string            `json:"workdir,omitzero"`
	Stdin       string            `json:"stdin,omitzero"`
	Stdout      string            `json:"stdout,omitzero"`
	Stderr      string            `json:"stderr,omitzero"`
	IgnoreError bool              `json:"ignore_error,omitzero"`
}

// Commands returns the request's executors, or else its one command as an executor.
func (r *Request) Commands() []Executor {
	if len(r.Executors) > 0 {
		return r.Executors
	}
	return []Executor{{Image: r.Image, Command: r.Command, Env: r.Env, Workdir: r.Workdir}}
}

// FilesAt returns the inputs and outputs of the container with an index. An output
// directly under the root, with no dot in its name, is a folder. A TES task's are as it gave them.
func (r *Request) FilesAt(index int) ([]Input, []Output) {
	if r.Task != "" {
		return r.Inputs, r.Outputs
	}
	inputs, outputs := slices.Clone(r.Inputs), slices.Clone(r.Outputs)
	for i := range inputs {
		inputs[i].URL = WithIndex(inputs[i].URL, index)
	}
	for i := range outputs {
		out := &outputs[i]
		if out.URL = WithIndex(out.URL, index); path.Dir(out.Path) == "/" && path.Ext(out.Path) == "" && out.PathPrefix == "" {
			out.Path += "/" // such as /out
		}
	}
	return inputs, outputs
}

func (r *Request) checkCommands() *document.Error {
	if len(r.Executors) == 0 {
		return r.Commands()[0].check()
	}
	if len(r.Command)+len(r.Env) > 0 || r.Image != "" || r.Workdir != "" {
		return document.Errorf("executors", "each has its own image, command, env and workdir; remove those of the request")
	}
	return checkEach("executors", r.Executors, maxExecutorCount, Executor.check)
}

func (e Executor) check() *document.Error {
	if len(e.Command) == 0 || e.Command[0] == "" {
		return document.Errorf("command", `required; give the program and its arguments, as in ["echo", "hello"]`)
	}
	return cmp.Or(checkImage(e.Image), checkCommand(e.Command), checkPairs("env", e.Env, maxWordBytes), checkAbsolute("workdir", e.Workdir),
		checkStream("stdin", e.Stdin), checkStream("stdout", e.Stdout), checkStream("stderr", e.Stderr))
}

func (r *Request) checkFiles() *document.Error {
	return cmp.Or(
		checkEach("inputs", r.Inputs, maxStagedCount, Input.check),
		checkEach("outputs", r.Outputs, maxStagedCount, Output.check),
		checkEach("volumes", r.Volumes, maxFileCount, func(volume string) *document.Error { return checkPlace("", volume) }),
	)
}

func (in Input) check() *document.Error {
	if (in.URL == "") == (in.Content == nil) {
		return document.Errorf("url", "give either a url or content")
	}
	return cmp.Or(checkText("url", in.URL, maxURLBytes), checkPlace("path", in.Path))
}

func (out Output) check() *document.Error {
	switch {
	case out.URL == "":
		return document.Errorf("url", "required; say where it is to be stored")
	case out.PathPrefix == "" && strings.ContainsAny(out.Path, "*?"):
		return document.Errorf("path_prefix", "required, since the path has a wildcard; give the part of each match to leave out of its URL")
	case !strings.HasPrefix(out.Path, out.PathPrefix):
		return document.Errorf("path_prefix", "%q is not the start of the path, %q", out.PathPrefix, out.Path)
	case strings.Contains(out.PathPrefix, `\`):
		return document.Errorf("path_prefix", "%q has a backslash; brackets need none here, and a folder whose name has one cannot be a prefix", out.PathPrefix)
	}
	return cmp.Or(checkText("url", out.URL, maxURLBytes), checkPlace("path", out.Path))
}

func checkAbsolute(field, name string) *document.Error {
	if name != "" && !path.IsAbs(name) {
		return document.Errorf(field, "%q is not an absolute path; begin it with /", name)
	}
	return checkText(field, name, maxPathBytes)
}

func checkStream(field, name string) *document.Error {
	if name == "" {
		return nil
	}
	return checkPlace(field, name)
}

// CanStage reports whether a file can be put at an absolute path of a container: whether that is not the system's own.
func CanStage(name string) bool {
	top, _, _ := strings.Cut(path.Clean("/" + name)[1:], "/")
	return top != "" && top != "proc" && top != "sys" && top != "dev"
}

func checkPlace(field, name string) *document.Error {
	switch {
	case name == "":
		return document.Errorf(field, "required; give an absolute path in the container")
	case path.IsAbs(name) && !CanStage(name):
		return document.Errorf(field, "%q is the system's own; name something else, such as /data", name)
	}
	return checkAbsolute(field, name)
}

func checkEach[T any](field string, items []T, most int, check func(T) *document.Error) *document.Error {
	if len(items) > most {
		return document.Errorf(field, "there are %d; the most is %d", len(items), most)
	}
	for i, item := range items {
		if problem := check(item); problem != nil {
			return problem.Under(fmt.Sprintf("%s[%d]", field, i))
		}
	}
	return nil
}
