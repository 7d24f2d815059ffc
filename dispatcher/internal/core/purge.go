package core

import (
	. "github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

func (c *Core) applyPurge(e Purge) Answer {
	for _, state := range container.States() {
		c.work.states[state] -= e.States[state]
	}
	c.output.Changes.Purges = append(c.output.Changes.Purges, e.Runs...)
	return Answer{}
}
