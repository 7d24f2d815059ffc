package workload

// This file decides which read-only inputs the scheduler counts once on each node.
//
// The containers of a class must share the same inputs. So if each of 10,000
// tasks has a read-only input of its own, sharing them all would make 10,000
// classes, and save nothing. But the first task to use a reference genome looks
// just the same, and its node is best launched with that input counted as shared.
//
// So every read-only input is shared at first. As an owner's classes come to have
// more different lists of shared inputs, an input must have been used more often to
// be shared. Any other input is counted as each container's own disk, which is always safe.

import (
	"slices"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/internal/locality"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	// listsPerDoubling is how many lists an owner adds before an input needs twice as many uses.
	listsPerDoubling = 64

	// maxCountedInputs bounds each generation of the counts of uses.
	maxCountedInputs = 8192
)

// sharing counts the lists of shared inputs that classes have, and how often each input has been used.
type sharing struct {
	classes map[ownersList]int // how many classes have each list
	lists   map[string]int     // how many different lists each owner has

	// When uses is full, it replaces olderUses. An input that is in neither is forgotten.
	uses, olderUses map[locality.Key]int
}

type ownersList struct {
	owner  string
	inputs locality.List
}

func newSharing() sharing {
	return sharing{classes: map[ownersList]int{}, lists: map[string]int{}, uses: map[locality.Key]int{}}
}

// classKeyFor returns the key of the class for a new request, which has the given read-only inputs.
func (s *sharing) classKeyFor(r *container.Request, readOnly locality.List) model.ClassKey {
	key := model.ClassKey{Owner: r.Owner, Priority: r.Priority, Needs: r.Needs(), SharedInputs: readOnly}
	if readOnly == "" {
		return key
	}

	const maxDoublings = 30
	minUses := 1 << min(maxDoublings, s.lists[r.Owner]/listsPerDoubling)
	var common []locality.Item
	for input := range readOnly.All() {
		uses := s.countUses(input.Key, r.Count)
		if uses >= minUses {
			common = append(common, input)
		}
	}
	if s.classes[ownersList{owner: r.Owner, inputs: readOnly}] > 0 {
		return key // It adds no list.
	}

	key.SharedInputs = locality.ListOf(common...)
	if unshared := readOnly.Size() - key.SharedInputs.Size(); unshared > 0 {
		key.Needs.Disk = locality.RoundUpDisk(key.Needs.Disk + unshared)
	}
	return key
}

// sizeOfUnused returns the size of those of the inputs that no earlier request is known to have used.
func (s *sharing) sizeOfUnused(inputs locality.List) container.Bytes {
	var size container.Bytes
	for input := range inputs.All() {
		if s.uses[input.Key] == 0 && s.olderUses[input.Key] == 0 {
			size += input.Size
		}
	}
	return size
}

// countUses counts more containers that use an input, and returns how many have so far.
func (s *sharing) countUses(key locality.Key, containers int) int {
	uses := max(s.uses[key], s.olderUses[key]) + containers
	if len(s.uses) >= maxCountedInputs {
		s.olderUses = s.uses
		s.uses = map[locality.Key]int{}
	}
	s.uses[key] = uses
	return uses
}

func (s *sharing) addClass(k *class) {
	if k.SharedInputs == "" {
		return
	}
	list := ownersList{owner: k.Owner, inputs: k.SharedInputs}
	s.classes[list]++
	if s.classes[list] == 1 {
		s.lists[k.Owner]++
	}
}

func (s *sharing) removeClass(k *class) {
	if k.SharedInputs == "" {
		return
	}
	list := ownersList{owner: k.Owner, inputs: k.SharedInputs}
	s.classes[list]--
	if s.classes[list] > 0 {
		return
	}
	delete(s.classes, list)
	s.lists[k.Owner]--
	if s.lists[k.Owner] == 0 {
		delete(s.lists, k.Owner)
	}
}

// fetchesOf returns the images and the large inputs of a request.
func fetchesOf(r *container.Request, large locality.List) locality.List {
	items := slices.Collect(large.All())
	for _, command := range r.Commands() {
		if command.Image != "" {
			items = append(items, locality.Image(command.Image))
		}
	}
	return locality.ListOf(items...)
}

// Fetches returns the images and the large inputs of an unfinished container.
func (w *Workload) Fetches(id container.ID) locality.List { return w.table.container(id).group.Fetches }

// recordFetched notes that a container's node has its images and inputs.
func (t *table) recordFetched(c *liveContainer) {
	t.Pool.RecordFetched(c.placement.node, c.group.Fetches)
}
