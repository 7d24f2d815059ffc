package capacity

import (
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// SetPeers sets the dispatchers that new nodes are told about.
func (c *Calls) SetPeers(peers []wire.Peer) { c.join.Peers = peers }

// SetPrograms sets the checksum of the program that new nodes of each architecture download from a dispatcher.
func (c *Calls) SetPrograms(checksums map[container.Arch]string) { c.programs = checksums }

// joinValue returns what the nodes of one launch need in order to find a dispatcher and register.
func (c *Calls) joinValue(secret string) string {
	join := c.join
	join.Secret = secret
	return join.Encode()
}

// RenewJoins gives the present list of dispatchers to the launches that the latest
// step has created. They must not have been stored or sent yet.
func (c *Calls) RenewJoins(out *model.Output) {
	joins := map[int64]string{} // by launch
	for i := range out.Changes.Launches {
		created := &out.Changes.Launches[i]
		created.Request.Join = c.joinValue(created.Secret)
		joins[created.ID()] = created.Request.Join
	}

	// The request to send now, and the pool's copy for any repeat, must match the stored one.
	for i := range out.Effects.Launches {
		request := &out.Effects.Launches[i]
		if join, isNew := joins[request.Tags.Launch]; isNew {
			request.Join = join
			c.pool.ReplaceJoin(request.Tags.Launch, join)
		}
	}
}
