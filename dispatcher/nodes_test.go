package dispatcher_test

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/lib/wire/socket"
)

// A manualCloud is a driver whose instances run no agent. The test speaks the agent's protocol itself.
type manualCloud struct {
	launched chan *manualAgent

	mu        sync.Mutex
	instances []cloud.Instance
}

func (c *manualCloud) Launch(_ context.Context, req cloud.LaunchRequest) ([]cloud.Instance, error) {
	join, err := wire.ParseJoin(req.Join)
	if err != nil {
		return nil, err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	var launched []cloud.Instance
	for range req.Count {
		instance := cloud.Instance{ID: rand.Text(), Type: req.Offering.Type, State: cloud.Alive, Tags: req.Tags}
		launched = append(launched, instance)
		hello := wire.Hello{
			Version:  wire.Version,
			Instance: instance.ID,
			Secret:   join.Secret,
			Key:      rand.Text(),
			Size:     req.Offering.Size,
		}
		c.launched <- &manualAgent{join: join, hello: hello}
	}
	c.instances = append(c.instances, launched...)
	return launched, nil
}

func (*manualCloud) Terminate(context.Context, []string) error { return nil }

func (c *manualCloud) List(context.Context, cloud.ListRequest) (cloud.Page, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return cloud.Page{Instances: slices.Clone(c.instances)}, nil
}

// serveWithNodes starts a dispatcher that may have two nodes, of one container each.
func serveWithNodes(t *testing.T) (*server, *manualCloud) {
	const settings = `runtime: process
pool: {max_nodes: 2}
instance_types: [{name: one, cpus: 1, memory: 1GiB, price: 1}]
registries: {index.docker.io: {mirror: m.example.com/hub}}
storage: {allow: [/absent]}`
	driver := &manualCloud{launched: make(chan *manualAgent, 2)}
	options := dispatcher.Options{WrapDriver: func(cloud.Driver) cloud.Driver { return driver }}
	return serveWith(t, options, settings), driver
}

// A manualAgent is the agent of one instance of a [manualCloud].
type manualAgent struct {
	*server
	join    wire.Join
	hello   wire.Hello
	conn    *socket.Conn
	welcome *wire.Welcome
	attempt wire.Attempt // the one that it was ordered to start
}

// nextAgent waits for a launch, joins as its instance, and waits for an order to start a container.
func (c *manualCloud) nextAgent(s *server) *manualAgent {
	agent := <-c.launched
	agent.server = s
	for {
		// The agent is refused until the reply to its launch has been committed.
		welcomed := agent.connect(agent.hello)
		if welcomed {
			break
		}
		agent.conn.Close()
	}
	start := agent.waitForOrder(func(o wire.Order) bool { return o.Start != nil })
	agent.attempt = start.Attempt
	return agent
}

// connect opens a new connection, and sends a hello.
func (a *manualAgent) connect(hello wire.Hello) (welcomed bool) {
	conn, err := socket.Dial(a.Context(), a.join.Peer())
	a.must(err)
	a.Cleanup(conn.Close)
	a.conn = conn
	a.must(socket.Write(a.Context(), conn, hello))

	reply := a.waitForOrder(func(wire.Order) bool { return true })
	a.welcome = reply.Welcome
	return reply.Welcome != nil
}

// waitForOrder skips orders until one is wanted.
func (a *manualAgent) waitForOrder(wanted func(wire.Order) bool) wire.Order {
	ctx, cancel := context.WithTimeout(a.Context(), time.Minute)
	defer cancel()
	for {
		order, err := socket.Read[wire.Order](ctx, a.conn)
		a.must(err)
		if wanted(order) {
			return order
		}
	}
}

func (a *manualAgent) report(r wire.Report) { a.must(socket.Write(a.Context(), a.conn, r)) }

// writeOutput sends output, and returns once the dispatcher has acknowledged it.
func (a *manualAgent) writeOutput(attempt wire.Attempt, text string) {
	a.report(wire.Report{Attempt: attempt, Output: &wire.Chunk{Data: []byte(text)}})
	a.waitForOrder(func(o wire.Order) bool { return o.Stored > 0 })
}

// startOwnContainer reports that the agent's container has started, and waits until
// that is committed. By then the loop has also handled all the agent's earlier reports.
func (a *manualAgent) startOwnContainer() {
	a.report(wire.Report{Attempt: a.attempt, Started: time.Now()})
	a.must(a.admin.Events(a.Context(), api.Filter{}, "0", func(e api.Event) (keepReading bool) {
		return e.ID != a.attempt.Container || e.State != container.Running
	}))
}

func TestANodeIsToldOfMirrors(t *testing.T) {
	s, driver := serveWithNodes(t)
	s.expect(201, "c-1", adminToken, submit, `{"containers": [{"command": ["true"]}]}`)

	welcome := driver.nextAgent(s).welcome
	if welcome.Mirrors["docker.io"] != "m.example.com/hub" || len(welcome.Logins) != 0 {
		t.Errorf("got the mirrors %v and the logins %v, want only a mirror for docker.io", welcome.Mirrors, welcome.Logins)
	}
}

func TestANodeCannotSpeakForAnother(t *testing.T) {
	s, driver := serveWithNodes(t)
	s.expect(201, "c-2", adminToken, submit, `{"containers": [{"command": ["true"], "count": 2}]}`)
	honest := driver.nextAgent(s)
	liar := driver.nextAgent(s)
	getHonestContainer := "GET /api/v1/containers/" + honest.attempt.Container.String()

	// It cannot join as the other instance.
	asOther := wire.Hello{
		Version:  wire.Version,
		Instance: honest.hello.Instance,
		Key:      liar.hello.Key,
		Size:     liar.hello.Size,
	}
	if liar.connect(asOther) {
		t.Error("a node's key let it join as another instance")
	}

	// It can claim the other's attempt, but its reports about that attempt are ignored.
	claimingBoth := liar.hello
	claimingBoth.Attempts = []wire.Attempt{liar.attempt, honest.attempt}
	if !liar.connect(claimingBoth) {
		t.Fatal("a node could not join as itself")
	}
	liar.writeOutput(honest.attempt, "forged")
	liar.report(wire.Report{Attempt: honest.attempt, Started: time.Now()})
	liar.report(wire.Report{Attempt: honest.attempt, Result: &wire.Result{Ending: wire.Exited, ExitCode: new(0)}})
	liar.startOwnContainer()
	s.expect(200, `"state":"locked"`, adminToken, getHonestContainer, "")

	honest.writeOutput(honest.attempt, "true")
	if _, output := s.call(adminToken, getHonestContainer+"/logs", ""); output != "true" {
		t.Errorf("the output is %q; want only what its own node sent", output)
	}

	// An attempt's files need its own node's key, and even then are limited to storage.allow.
	listFiles := "POST " + wire.FilesPath + honest.attempt.String() + "/list?url="
	s.expect(401, "not under way on a node with that key", liar.hello.Key, listFiles+"/absent", "")
	s.expect(401, "not under way on a node with that key", honest.hello.Secret, listFiles+"/absent", "")
	s.expect(404, "does not exist", honest.hello.Key, listFiles+"/absent", "")
	s.expect(422, "outside storage.allow", honest.hello.Key, listFiles+"/elsewhere", "")
}
