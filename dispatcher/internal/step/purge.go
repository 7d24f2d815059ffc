package step

import "github.com/berth-dispatch/berth/lib/container"

// Purge removes containers whose groups ended long ago.
type Purge struct {
	Runs   []PurgeRun
	States map[container.State]int // of all that the runs hold
}

// A PurgeRun is consecutive containers, and the groups of which they are the last.
type PurgeRun struct {
	First, Last           container.ID
	FirstGroup, LastGroup container.GroupID // none, if LastGroup is the lower
}

func (e Purge) apply(c *Core) Answer {
	for _, state := range container.States() {
		c.work.states[state] -= e.States[state]
	}
	c.output.Changes.Purges = append(c.output.Changes.Purges, e.Runs...)
	return Answer{}
}
