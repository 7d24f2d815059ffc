package agent

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/lib/wire/socket"
)

const (
	// maxHeadStart is how long one address is dialled alone before the next is dialled too.
	maxHeadStart = 200 * time.Millisecond

	// allDialledWithin is how soon every dial must have begun. It shortens the head starts when there are many.
	allDialledWithin = time.Second

	// failoverDialTimeout limits a round of dials when there are several dispatchers. It
	// is short so that a silent one does not delay the next try at one that is restarting.
	failoverDialTimeout = allDialledWithin + 1500*time.Millisecond
)

// An openConnection is a connection to a dispatcher, and the route that it took.
type openConnection struct {
	conn  *socket.Conn
	route socket.Route
}

// dial connects to whichever dispatcher answers first, and makes it the one in use.
func (p *peers) dial(ctx context.Context) (*socket.Conn, error) {
	candidates := p.loadCandidates()
	if len(candidates) > 1 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, failoverDialTimeout)
		defer cancel()
	}

	opened, err := dialFirst(ctx, candidates, p.dialPeer)
	if err != nil {
		return nil, err
	}
	p.use(opened.route)
	return opened.conn, nil
}

func (p *peers) dialPeer(ctx context.Context, peer wire.Peer) (openConnection, error) {
	return dialFirst(ctx, p.routesTo(ctx, peer), p.dialRoute)
}

func (p *peers) dialRoute(ctx context.Context, route socket.Route) (openConnection, error) {
	conn, others, err := route.Dial(ctx)
	p.learn(others)
	return openConnection{conn: conn, route: route}, err
}

// routesTo returns a route for each address of a peer's host name. Go's own dialler
// would stay with the first that accepts a TCP connection, as a frozen dispatcher's does.
func (p *peers) routesTo(ctx context.Context, peer wire.Peer) []socket.Route {
	byName := []socket.Route{{Peer: peer}}
	address, err := url.Parse(peer.URL)
	if err != nil || net.ParseIP(address.Hostname()) != nil {
		return byName
	}
	proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: address}) // The dial reports any error.
	if proxy != nil {
		return byName // The proxy resolves the name.
	}
	ips, _ := p.lookUpHost(ctx, address.Hostname()) // Here too, the dial reports any error.
	if len(ips) < 2 {
		return byName
	}

	// The order is random, so that an address that accepts the connection and then
	// refuses the agent does not come first every time.
	routes := make([]socket.Route, len(ips))
	for i, j := range rand.Perm(len(ips)) {
		routes[i] = socket.Route{Peer: peer, IP: ips[j]}
	}
	return routes
}

type dialResult struct {
	opened openConnection
	err    error
}

// dialFirst returns the first connection that opens to any of the targets. It dials them
// in order: the next one as soon as a dial fails, or when the last has had a head start.
// So an address that drops packets costs a fraction of a second, and not a timeout.
func dialFirst[T any](
	ctx context.Context, targets []T, dial func(context.Context, T) (openConnection, error),
) (openConnection, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	headStart := min(maxHeadStart, allDialledWithin/time.Duration(len(targets)))
	results := make(chan dialResult)
	var failures []error
	started := 0

	for len(failures) < len(targets) {
		var nextIsDue <-chan time.Time
		if started < len(targets) {
			target := targets[started]
			started++
			nextIsDue = time.After(headStart)
			go func() {
				opened, err := dial(ctx, target)
				results <- dialResult{opened: opened, err: err}
			}()
		}

		select {
		case <-nextIsDue:
		case result := <-results:
			if result.err == nil {
				stillDialling := started - len(failures) - 1
				go closeLateConnections(results, stillDialling)
				return result.opened, nil
			}
			failures = append(failures, result.err)
		}
	}
	return openConnection{}, joinFailures(failures)
}

// closeLateConnections waits for the dials that lost, and closes any connection that they opened.
func closeLateConnections(results <-chan dialResult, count int) {
	for range count {
		result := <-results
		if result.err == nil {
			result.opened.conn.Close()
		}
	}
}

// joinFailures puts the errors on one line. It sorts them so that an outage gives
// the same text in every round, which the agent then logs only once.
func joinFailures(failures []error) error {
	var messages []string
	for _, err := range failures {
		messages = append(messages, err.Error())
	}
	slices.Sort(messages)
	return errors.New(strings.Join(slices.Compact(messages), "; "))
}
