package queue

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
		if rows, err = all[nodeRow](ctx, t, selectLiveNodes); err != nil {
			return err
		}
		loads, err = all[load](ctx, t, `SELECT c.node_id, COUNT(*) AS containers,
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

// Decisions returns up to limit decisions, oldest first, that follow the cursor
// and were made from since until before until; a zero time is no bound. The
// cursor that it returns is 0 if there are no more.
func (s *Store) Decisions(ctx context.Context, since, until time.Time, cursor int64, limit int) ([]api.Decision, int64, error) {
	var c conditions
	c.and("id > ?", cursor)
	if !since.IsZero() { // ids rise with time, so the scan can start at the first match
		c.and("id >= (SELECT id FROM decisions WHERE at >= ? ORDER BY at, id LIMIT 1)", nanosOf(since))
	}
	if !until.IsZero() {
		c.and("at < ?", nanosOf(until))
	}
	rows, err := all[struct {
		ID                            int64
		At                            nanos
		Action, Reason, Message, Type string
		Count                         int
		Node                          container.NodeID `db:"node_id"`
		First                         container.ID     `db:"first_id"`
		Last                          container.ID     `db:"last_id"`
	}](ctx, s.state.reader, `SELECT * FROM decisions`+c.where()+` ORDER BY id LIMIT ?`, append(c.args, limit+1)...)
	if cursor = 0; len(rows) > limit {
		rows, cursor = rows[:limit], rows[limit-1].ID
	}
	decisions := make([]api.Decision, len(rows))
	for i, d := range rows {
		decisions[i] = api.Decision{At: d.At.time(), Action: d.Action, Reason: d.Reason, Message: d.Message,
			Node: d.Node, Type: d.Type, Count: d.Count, First: d.First, Last: d.Last}
	}
	return decisions, cursor, err
}
