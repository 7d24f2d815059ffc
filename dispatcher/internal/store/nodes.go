package store

import (
	"cmp"
	"context"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// An allocationRow sums up the containers that are on one node.
type allocationRow struct {
	Node       container.NodeID `db:"node_id"`
	Containers int              `db:"containers"`
	resourceColumns
}

// Nodes returns the nodes that are not terminated, in order of id.
func (s *Store) Nodes(ctx context.Context) ([]api.Node, error) {
	var rows []nodeRow
	var allocations []allocationRow
	err := s.state.read(ctx, func(t tx) (err error) {
		rows, err = queryAll[nodeRow](ctx, t, selectLiveNodes)
		if err != nil {
			return err
		}
		allocations, err = queryAll[allocationRow](ctx, t, `
			SELECT c.node_id, COUNT(*) AS containers,
				SUM(k.cpus) AS cpus, SUM(k.memory) AS memory, SUM(k.disk) AS disk, SUM(k.gpus) AS gpus
			FROM containers c
			JOIN classes k ON k.id = c.class_id
			WHERE c.state IN ('locked', 'running') AND c.node_id <> 0
			GROUP BY c.node_id`)
		return err
	})
	if err != nil {
		return nil, err
	}

	byNode := map[container.NodeID]allocationRow{}
	for _, allocation := range allocations {
		byNode[allocation.Node] = allocation
	}
	nodes := make([]api.Node, len(rows))
	for i, row := range rows {
		nodes[i] = row.node(byNode[row.ID])
	}
	return nodes, nil
}

func (r nodeRow) node(allocation allocationRow) api.Node {
	offering := r.Offering.value
	node := api.Node{
		ID:          r.ID,
		InstanceID:  r.Instance,
		Type:        offering.Type,
		Arch:        offering.Arch,
		Zone:        offering.Zone,
		Subnet:      offering.Subnet,
		Spot:        offering.Spot,
		Price:       roundAmount(offering.Price - offering.Volume.Price), // the instance without its volume
		Volume:      offering.Volume.Size,
		CostPerHour: roundAmount(offering.Price),
		State:       string(r.State),
		Held:        r.Held,
		Message:     r.Message,
		Size:        cmp.Or(r.Size.value, offering.Size), // a node has no size of its own until its agent joins
		Used:        allocation.resources(),
		Containers:  allocation.Containers,
		CreatedAt:   r.Created.time(),
		Since:       r.Since.time(),
	}
	if r.Instance != "" {
		node.Cost = roundAmount(offering.Cost(time.Since(node.CreatedAt)))
	}
	return node
}
