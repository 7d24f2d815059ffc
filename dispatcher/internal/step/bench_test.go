package step_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/step"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

const (
	nodes = 1000
	freed = 50
)

// BenchmarkStep measures one step, without its commit, on a full pool in which
// some containers have just ended.
func BenchmarkStep(b *testing.B) {
	for _, size := range []struct{ waiting, classes int }{{10_000, 50}, {1_000_000, 50}, {100_000, 100_000}} {
		b.Run(fmt.Sprintf("waiting=%d/classes=%d", size.waiting, size.classes), func(b *testing.B) {
			now := time.Unix(1e9, 0)
			core, running := fullPool(b, now, size.waiting, size.classes)
			for b.Loop() {
				out := core.Step(now, running[:freed])
				if running = append(running[freed:], endsOf(out)...); len(running) != nodes {
					b.Fatalf("%d containers are on %d nodes", len(running), nodes)
				}
			}
		})
	}
}

// fullPool returns the core, and the events that would end its containers.
func fullPool(b *testing.B, now time.Time, waiting, classes int) (*step.Core, []step.Event) {
	c, err := config.Parse(fmt.Appendf(nil, `{advertise_url: "http://x", pool: {max_nodes: %d}, instance_types: [{name: a, cpus: 4, memory: 1TiB, price: 1}]}`, nodes))
	if err != nil {
		b.Fatal(err)
	}
	core := step.New(&c, cloud.Catalog{Offerings: cloud.Offerings(c.InstanceTypes)}, wire.Join{URL: c.AdvertiseURL}, [32]byte{})
	core.Load(now, step.Stored{})
	var submit step.Submit
	for i := range classes {
		submit.Requests = append(submit.Requests, container.Request{Count: waiting / classes, MaxAttempts: 1,
			Resources: container.Resources{CPUs: 3 * container.CPU, Memory: container.GiB + container.Bytes(i)}})
	}
	launch := core.Step(now, []step.Event{submit}).Effects.Launches[0]
	join, _ := wire.ParseJoin(launch.Join)
	launched, hellos := step.Launched{Request: launch}, []step.Event{}
	for i := range int64(launch.Count) {
		id := fmt.Sprint(i)
		launched.Instances = append(launched.Instances, cloud.Instance{ID: id, State: cloud.Alive, Tags: launch.Tags})
		hellos = append(hellos, step.Hello{Session: i + 1, Hello: wire.Hello{Instance: id, Secret: join.Secret, Key: id, Size: launch.Offering.Size}})
	}
	core.Step(now, []step.Event{launched})
	return core, endsOf(core.Step(now, hellos))
}

// endsOf relies on each node having the number of its session.
func endsOf(out step.Output) (ends []step.Event) {
	for _, order := range out.Effects.Orders {
		if order.Kind == step.Start {
			ends = append(ends, step.Report{Node: container.NodeID(order.Session),
				Report: wire.Report{Attempt: order.Attempt, Result: &wire.Result{Ending: wire.Exited, ExitCode: new(0)}}})
		}
	}
	return ends
}
