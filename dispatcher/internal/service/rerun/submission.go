package rerun

import (
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

// A Group is one group of replacements.
type Group struct {
	model.RerunGroup
	old   *model.PastGroup
	shape shape
	// diskMayHaveChanged is set if the caller gave a disk, or berth may have added some for a member.
	diskMayHaveChanged bool
}

// OldGroups returns the groups whose requests [Plan.Submission] needs.
func (p *Plan) OldGroups() []container.GroupID {
	ids := make([]container.GroupID, len(p.Groups))
	for i := range p.Groups {
		ids[i] = p.Groups[i].Of
	}
	return ids
}

// Submission returns a request for each planned group. Those are yet to be validated and given their defaults.
func (p *Plan) Submission(oldRequests map[container.GroupID]container.Request) (model.Submit, *document.Error) {
	submit := model.Submit{
		Requests: make([]container.Request, len(p.Groups)),
		Rerun:    &model.Rerun{AsOf: p.Result.Last, Groups: make([]model.RerunGroup, len(p.Groups))},
	}
	for i := range p.Groups {
		g := &p.Groups[i]
		old, found := oldRequests[g.Of]
		lostDependencies := old.Depends() && g.old.Dependencies == nil
		if !found || lostDependencies {
			return model.Submit{}, document.Errorf("", "%s cannot run again, because its request is damaged or "+
				"has just been purged; select only the others, and submit that one anew", g.Replaces[0])
		}
		submit.Requests[i] = g.request(old)
		submit.Rerun.Groups[i] = g.RerunGroup
		submit.Rerun.Groups[i].Labels = old.Labels
	}
	return submit, nil
}

// request makes the group's request from that of the group which it replaces.
func (g *Group) request(old container.Request) container.Request {
	request := old
	request.Resources = g.shape.resources
	if !g.diskMayHaveChanged {
		// The shape's disk can include read-only inputs, which the new submission reserves again.
		request.Resources.Disk = old.Resources.Disk
	}
	request.Priority = g.shape.priority
	request.Hold = g.shape.held
	request.Labels = nil // see [model.RerunGroup.Labels]

	numbering := model.NumberingOf(&old)
	request.Count = 0
	request.FirstIndex = 0
	request.Indexes = make([]int, len(g.Replaces))
	for i, id := range g.Replaces {
		request.Indexes[i] = numbering.IndexAt(int(id - g.old.First))
	}

	g.Parents.NameParentsIn(&request)
	return request
}
