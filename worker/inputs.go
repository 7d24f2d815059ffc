package worker

// This file keeps track of the images and inputs that are on each node.

import "github.com/berth-dispatch/berth/internal/locality"

// Mount counts the read-only inputs of a container that has been assigned to a
// node. Those that no other container there uses are added to [Node.Used].
func (p *Pool) Mount(n *Node, inputs locality.List) {
	p.addUsers(n, 1, inputs)
	// Even while they are still being fetched, this is the node on which they take no more disk.
	p.RecordFetched(n, inputs)
}

// Unmount undoes [Pool.Mount].
func (p *Pool) Unmount(n *Node, inputs locality.List) { p.addUsers(n, -1, inputs) }

func (p *Pool) addUsers(n *Node, containers int, inputs locality.List) {
	if inputs == "" {
		return
	}
	if n.Mounted == nil {
		n.Mounted = &locality.Mounted{}
	}
	n.Used.Disk += n.Mounted.Add(containers, inputs)
	p.markRevised(n)
}

// RecordFetched notes that a node has some images and inputs, because a container that uses them has started there.
func (p *Pool) RecordFetched(n *Node, items locality.List) { p.fetched.Add(n.ID, items, n.Size.Disk) }

// Fetched returns what the nodes are believed to have. The caller must not change it.
func (p *Pool) Fetched() *locality.Index { return &p.fetched }
