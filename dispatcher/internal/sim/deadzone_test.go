package sim_test

import (
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// The dead zone: a cancelled run leaves 75 nodes idle, and a minute later come
// 100 smaller containers, with the cloud limited to one operation a second.
// The prices are EC2's on-demand prices in us-east-1.
const deadZone = `
cloud: {max_ops_per_second: 1}
pool: {max_nodes: 100, memory_overhead: 0.075}
instance_types:
  - {name: m6i.xlarge,  arch: amd64, cpus: 4,  memory: 16GiB, price: 0.192}
  - {name: m6i.large,   arch: amd64, cpus: 2,  memory: 8GiB,  price: 0.096}
  - {name: m6i.2xlarge, arch: amd64, cpus: 8,  memory: 32GiB, price: 0.384}
  - {name: m6i.4xlarge, arch: amd64, cpus: 16, memory: 64GiB, price: 0.768}
  - {name: c6i.large,   arch: amd64, cpus: 2,  memory: 4GiB,  price: 0.085}
  - {name: c6i.xlarge,  arch: amd64, cpus: 4,  memory: 8GiB,  price: 0.17}
  - {name: c6i.2xlarge, arch: amd64, cpus: 8,  memory: 16GiB, price: 0.34}
  - {name: c6i.4xlarge, arch: amd64, cpus: 16, memory: 32GiB, price: 0.68}
  - {name: t3.small,    arch: amd64, cpus: 2,  memory: 2GiB,  price: 0.0208}
  - {name: t3.medium,   arch: amd64, cpus: 2,  memory: 4GiB,  price: 0.0416}
  - {name: t3.large,    arch: amd64, cpus: 2,  memory: 8GiB,  price: 0.0832}
  - {name: t3.xlarge,   arch: amd64, cpus: 4,  memory: 16GiB, price: 0.1664}
  - {name: t3.2xlarge,  arch: amd64, cpus: 8,  memory: 32GiB, price: 0.3328}
`

func twoCores(count int) container.Request {
	r := work(count, 2, time.Hour)
	r.Resources.Memory = 3 * container.GiB
	return r
}

// idlePool leaves 75 m6i.xlarge idle for a minute, with every type on offer.
func idlePool(t *testing.T) *cluster {
	c := newCluster(t, deadZone)
	all := c.config.InstanceTypes
	restartWith := func(n int) {
		c.Crash()
		c.config.InstanceTypes = all[:n]
		c.Start()
	}
	restartWith(1)
	c.config.Pool.MaxNodes = 75
	c.submit(work(100, 4, time.Hour))
	c.await(75, container.Running, 2*bootTime)
	c.Do(model.Change{Verb: model.Cancel})
	c.config.Pool.MaxNodes = 100
	restartWith(len(all))
	c.RunFor(time.Minute)
	equal(t, "idle nodes", c.nodes(worker.Idle), 75)
	return c
}

func TestDeadZoneStartsOnTheIdleNodes(t *testing.T) {
	for name, submit := range map[string]func(*cluster){
		"together": func(c *cluster) { c.submit(twoCores(100)) },
		"one by one": func(c *cluster) {
			for i := range 100 {
				c.submit(twoCores(1))
				c.await(i+1, container.Running, 10*time.Millisecond)
				c.RunFor(time.Second)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := idlePool(t)
			launches := c.launches()
			submit(c)
			c.await(100, container.Running, 10*time.Millisecond)
			equal(t, "launch calls", c.launches()-launches, 0)
			equal(t, "terminate calls", len(c.Cloud.Calls(cloud.OpTerminate)), 0)
			equal(t, "busy nodes", c.nodes(worker.Busy), 50)
			c.awaitEmpty(2 * time.Hour)
			equal(t, "complete", c.in(container.Complete), 100)
			equal(t, "launch calls, by the end", c.launches()-launches, 0)
		})
	}
}

func TestDeadZoneFromAColdPool(t *testing.T) {
	for _, maxNodes := range []int{100, 30, 13} {
		c := newCluster(t, deadZone)
		c.config.Pool.MaxNodes = maxNodes
		began := c.Now()
		c.submit(twoCores(100))
		c.await(100, container.Running, bootTime+5*time.Second)
		t.Logf("max_nodes %d: all run after %s, with %d launch calls", maxNodes, c.Now().Sub(began), c.launches())
		if c.launches() > 3 {
			t.Errorf("max_nodes %d: %d launch calls, want at most 3", maxNodes, c.launches())
		}
		if maxNodes == 100 {
			equal(t, "the type launched", c.Cloud.Calls(cloud.OpLaunch)[0].Offering.Type, "t3.medium")
		}
	}
}

func TestASlowBucketMakesBiggerBatches(t *testing.T) {
	c := newCluster(t, deadZone)
	for range 100 {
		c.submit(twoCores(1))
		c.RunFor(50 * time.Millisecond)
	}
	c.expect(100, container.Locked, container.RateLimited, "cloud.max_ops_per_second")
	c.await(100, container.Running, bootTime+5*time.Second)
	if c.launches() > 6 {
		t.Errorf("%d launch calls for work that came in 5s", c.launches())
	}
	c.awaitEmpty(2 * time.Hour)
	if calls := len(c.Cloud.Calls(cloud.OpTerminate)); calls > 10 {
		t.Errorf("%d terminate calls for 100 nodes that fell idle in 5s", calls)
	}
}
