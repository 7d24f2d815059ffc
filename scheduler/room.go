package scheduler

import (
	"cmp"
	"fmt"
	"math"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
)

// costSlack absorbs the rounding in a sum of prices.
const costSlack = 1e-9

// A room is an amount of each thing that the pool's limits count.
type room struct {
	nodes int
	cpus  container.CPUs
	cost  float64
}

func unlimited() room { return room{math.MaxInt32, math.MaxInt64 / 2, math.Inf(1)} }

func roomOf(pool config.Pool) room {
	return room{pool.MaxNodes, cmp.Or(pool.MaxCPUs, unlimited().cpus), cmp.Or(pool.MaxCostPerHour, unlimited().cost)}
}

func (r *room) add(n int, o *cloud.Offering) {
	r.nodes += n
	r.cpus += container.CPUs(n) * o.Size.CPUs
	r.cost += float64(n) * o.Price
}

func (r room) plus(other room) room {
	return room{r.nodes + other.nodes, r.cpus + other.cpus, r.cost + other.cost}
}

func (r room) overdrawn() bool { return r.nodes < 0 || r.cpus < 0 || r.cost < -costSlack }

// fits returns how many nodes of the offering there is room for.
func (r room) fits(o *cloud.Offering) int {
	n := int(min(int64(r.nodes), int64(r.cpus/max(1, o.Size.CPUs))))
	if o.Price > 0 {
		n = int(min(float64(n), (r.cost+costSlack)/o.Price))
	}
	return max(0, n)
}

// limitOn names the limit that leaves no room for a node of the offering.
func (p *planner) limitOn(o *cloud.Offering) container.Reason {
	left, fix := p.room, "wait for a slot, or raise it"
	if whole := roomOf(p.Pool); whole.fits(o) == 0 {
		left, fix = whole, "it waits until that is raised"
	} else if p.closed.nodes < 0 {
		fix = "some nodes are held, draining or silent (see berth nodes); " + fix
	}
	switch {
	case left.nodes < 1:
		return container.Reason{Code: container.MaxNodes, Message: fmt.Sprintf(
			"pool.max_nodes is %d, and allows no more nodes; %s", p.Pool.MaxNodes, fix)}
	case left.cpus < o.Size.CPUs:
		return container.Reason{Code: container.MaxCPUs, Message: fmt.Sprintf(
			"pool.max_cpus is %s, and leaves no room for a node of type %s; %s", p.Pool.MaxCPUs, o.Type, fix)}
	default:
		node := o.Type
		if o.Volume.Size > o.Volume.Least {
			node += " with a volume of " + o.Volume.Size.String()
		}
		return container.Reason{Code: container.MaxCost, Message: fmt.Sprintf(
			"pool.max_cost_per_hour is %g, and leaves no room for a node of type %s; %s", p.Pool.MaxCostPerHour, node, fix)}
	}
}
