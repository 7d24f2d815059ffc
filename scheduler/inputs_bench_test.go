package scheduler_test

import (
	"testing"

	"github.com/berth-dispatch/berth/scheduler"
)

// BenchmarkPreferFetched measures a pass that places 50 containers among 1,000 equal nodes.
func BenchmarkPreferFetched(b *testing.B) {
	const pool = "settings pool: {max_nodes: 1000}\ntype c4 price=0.2\n"
	const queue = "queue 50 x cpus=2 fetches=ubuntu,genome:3GiB\n"
	for name, nodes := range map[string]string{
		"no node has anything":   "nodes 1000 x c4 used=2\n",
		"every node has it all":  "nodes 1000 x c4 used=2 has=ubuntu,genome:3GiB\n",
		"no node has everything": "nodes 1 x c4 used=4 has=genome:3GiB\nnodes 99 x c4 used=2\nnodes 900 x c4 used=2 has=ubuntu\n",
	} {
		b.Run(name, func(b *testing.B) {
			s := parseSnapshot(b, pool+nodes+queue)
			s.Index = scheduler.IndexOffers(s.Offers)
			for b.Loop() {
				scheduler.Decide(s)
			}
		})
	}
}
