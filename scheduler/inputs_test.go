package scheduler_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/internal/locality"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
)

func TestPolicyWithInputs(t *testing.T) { runCases(t, "testdata/inputs.txt") }

// items reads an option such as key=genome:100GiB,ubuntu. An entry without a size is an image.
func (l line) items(key string) locality.List {
	var items []locality.Item
	for entry := range strings.SplitSeq(l.option(key, ""), ",") {
		name, size, isInput := strings.Cut(entry, ":")
		if isInput {
			items = append(items, locality.Input(name, l.bytes(size)))
		} else if name != "" {
			items = append(items, locality.Image(name))
		}
	}
	return locality.ListOf(items...)
}

// readNodeInputs is for the node that was last added to the snapshot.
func readNodeInputs(l line, s *scheduler.Snapshot) {
	n := &s.Nodes[len(s.Nodes)-1]
	if shared := l.items("shares"); shared != "" {
		n.Mounted = &locality.Mounted{}
		n.Used.Disk += n.Mounted.Add(n.Containers, shared)
	}
	s.Fetched.Add(n.ID, l.items("has"), 1024*container.GiB)
}

// readClassInputs is for the class that was last added to the snapshot.
func readClassInputs(l line, s *scheduler.Snapshot) {
	c := &s.Classes[len(s.Classes)-1]
	c.SharedInputs = l.items("shares")
	c.Needs.Disk += c.SharedInputs.Size()

	waiting := c.Waiting
	ofEarlierClasses := s.Fetches
	s.Fetches = func(id container.ID) locality.List {
		if slices.Contains(waiting, id) {
			return l.items("fetches")
		}
		return ofEarlierClasses(id)
	}
}
