package store

import (
	"cmp"
	"context"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// Nodes returns the nodes that are not terminated.
func (s *Store) Nodes(ctx context.Context) ([]api.Node, error) {
	type load struct {
		Node       container.NodeID `db:"node_id"`
		Containers int
		classRow
	}
	var (
		rows  []nodeRow
		loads []load
	)
	err := s.state.read(ctx, func(t tx) (err error) {
		if rows, err = queryAll[nodeRow](ctx, t, selectLiveNodes); err != nil {
			return err
		}
		loads, err = queryAll[load](ctx, t, `SELECT c.node_id, COUNT(*) AS containers,
			SUM(k.cpus) AS cpus, SUM(k.memory) AS memory, SUM(k.disk) AS disk, SUM(k.gpus) AS gpus
			FROM containers c JOIN classes k ON k.id = c.class_id
			WHERE c.state IN ('locked', 'running') AND c.node_id <> 0 GROUP BY c.node_id`)
		return err
	})
	byNode := map[container.NodeID]load{}
	for _, l := range loads {
		byNode[l.Node] = l
	}
	nodes := make([]api.Node, len(rows))
	for i, n := range rows {
		o := n.Offering.value
		nodes[i] = api.Node{ID: n.ID, InstanceID: n.Instance, Type: o.Type, Arch: o.Arch, Zone: o.Zone, Subnet: o.Subnet, Spot: o.Spot,
			Price: money(o.Price - o.Volume.Price), Volume: o.Volume.Size, CostPerHour: money(o.Price),
			State: string(n.State), Held: n.Held, Message: n.Message, Size: cmp.Or(n.Size.value, o.Size),
			Used: byNode[n.ID].resources(), Containers: byNode[n.ID].Containers, CreatedAt: n.Created.time(), Since: n.Since.time()}
		if n.Instance != "" {
			nodes[i].Cost = money(o.Cost(time.Since(n.Created.time())))
		}
	}
	return nodes, err
}
