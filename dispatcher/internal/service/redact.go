package service

// This file removes what a caller without [ReadContent] may not read: commands,
// environments, inline inputs, output, and the credentials that a URL can hold.
//
// The containers of one group can share slices, so each slice is copied before it is changed.

import (
	"encoding/json"
	"slices"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/storage"
)

func redactContainer(c *api.Container) {
	c.Command = nil
	c.Env = nil
	c.Secrets = nil
	c.Executors = nil
	c.Inputs = withoutContent(c.Inputs)
	for i := range c.Inputs {
		c.Inputs[i].URL = storage.Redacted(c.Inputs[i].URL)
	}
}

// redactListing redacts containers that are in order of id. It copies the inputs
// of a group only once, because it can have thousands of containers and thousands of inputs.
func redactListing(containers []api.Container) {
	for i := range containers {
		c := &containers[i]
		if i == 0 || c.Group != containers[i-1].Group {
			redactContainer(c)
			continue
		}
		c.Inputs = nil // so that they are not copied again
		redactContainer(c)
		c.Inputs = containers[i-1].Inputs
	}
}

// redactDetails is like [redactContainer], but keeps the images and paths of
// the executors, because a task cannot be shown without its executors.
func redactDetails(d *ContainerDetails) {
	d.Command = nil
	d.Env = nil
	d.Secrets = nil
	d.Task = redactTask(d.Task)

	d.Executors = slices.Clone(d.Executors)
	for i := range d.Executors {
		d.Executors[i].Command = nil
		d.Executors[i].Env = nil
	}

	d.Inputs = withoutContent(d.Inputs)
	for i := range d.Inputs {
		// Redacting a URL escapes its braces, so {index} has to be filled in first.
		d.Inputs[i].URL = storage.Redacted(container.WithIndex(d.Inputs[i].URL, d.Index))
	}

	d.Record.Executors = slices.Clone(d.Record.Executors)
	for i := range d.Record.Executors {
		d.Record.Executors[i].Stdout = ""
		d.Record.Executors[i].Stderr = ""
	}
}

// withoutContent returns a copy of the inputs without their inline content.
func withoutContent(inputs []container.Input) []container.Input {
	inputs = slices.Clone(inputs)
	for i := range inputs {
		inputs[i].Content = nil
	}
	return inputs
}

// A jsonObject is a JSON object whose fields are kept as they were written.
type jsonObject map[string]json.RawMessage

// redactTask redacts a TES task, which is stored as JSON and repeats the
// request's commands, environments and URLs. It returns "" for text that it
// cannot parse, since that cannot be redacted.
func redactTask(text string) string {
	var task jsonObject
	var lists struct {
		Executors []jsonObject `json:"executors"`
		Inputs    []jsonObject `json:"inputs"`
	}
	if json.Unmarshal([]byte(text), &task) != nil || json.Unmarshal([]byte(text), &lists) != nil || task == nil {
		return ""
	}

	for _, executor := range lists.Executors {
		delete(executor, "command")
		delete(executor, "env")
	}
	for _, input := range lists.Inputs {
		var url string
		if err := json.Unmarshal(input["url"], &url); err == nil {
			input["url"] = encodeJSON(storage.Redacted(url))
		}
	}

	task["executors"] = encodeJSON(lists.Executors)
	task["inputs"] = encodeJSON(lists.Inputs)
	return string(encodeJSON(task))
}

// encodeJSON encodes a value of a type that cannot fail to encode.
func encodeJSON[T string | jsonObject | []jsonObject](value T) json.RawMessage {
	encoded, _ := json.Marshal(value)
	return encoded
}
