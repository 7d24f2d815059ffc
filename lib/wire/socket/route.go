package socket

import (
	"context"
	"encoding/json"
	"net"
	"net/url"
	"strings"

	"github.com/coder/websocket"

	"github.com/berth-dispatch/berth/lib/wire"
)

// A Route is one way to reach a peer, whose host name may have several addresses.
type Route struct {
	Peer wire.Peer

	// IP, if set, is dialled in place of the host in the peer's URL. The server's
	// certificate is checked in the same way whether or not it is set.
	IP string
}

// Dial is like the function [Dial]. It also returns the dispatchers that the server
// named in [wire.PeersHeader], which it may do even if it refuses the connection.
func (r Route) Dial(ctx context.Context) (*Conn, []wire.Peer, error) {
	client, err := r.Client()
	if err != nil {
		return nil, nil, err
	}
	defer client.CloseIdleConnections()

	address := strings.TrimSuffix(r.Peer.URL, "/") + wire.Path
	options := &websocket.DialOptions{HTTPClient: client}
	ws, response, err := websocket.Dial(ctx, address, options) //nolint:bodyclose // websocket.Dial closes the body.

	var peers []wire.Peer
	if response != nil {
		// Older dispatchers send no such header.
		_ = json.Unmarshal([]byte(response.Header.Get(wire.PeersHeader)), &peers)
	}
	if err != nil {
		return nil, peers, err
	}
	return newConn(ws), peers, nil
}

// dialIP connects to the route's IP address, at the port of the given address.
func (r Route) dialIP(ctx context.Context, network, address string) (net.Conn, error) {
	port := (&url.URL{Host: address}).Port()
	return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(r.IP, port))
}
