package container

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"github.com/berth-dispatch/berth/lib/document"
)

// MaxCount is the most containers that one submission may make.
const MaxCount = 1_000_000

const (
	maxNameBytes  = 1024        // of a name, an owner, or a label's key or value
	maxWordBytes  = 128<<10 - 1 // what Linux lets one argument or variable take
	maxLabelCount = 256
	maxPathBytes  = 2048
	maxFileCount  = 256
)

// A Request asks for one group of like containers. Only Command is required.
type Request struct {
	Name        string            `json:"name,omitzero"`
	Image       string            `json:"image,omitzero"`
	Command     []string          `json:"command,omitempty" form:"command"`
	Env         map[string]string `json:"env,omitempty"`
	Workdir     string            `json:"workdir,omitzero"`
	Resources   Resources         `json:"resources,omitzero"`
	Arch        Arch              `json:"arch,omitzero" form:"keyword"`
	Count       int               `json:"count,omitzero" check:"positive"`
	FirstIndex  int               `json:"first_index,omitzero"`
	Priority    int               `json:"priority,omitzero"` // higher goes first
	Spot        *bool             `json:"spot,omitzero"`
	Timeout     Duration          `json:"timeout,omitzero" check:"positive"` // from the start of the process
	MaxAttempts int               `json:"max_attempts,omitzero" check:"positive"`
	Labels      map[string]string `json:"labels,omitempty"`
	Owner       string            `json:"owner,omitzero"` // only an admin may name another
	Hold        bool              `json:"hold,omitzero"`

	// After and AfterEach take ids of the owner's containers or groups, or names of requests in the same submission.
	After     []string `json:"after,omitempty"`
	AfterEach string   `json:"after_each,omitzero"` // each index waits for the same index of this
	WaitFor   []string `json:"wait_for,omitempty"`  // files or S3 objects; see [WithIndex]
	Gate      string   `json:"gate,omitzero"`       // a script that the settings name
	EventLog  string   `json:"event_log,omitzero"`  // a file that gets each change of state

	Inputs    []Input    `json:"inputs,omitempty"`
	Outputs   []Output   `json:"outputs,omitempty"`
	Volumes   []string   `json:"volumes,omitempty"`   // folders that begin empty, and that executors share
	Executors []Executor `json:"executors,omitempty"` // instead of Image, Command, Env and Workdir
	Zones     []string   `json:"zones,omitempty"`     // it runs only in these

	// Task is the TES task that the request was made from, if any. The server alone sets it.
	Task string `json:"-"`
}

// Depends reports whether the request waits for anything but a node.
func (r *Request) Depends() bool {
	return len(r.After)+len(r.WaitFor) > 0 || r.AfterEach != "" || r.Gate != ""
}

// Needs returns what the request asks of a node.
func (r *Request) Needs() Needs {
	return Needs{Resources: r.Resources, Arch: r.Arch, Spot: r.Spot != nil && *r.Spot, Zones: ZonesOf(r.Zones)}
}

// Check returns the first thing that is wrong with the request in itself,
// whatever the cluster, or nil.
func (r *Request) Check() *document.Error {
	switch {
	case r.Count < 0 || r.Count > MaxCount:
		return document.Errorf("count", "must be from 1 to %d; split the work into several submissions", MaxCount)
	case r.FirstIndex < 0:
		return document.Errorf("first_index", "must be 0 or more")
	case r.Resources.GPUs < 0:
		return document.Errorf("resources.gpus", "must be 0 or more")
	}
	return cmp.Or(
		r.checkCommands(),
		r.Arch.Check("arch"),
		CheckName("name", r.Name),
		CheckName("owner", r.Owner),
		r.checkFiles(),
		checkEach("zones", r.Zones, maxFileCount, checkZone),
		CheckLabels(r.Labels),
		r.checkDependencies(),
		checkText("event_log", r.EventLog, maxPathBytes),
	)
}

func (r *Request) checkDependencies() *document.Error {
	if len(r.WaitFor) > maxFileCount {
		return document.Errorf("wait_for", "there are %d; the most is %d", len(r.WaitFor), maxFileCount)
	}
	for i, name := range r.After {
		if problem := CheckName("", name); problem != nil || name == "" {
			return cmp.Or(problem, document.Errorf("", "must not be empty")).Under(fmt.Sprintf("after[%d]", i))
		}
	}
	for i, name := range r.WaitFor {
		problem := checkText("", name, maxPathBytes)
		if strings.Contains(strings.ToLower(WithIndex(name, 0)), "{index") {
			problem = document.Errorf("", "%q has a field that berth does not know; write {index}, or {index:04} to pad it with zeros", name)
		}
		if problem != nil {
			return problem.Under(fmt.Sprintf("wait_for[%d]", i))
		}
	}
	if WithIndex(r.EventLog, 0) != r.EventLog {
		return document.Errorf("event_log", "a request has one log, so its name takes no {index}; each line has the index")
	}
	return cmp.Or(CheckName("after_each", r.AfterEach), CheckName("gate", r.Gate))
}

func checkZone(zone string) *document.Error {
	if zone == "" || strings.ContainsAny(zone, ", ") {
		return document.Errorf("", "%q is not a zone; write one such as us-east-1a", zone)
	}
	return CheckName("", zone)
}

// Check refuses an architecture that is neither empty nor known.
func (a Arch) Check(field string) *document.Error {
	if a == "" || a == AMD64 || a == ARM64 {
		return nil
	}
	return document.Errorf(field, "%q is not an architecture; write amd64 or arm64", a)
}

// CheckName refuses text that cannot be stored as a name.
func CheckName(field, name string) *document.Error { return checkText(field, name, maxNameBytes) }

// CheckLabels refuses labels that cannot be stored or selected by.
func CheckLabels(labels map[string]string) *document.Error {
	if len(labels) > maxLabelCount {
		return document.Errorf("labels", "there are %d; the most is %d", len(labels), maxLabelCount)
	}
	return checkPairs("labels", labels, maxNameBytes)
}

func checkText(field, text string, most int) *document.Error {
	switch {
	case len(text) > most:
		return document.Errorf(field, "is %d bytes long; the most is %d", len(text), most)
	case strings.ContainsRune(text, 0) || strings.ToValidUTF8(text, "") != text:
		return document.Errorf(field, "must be UTF-8 text with no NUL character")
	}
	return nil
}

func checkImage(image string) *document.Error {
	if image == "" {
		return nil
	}
	if _, err := reference.ParseAnyReference(image); err != nil {
		return document.Errorf("image", "%q is not an image name (%v); write one such as ubuntu:24.04", image, err)
	}
	return nil
}

func checkCommand(command []string) *document.Error {
	for i, word := range command {
		if err := checkText("", word, maxWordBytes); err != nil {
			return err.Under(fmt.Sprintf("command[%d]", i))
		}
	}
	return nil
}

func checkPairs(field string, pairs map[string]string, most int) *document.Error {
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			return document.Errorf(field, `%q cannot be a name; it must not be empty or contain "="`, name)
		}
		if err := checkText(field+"."+name, name+"="+pairs[name], most); err != nil {
			return err
		}
	}
	return nil
}
