package workload

import "slices"

// FindCycle looks for a cycle in a graph, in which parents[i] lists the
// vertices that vertex i depends on. It returns a path that starts and ends at
// the same vertex, or nil.
//
// It is a depth-first search with an explicit stack, because a workflow can be
// a chain of many thousands of steps.
func FindCycle(parents [][]int) []int {
	const (
		unvisited = iota
		onPath
		finished
	)
	states := make([]int8, len(parents))
	untried := slices.Clone(parents)
	for start := range parents {
		path := []int{start}
		for len(path) > 0 {
			vertex := path[len(path)-1]
			if len(untried[vertex]) == 0 {
				states[vertex] = finished
				path = path[:len(path)-1]
				continue
			}
			states[vertex] = onPath
			parent := untried[vertex][0]
			untried[vertex] = untried[vertex][1:]

			switch states[parent] {
			case onPath:
				return append(path[slices.Index(path, parent):], parent)
			case unvisited:
				path = append(path, parent)
			}
		}
	}
	return nil
}
