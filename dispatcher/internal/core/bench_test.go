package core_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/core"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// churn is how many containers finish before each step. It is also how many
// nodes the pool has room to launch in each step.
const churn = 50

// BenchmarkStep measures one step in a full pool, without its commit. The step
// learns that some containers have finished and some nodes are gone. It then
// builds the snapshot, runs the scheduler, and applies the plan.
func BenchmarkStep(b *testing.B) {
	for _, size := range []clusterSize{
		{waiting: 100_000, classes: 50, nodes: 1000},
		{waiting: 1_000_000, classes: 50, nodes: 10_000},
		{waiting: 100_000, classes: 100_000, nodes: 1000},
	} {
		b.Run(fmt.Sprintf("waiting=%d/classes=%d/nodes=%d", size.waiting, size.classes, size.nodes), func(b *testing.B) {
			c := newBusyCluster(b, size)
			for b.Loop() {
				c.now = c.now.Add(time.Second)
				finished := c.exits[:churn:churn] // the capacity makes append copy, and leave the rest alone
				out := c.core.Step(c.now, append(finished, c.nodesGone))

				b.StopTimer()
				c.exits = append(c.exits[churn:], exitsOfStarted(out)...)
				if len(c.exits) != size.nodes {
					b.Fatalf("%d containers are on %d nodes", len(c.exits), size.nodes)
				}
				c.terminateNewNodes(out)
				b.StartTimer()
			}
		})
	}
}

type clusterSize struct{ waiting, classes, nodes int }

// A busyCluster has one container on each of its nodes, and many more waiting.
// It also has churn terminating nodes, which bring it up to pool.max_nodes.
type busyCluster struct {
	b    *testing.B
	core *core.Core
	now  time.Time

	// exits has, for each container on a node, the report that it has finished.
	exits []model.Event
	// nodesGone is the reply in which the cloud says that the terminating nodes are gone.
	nodesGone model.Launched
}

func newBusyCluster(b *testing.B, size clusterSize) *busyCluster {
	settings, err := config.Parse(fmt.Appendf(nil, `{
		cloud: {rate_limits: {launch_instances: {burst: 100000}}},
		pool: {max_nodes: %d},
		instance_types: [{name: a, cpus: 4, memory: 1TiB, price: 1}]}`, size.nodes+churn))
	if err != nil {
		b.Fatal(err)
	}
	catalog := cloud.Catalog{Offerings: cloud.Offerings(settings.InstanceTypes)}
	c := &busyCluster{
		b:    b,
		core: core.New(&settings, catalog, wire.Join{URL: "http://x"}, [32]byte{}),
		now:  time.Unix(1e9, 0),
	}
	c.core.Load(c.now, model.Stored{})

	// The submission causes a launch of pool.max_nodes. The cloud delivers churn
	// fewer, so the step in which their agents join launches the rest.
	out := c.core.Step(c.now, []model.Event{submission(size)})
	launched := deliver(out.Effects.Launches[0], size.nodes)
	out = c.core.Step(c.now, append([]model.Event{launched}, hellos(b, launched)...))

	c.exits = exitsOfStarted(out)
	c.terminateNewNodes(out)
	return c
}

// submission returns containers that each need a node to themselves. One more
// byte of memory is enough to put a request in a class of its own.
func submission(size clusterSize) model.Submit {
	var submit model.Submit
	for i := range size.classes {
		submit.Requests = append(submit.Requests, container.Request{
			Count:       size.waiting / size.classes,
			MaxAttempts: 1,
			Resources:   container.Resources{CPUs: 3 * container.CPU, Memory: container.GiB + container.Bytes(i)},
		})
	}
	return submit
}

// deliver returns a reply to a launch, with the given number of instances.
func deliver(launch cloud.LaunchRequest, count int) model.Launched {
	launched := model.Launched{Request: launch}
	for i := range count {
		instance := cloud.Instance{ID: fmt.Sprint(launch.Token, i), State: cloud.Alive, Tags: launch.Tags}
		launched.Instances = append(launched.Instances, instance)
	}
	return launched
}

// hellos connects the agents of the first launch. Each session has the number of its node.
func hellos(b *testing.B, launched model.Launched) []model.Event {
	join, err := wire.ParseJoin(launched.Request.Join)
	if err != nil {
		b.Fatal(err)
	}
	var events []model.Event
	for i, instance := range launched.Instances {
		hello := wire.Hello{Instance: instance.ID, Secret: join.Secret, Key: "k", Size: launched.Request.Offering.Size}
		events = append(events, model.Hello{Session: int64(i + 1), Hello: hello})
	}
	return events
}

// terminateNewNodes delivers the launch that a step made, and terminates its
// nodes. The next step learns that they are gone, and so launches as many again.
func (c *busyCluster) terminateNewNodes(out model.Output) {
	launches := out.Effects.Launches
	if len(launches) != 1 || launches[0].Count != churn {
		c.b.Fatalf("the step made the launches %+v, want one of %d nodes", launches, churn)
	}

	launched := deliver(launches[0], churn)
	events := []model.Event{launched}
	for _, node := range out.Changes.Nodes {
		if node.Instance == "" {
			events = append(events, model.NodeCommand{Node: node.ID, Verb: model.TerminateNode})
		}
	}
	c.core.Step(c.now, events)

	for i := range launched.Instances {
		launched.Instances[i].State = cloud.Terminated
	}
	c.nodesGone = launched
}

// exitsOfStarted returns a report of success for each container that a step started.
func exitsOfStarted(out model.Output) []model.Event {
	var exits []model.Event
	for _, order := range out.Effects.Orders {
		if order.Kind != model.OrderStart {
			continue
		}
		result := &wire.Result{Ending: wire.Exited, ExitCode: new(0)}
		exits = append(exits, model.Report{
			Node:   container.NodeID(order.Session), // see hellos
			Report: wire.Report{Attempt: order.Attempt, Result: result},
		})
	}
	return exits
}
