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

// freed is how many slots come free before each step, and how many nodes there is room to launch.
const freed = 50

// BenchmarkStep measures one step, without its commit: it takes the ends of
// containers and of nodes, builds the snapshot, decides, and applies the plan.
func BenchmarkStep(b *testing.B) {
	for _, size := range []struct{ waiting, classes, nodes int }{{100_000, 50, 1000}, {1_000_000, 50, 10_000}, {100_000, 100_000, 1000}} {
		b.Run(fmt.Sprintf("waiting=%d/classes=%d/nodes=%d", size.waiting, size.classes, size.nodes), func(b *testing.B) {
			p := newPool(b, size.waiting, size.classes, size.nodes)
			for b.Loop() {
				p.now = p.now.Add(time.Second)
				out := p.core.Step(p.now, append(p.running[:freed:freed], p.gone))
				b.StopTimer()
				if p.running = append(p.running[freed:], endsOf(out)...); len(p.running) != size.nodes {
					b.Fatalf("%d containers are on %d nodes", len(p.running), size.nodes)
				}
				p.discard(out)
				b.StartTimer()
			}
		})
	}
}

// A pool is full, but for some nodes that are about to be gone.
type pool struct {
	*testing.B
	core    *core.Core
	now     time.Time
	running []model.Event // the ends of its containers
	gone    model.Launched
}

func newPool(b *testing.B, waiting, classes, nodes int) *pool {
	c, err := config.Parse(fmt.Appendf(nil, `{cloud: {rate_limits: {launch_instances: {burst: 100000}}}, pool: {max_nodes: %d},
		instance_types: [{name: a, cpus: 4, memory: 1TiB, price: 1}]}`, nodes+freed))
	if err != nil {
		b.Fatal(err)
	}
	p := &pool{B: b, now: time.Unix(1e9, 0), core: core.New(&c, cloud.Catalog{Offerings: cloud.Offerings(c.InstanceTypes)}, wire.Join{URL: "http://x"}, [32]byte{})}
	p.core.Load(p.now, model.Stored{})
	var submit model.Submit
	for i := range classes {
		submit.Requests = append(submit.Requests, container.Request{Count: waiting / classes, MaxAttempts: 1,
			Resources: container.Resources{CPUs: 3 * container.CPU, Memory: container.GiB + container.Bytes(i)}})
	}
	launched := deliver(p.core.Step(p.now, []model.Event{submit}).Effects.Launches[0], nodes)
	join, _ := wire.ParseJoin(launched.Request.Join)
	events := []model.Event{launched}
	for i, instance := range launched.Instances {
		events = append(events, model.Hello{Session: int64(i + 1), Hello: wire.Hello{Instance: instance.ID, Secret: join.Secret, Key: "k", Size: launched.Request.Offering.Size}})
	}
	out := p.core.Step(p.now, events)
	p.running = endsOf(out)
	p.discard(out)
	return p
}

func deliver(launch cloud.LaunchRequest, count int) model.Launched {
	launched := model.Launched{Request: launch}
	for i := range count {
		launched.Instances = append(launched.Instances, cloud.Instance{ID: fmt.Sprint(launch.Token, i), State: cloud.Alive, Tags: launch.Tags})
	}
	return launched
}

// discard has the nodes of a step's launch ended, so that the next step has room for as many.
func (p *pool) discard(out model.Output) {
	if launches := out.Effects.Launches; len(launches) != 1 || launches[0].Count != freed {
		p.Fatalf("the step made the launches %+v", launches)
	}
	p.gone = deliver(out.Effects.Launches[0], freed)
	events := []model.Event{p.gone}
	for _, n := range out.Changes.Nodes {
		if n.Instance == "" {
			events = append(events, model.NodeCommand{Node: n.ID, Verb: model.TerminateNode})
		}
	}
	p.core.Step(p.now, events)
	for i := range p.gone.Instances {
		p.gone.Instances[i].State = cloud.Terminated
	}
}

// endsOf relies on each node having the number of its session.
func endsOf(out model.Output) (ends []model.Event) {
	for _, order := range out.Effects.Orders {
		if order.Kind == model.OrderStart {
			ends = append(ends, model.Report{Node: container.NodeID(order.Session),
				Report: wire.Report{Attempt: order.Attempt, Result: &wire.Result{Ending: wire.Exited, ExitCode: new(0)}}})
		}
	}
	return ends
}
