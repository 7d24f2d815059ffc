package container

import (
	"path"
	"slices"
	"strings"
)

// An Input is a file or a folder that is put in place before a container starts.
// Unless it is ReadOnly, the container gets a copy, which it may change. Set exactly
// one of URL and Content.
type Input struct {
	// URL is where to fetch it from: an absolute path on the dispatcher's machine, or
	// a file://, s3://, http:// or https:// URL. It must be within storage.allow, and
	// may contain {index}: see [WithIndex].
	URL string `json:"url,omitzero"`

	// Path is the absolute path at which the container sees it.
	Path string `json:"path"`

	// Content is the text of the file. It is a pointer so that an empty file can be given.
	Content *string `json:"content,omitzero"`

	// ReadOnly mounts the input from the node's cache instead of copying it, so the
	// containers on a node share one copy, and none of them can change it. A plain
	// process has no mounts, and gets a copy of its own even so. Nil leaves the choice
	// to [Request.ReadOnlyInputs].
	ReadOnly *bool `json:"read_only,omitzero"`
}

// IsReadOnly reports whether ReadOnly is set to true.
func (in Input) IsReadOnly() bool { return in.ReadOnly != nil && *in.ReadOnly }

// An Output is a file or a folder that is stored once a container has run.
type Output struct {
	// Path is the absolute path in the container. If it ends in a slash it is a
	// folder, and exists when the container starts. So does a path such as /out:
	// see [Request.FilesAt].
	Path string `json:"path"`

	// URL is where to store it: an absolute path on the dispatcher's machine, or a
	// file:// or s3:// URL, or an HTTPS URL of S3. It must be within storage.allow, and may
	// contain {index}: see [WithIndex]. Files with the same names are replaced, and others are left.
	URL string `json:"url"`

	// PathPrefix makes Path a pattern, with *, ?, [a-z], ** and {a,b}. It must be the
	// start of Path. ** matches across folders wherever it stands.
	// Each match is stored under URL, with this prefix removed.
	PathPrefix string `json:"path_prefix,omitzero"`

	// Optional means that it is not an error if the output is missing.
	Optional bool `json:"optional,omitzero"`
}

// FilesAt returns the inputs and outputs of the container with the given index,
// with {index} filled in. It does not change the request.
//
// An output directly under the root with no dot in its name, such as /out, is taken
// for a folder and gets a final slash, unless a stream goes to it. The files of a TES
// task are returned exactly as the task gave them.
func (r *Request) FilesAt(index int) ([]Input, []Output) {
	if r.Task != "" {
		return r.Inputs, r.Outputs
	}

	inputs := slices.Clone(r.Inputs)
	for i := range inputs {
		inputs[i].URL = WithIndex(inputs[i].URL, index)
	}

	outputs := slices.Clone(r.Outputs)
	for i := range outputs {
		out := &outputs[i]
		out.URL = WithIndex(out.URL, index)
		if out.isTopLevelFolder() && !r.sendsStreamTo(out.Path) {
			out.Path += "/"
		}
	}
	return inputs, outputs
}

// sendsStreamTo reports whether a path is an executor's stdout or stderr, and so must be a file.
func (r *Request) sendsStreamTo(name string) bool {
	return slices.ContainsFunc(r.Executors, func(e Executor) bool { return e.Stdout == name || e.Stderr == name })
}

// isTopLevelFolder reports whether the output is like /out: directly under the root,
// with no extension, and not a pattern.
func (out Output) isTopLevelFolder() bool {
	return path.Dir(out.Path) == "/" && path.Ext(out.Path) == "" && out.PathPrefix == ""
}

// CanStage reports whether an input, an output or a volume may be at the given
// absolute path in a container. The root itself, and everything under /proc, /sys
// and /dev, belongs to the system and may not be used.
func CanStage(name string) bool {
	belowRoot := path.Clean("/" + name)[1:]
	top, _, _ := strings.Cut(belowRoot, "/")
	return top != "" && top != "proc" && top != "sys" && top != "dev"
}
