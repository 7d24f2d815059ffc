package sim_test

// The "dead zone" incident: a cancelled run leaves 75 nodes idle. A minute
// later 100 smaller containers arrive, and the cloud allows one call a second.
// A dispatcher that wants the cheapest type for each container would spend
// minutes replacing nodes that could have run the work at once.

import (
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// The prices are EC2's on-demand prices in us-east-1.
const deadZoneSettings = `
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

func smallerWork(count int) container.Request { return work(count, 2, time.Hour, memoryGiB(3)) }

// newIdleCluster returns a cluster with every type on offer, in which 75 m6i.xlarge have been idle for a minute.
func newIdleCluster(t *testing.T) *cluster {
	c := newCluster(t, deadZoneSettings)
	allTypes := c.config.InstanceTypes

	// With only the first type on offer, the cancelled run gets m6i.xlarge.
	c.config.InstanceTypes = allTypes[:1]
	c.restart()
	c.config.Pool.MaxNodes = 75
	c.submit(work(100, 4, time.Hour))
	c.await(75, container.Running, 2*bootTime)
	c.change(model.Cancel)

	c.config.Pool.MaxNodes = 100
	c.config.InstanceTypes = allTypes
	c.restart()
	c.RunFor(time.Minute)
	equal(t, "idle nodes", c.nodeCount(worker.Idle), 75)
	return c
}

func TestDeadZoneStartsOnTheIdleNodes(t *testing.T) {
	arrivals := map[string]func(*cluster){
		"together": func(c *cluster) { c.submit(smallerWork(100)) },
		"one by one": func(c *cluster) {
			for i := range 100 {
				c.submit(smallerWork(1))
				c.await(i+1, container.Running, 10*time.Millisecond)
				c.RunFor(time.Second)
			}
		},
	}
	for name, submit := range arrivals {
		t.Run(name, func(t *testing.T) {
			c := newIdleCluster(t)
			callsBefore := c.launchCalls()
			submit(c)
			c.await(100, container.Running, 10*time.Millisecond)
			equal(t, "new launch calls", c.launchCalls()-callsBefore, 0)
			equal(t, "terminate calls", c.terminateCalls(), 0)
			equal(t, "busy nodes", c.nodeCount(worker.Busy), 50)

			c.awaitEmpty(2 * time.Hour)
			equal(t, "complete", c.count(container.Complete), 100)
			equal(t, "new launch calls, by the end", c.launchCalls()-callsBefore, 0)
		})
	}
}

func TestDeadZoneFromAColdPool(t *testing.T) {
	for _, maxNodes := range []int{100, 30, 13} {
		c := newCluster(t, deadZoneSettings)
		c.config.Pool.MaxNodes = maxNodes
		began := c.Now()
		c.submit(smallerWork(100))
		c.await(100, container.Running, bootTime+5*time.Second)
		t.Logf("max_nodes %d: all run after %s, with %d launch calls", maxNodes, c.Now().Sub(began), c.launchCalls())
		if c.launchCalls() > 3 {
			t.Errorf("max_nodes %d: %d launch calls, want at most 3", maxNodes, c.launchCalls())
		}
		if maxNodes == 100 {
			equal(t, "the type launched", c.Cloud.Calls(cloud.OpLaunch)[0].Offering.Type, "t3.medium")
		}
	}
}

func TestALowRateLimitMakesBiggerBatches(t *testing.T) {
	c := newCluster(t, deadZoneSettings)
	for range 100 {
		c.submit(smallerWork(1))
		c.RunFor(50 * time.Millisecond)
	}
	c.expect(100, container.Locked, container.RateLimited, "cloud.max_ops_per_second")
	c.await(100, container.Running, bootTime+5*time.Second)
	if c.launchCalls() > 6 {
		t.Errorf("%d launch calls for work that arrived within 5s", c.launchCalls())
	}
	c.awaitEmpty(2 * time.Hour)
	if c.terminateCalls() > 10 {
		t.Errorf("%d terminate calls for 100 nodes that became idle within 5s", c.terminateCalls())
	}
}
