package local

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"slices"

	"github.com/berth-dispatch/berth/lib/host"
	"github.com/berth-dispatch/berth/lib/wire"
)

// AnnouncePeers gives a list of dispatchers to every live instance of a cluster, and to
// those that it starts later. An agent can thus find a dispatcher that began after the
// agent was launched, even if all the dispatchers that it knew are gone.
func (d *Driver) AnnouncePeers(cluster string, peers []wire.Peer) {
	d.peersMu.Lock()
	defer d.peersMu.Unlock()
	d.peers = peers

	ids, err := d.allIDs()
	if err != nil {
		d.log.Warn("local nodes cannot be told where the dispatchers are, so they may not find a new leader", "error", err)
	}
	for _, id := range ids {
		in := d.locate(id)
		r, err := in.readRecord()
		if err == nil && r.Tags.Cluster == cluster && !in.has(endingFile) {
			d.writePeers(in)
		}
	}
}

// announcePeersTo gives the list to a new instance, if its join value lacks a dispatcher that was announced since.
func (d *Driver) announcePeersTo(in instance, joinValue string) {
	d.peersMu.Lock()
	defer d.peersMu.Unlock()

	join, _ := wire.ParseJoin(joinValue) // The agent reports a bad value.
	isMissing := func(peer wire.Peer) bool { return peer != join.Peer() && !slices.Contains(join.Peers, peer) }
	if slices.ContainsFunc(d.peers, isMissing) {
		d.writePeers(in)
	}
}

// writePeers replaces an instance's peersFile. The caller holds d.peersMu.
func (d *Driver) writePeers(in instance) {
	if len(d.peers) == 0 {
		return
	}
	data, _ := json.Marshal(d.peers) // Strings and booleans always encode.
	existing, _ := os.ReadFile(in.path(peersFile))
	if bytes.Equal(data, existing) {
		return
	}
	err := host.WriteFile(in.path(peersFile), data)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		d.log.Warn("a local node cannot be told where the dispatchers are, so it may not find a new leader",
			"instance", in.id, "error", err)
	}
}
