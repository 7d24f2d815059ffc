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

// A stage is a cloud whose agents the test plays.
type stage struct {
	mu        sync.Mutex
	instances []cloud.Instance
	launched  chan *node
}

func (c *stage) Launch(_ context.Context, req cloud.LaunchRequest) ([]cloud.Instance, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	join, err := wire.ParseJoin(req.Join)
	for range req.Count {
		in := cloud.Instance{ID: rand.Text(), Type: req.Offering.Type, State: cloud.Alive, Tags: req.Tags}
		c.instances = append(c.instances, in)
		c.launched <- &node{join: join, hello: wire.Hello{Version: wire.Version, Instance: in.ID, Secret: join.Secret, Key: rand.Text(), Size: req.Offering.Size}}
	}
	return slices.Clone(c.instances[len(c.instances)-req.Count:]), err
}

func (*stage) Terminate(context.Context, []string) error { return nil }

func (c *stage) List(context.Context, cloud.ListRequest) (cloud.Page, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return cloud.Page{Instances: slices.Clone(c.instances)}, nil
}

// serveWithNodes has room for two nodes, of one container each.
func serveWithNodes(t *testing.T) (*server, *stage) {
	c := &stage{launched: make(chan *node, 2)}
	return serveWith(t, dispatcher.Options{WrapDriver: func(cloud.Driver) cloud.Driver { return c }},
		"runtime: process\npool: {max_nodes: 2}\ninstance_types: [{name: one, cpus: 1, memory: 1GiB, price: 1}]\nstorage: {allow: [/absent]}"), c
}

type node struct {
	*server
	join    wire.Join
	hello   wire.Hello
	conn    *socket.Conn
	attempt wire.Attempt
}

// next joins the next instance that is launched, and takes its first order.
func (c *stage) next(s *server) *node {
	n := <-c.launched
	for n.server = s; !n.greet(n.hello); { // it is refused until its launch is committed
		n.conn.Close()
	}
	n.attempt = n.await(func(o wire.Order) bool { return o.Start != nil }).Attempt
	return n
}

func (n *node) greet(hello wire.Hello) (welcome bool) {
	conn, err := socket.Dial(n.Context(), n.join.Peer())
	n.must(err)
	n.Cleanup(conn.Close)
	n.conn = conn
	n.must(socket.Write(n.Context(), conn, hello))
	return n.await(func(wire.Order) bool { return true }).Welcome != nil
}

func (n *node) await(wanted func(wire.Order) bool) wire.Order {
	ctx, cancel := context.WithTimeout(n.Context(), time.Minute)
	defer cancel()
	for {
		order, err := socket.Read[wire.Order](ctx, n.conn)
		if n.must(err); wanted(order) {
			return order
		}
	}
}

func (n *node) report(r wire.Report) { n.must(socket.Write(n.Context(), n.conn, r)) }

// write returns once the dispatcher has dealt with the output.
func (n *node) write(a wire.Attempt, text string) {
	n.report(wire.Report{Attempt: a, Output: &wire.Chunk{Data: []byte(text)}})
	n.await(func(o wire.Order) bool { return o.Stored > 0 })
}

// start returns once its container runs, and so once the loop has had all that the node reported before.
func (n *node) start() {
	n.report(wire.Report{Attempt: n.attempt, Started: time.Now()})
	n.must(n.admin.Events(n.Context(), api.Filter{}, "0", func(e api.Event) bool { return e.ID != n.attempt.Container || e.State != container.Running }))
}

func TestANodeCannotSpeakForAnother(t *testing.T) {
	s, nodes := serveWithNodes(t)
	s.expect(201, "c-2", adminToken, submit, `{"containers": [{"command": ["true"], "count": 2}]}`)
	honest, liar := nodes.next(s), nodes.next(s)
	theirs := "GET /api/v1/containers/" + honest.attempt.Container.String()

	if liar.greet(wire.Hello{Version: wire.Version, Instance: honest.hello.Instance, Key: liar.hello.Key, Size: liar.hello.Size}) {
		t.Error("its key admitted it as another instance")
	}
	claim := liar.hello
	if claim.Attempts = []wire.Attempt{liar.attempt, honest.attempt}; !liar.greet(claim) {
		t.Fatal("it was not admitted as itself")
	}
	liar.write(honest.attempt, "forged")
	liar.report(wire.Report{Attempt: honest.attempt, Started: time.Now()})
	liar.report(wire.Report{Attempt: honest.attempt, Result: &wire.Result{Ending: wire.Exited, ExitCode: new(0)}})
	liar.start()
	s.expect(200, `"state":"locked"`, adminToken, theirs, "")
	honest.write(honest.attempt, "true")
	if _, output := s.call(adminToken, theirs+"/logs", ""); output != "true" {
		t.Errorf("the output is %q", output)
	}

	files := "POST " + wire.FilesPath + honest.attempt.String() + "/list?url="
	s.expect(401, "not under way on a node with that key", liar.hello.Key, files+"/absent", "")
	s.expect(401, "not under way on a node with that key", honest.hello.Secret, files+"/absent", "")
	s.expect(404, "does not exist", honest.hello.Key, files+"/absent", "")
	s.expect(422, "outside storage.allow", honest.hello.Key, files+"/elsewhere", "")
}
