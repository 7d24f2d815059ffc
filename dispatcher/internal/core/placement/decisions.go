package placement

import (
	"slices"

	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
	"github.com/berth-dispatch/berth/worker"
)

// RecordStarts logs one decision for each node that gets any work. It must be
// called before the containers are placed, while an idle node is still idle.
func (p *Planner) RecordStarts(starts []scheduler.Start) {
	var decisions []model.Decision
	indexOf := map[container.NodeID]int{}
	for _, start := range starts {
		i, seen := indexOf[start.Node]
		if !seen {
			i = len(decisions)
			indexOf[start.Node] = i
			decisions = append(decisions, p.newPlacement(start))
		}
		d := &decisions[i]
		d.Count++
		d.First = min(d.First, start.Container)
		d.Last = max(d.Last, start.Container)
	}
	for _, d := range decisions {
		d.Message = explain.Placed(d.Node, d.Count)
		p.step.Record(d)
	}
}

// newPlacement begins the decision for the node of a start.
func (p *Planner) newPlacement(start scheduler.Start) model.Decision {
	node := p.pool.Node(start.Node)
	d := model.Decision{Action: model.ActionReuse, Node: node.ID, Type: node.Offering.Type, First: start.Container}
	switch {
	case node.Joined.Equal(p.step.Now):
		d.Action = model.ActionPlace
		d.Reason = "new_node"
	case node.State == worker.Idle:
		d.Reason = "idle_node"
	default:
		d.Reason = "free_slot"
	}
	return d
}

// RecordExceptions logs the three cases in which work waits although a ready node
// has room for it: the node is too expensive, is making way for a larger one, or
// is reserved for a larger container. Each is logged when it begins, and not again in every pass.
func (p *Planner) RecordExceptions(plan *scheduler.Plan) {
	for _, id := range plan.PassedOver {
		if !slices.Contains(p.passedOver, id) {
			node := p.pool.Node(id)
			p.step.RecordForNode(node, model.ActionPassOver, explain.TooExpensive(node, p.config.Pool.MaxPriceFactor))
		}
	}
	p.passedOver = plan.PassedOver

	for _, id := range plan.Replacing {
		if _, already := slices.BinarySearch(p.replacing, id); !already {
			p.step.RecordForNode(p.pool.Node(id), model.ActionPassOver, explain.TooSmall(p.config.Pool.MaxNodes))
		}
	}
	p.replacing = plan.Replacing

	if plan.Reserved == nil {
		p.reserved = scheduler.Reservation{}
		return
	}
	if *plan.Reserved != p.reserved {
		p.reserved = *plan.Reserved
		p.step.Record(explain.NodeReserved(p.reserved.Node, p.reserved.Container))
	}
}
