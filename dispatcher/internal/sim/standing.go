package sim

import (
	"fmt"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker"
)

// Standing is like nodes that are up when a world begins.
type Standing struct {
	Offering cloud.Offering
	Count    int
}

// standUp adds the starting pool to an empty store, as if an earlier dispatcher had launched it.
func (w *World) standUp(stored *model.Stored) {
	c := w.options.Config
	pool := worker.NewPool(w.now, c, stored.Pool)
	for i, s := range w.options.Pool {
		join := wire.Join{URL: c.AdvertiseURL, Secret: fmt.Sprint("standing-", i)}
		l := pool.Launch(w.now, cloud.LaunchRequest{Token: join.Secret, Offering: s.Offering, Count: s.Count, Join: join.Encode()}, join.Secret)
		pool.Launched(w.now, l.ID(), w.Cloud.Grant(l.Request), nil)
		stored.Pool.LastLaunch = l.ID()
	}
	for _, m := range w.Cloud.News() {
		w.boot(m, 0)
	}
	changes := pool.Flush()
	w.fail(w.store.Commit(w.ctx, &model.Changes{At: w.now, Changes: changes}))
	stored.Pool.Launches, stored.Pool.Nodes = changes.Launches, changes.Nodes
	stored.Pool.LastNode = changes.Nodes[len(changes.Nodes)-1].ID
}
