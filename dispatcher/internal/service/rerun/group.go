package rerun

import (
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// A Group is one group of replacements.
type Group struct {
	model.RerunGroup
	old   *model.PastGroup
	shape shape
}

// Request makes the group's request from that of the group which it replaces. It moves the labels
// to g.Labels. It returns false if the old group had dependencies, and they could not be read.
func (g *Group) Request(old container.Request) (container.Request, bool) {
	request := old
	request.Resources = g.shape.resources
	request.Priority = g.shape.priority
	request.Hold = g.shape.held

	g.Labels = old.Labels
	request.Labels = nil

	numbering := model.NumberingOf(&old)
	request.Count = 0
	request.FirstIndex = 0
	request.Indexes = make([]int, len(g.Replaces))
	for i, id := range g.Replaces {
		request.Indexes[i] = numbering.IndexAt(int(id - g.old.First))
	}

	g.Parents.NameParentsIn(&request)
	return request, g.old.Dependencies != nil || !old.Depends()
}
