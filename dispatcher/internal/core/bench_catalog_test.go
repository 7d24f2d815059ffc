package core_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/core"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

const (
	largeTypes   = 1000
	largeSubnets = 6
	largeSizes   = 1000
	largeOwners  = 100

	largeWaiting  = 100_000
	largeNodes    = 200
	nodesReplaced = 5 // in each step
)

// BenchmarkStepWithLargeCatalogue measures one step with 1,000 types in 6 subnets
// on both markets, and work of 1,000 sizes from 100 owners. In each step some
// containers finish and some nodes are gone, so it both places and launches.
// The cases differ in how many of the sizes each owner uses.
func BenchmarkStepWithLargeCatalogue(b *testing.B) {
	for _, sizesPerOwner := range []int{10, 100, 1000} {
		b.Run(fmt.Sprintf("classes=%d", largeOwners*sizesPerOwner), func(b *testing.B) {
			c := newLargeCluster(b, sizesPerOwner)
			for b.Loop() {
				c.now = c.now.Add(time.Second)
				out := c.core.Step(c.now, append(c.exits[:churn:churn], c.nodesGone...))

				b.StopTimer()
				c.exits = append(c.exits[churn:], exitsOfStarted(out)...)
				c.terminateNewNodes(out)
				b.StartTimer()
			}
		})
	}
}

// A largeCluster is like a [busyCluster], but its launches can be of several types.
type largeCluster struct {
	b         *testing.B
	core      *core.Core
	now       time.Time
	exits     []model.Event
	nodesGone []model.Event
}

func newLargeCluster(b *testing.B, sizesPerOwner int) *largeCluster {
	random := rand.New(rand.NewPCG(1, 2))
	settings := config.Default()
	settings.Pool.MaxNodes = largeNodes
	settings.Cloud.RateLimits.Launch.Burst = largeNodes
	c := &largeCluster{
		b:    b,
		core: core.New(&settings, largeCatalog(random), wire.Join{URL: "http://x"}, [32]byte{}),
		now:  time.Unix(1e9, 0),
	}
	c.core.Load(c.now, model.Stored{})

	// The cloud delivers a few nodes too few, so the step in which the agents join launches those.
	out := c.core.Step(c.now, []model.Event{largeSubmission(random, sizesPerOwner)})
	var events []model.Event
	left := largeNodes - nodesReplaced
	var lastSession int64
	for _, launch := range out.Effects.Launches {
		launched := deliver(launch, min(launch.Count, left))
		if len(launched.Instances) == 0 {
			launched.Err = &cloud.Error{Class: cloud.NoCapacity}
		}
		left -= len(launched.Instances)
		events = append(events, launched)
		for _, event := range hellos(b, launched) {
			hello := event.(model.Hello)
			lastSession++
			hello.Session = lastSession
			events = append(events, hello)
		}
	}
	out = c.core.Step(c.now, events)

	c.exits = exitsOfStarted(out)
	random.Shuffle(len(c.exits), func(i, j int) { c.exits[i], c.exits[j] = c.exits[j], c.exits[i] })
	c.terminateNewNodes(out)
	return c
}

// largeCatalog has ten sizes in each of three shapes, over many generations. Each subnet has its own spot price.
func largeCatalog(random *rand.Rand) cloud.Catalog {
	sizes := []int{2, 4, 8, 16, 32, 48, 64, 96, 128, 192}
	shapes := []struct {
		gibPerCPU   int
		pricePerCPU float64
	}{{4, 0.048}, {2, 0.0425}, {8, 0.063}}

	var catalog cloud.Catalog
	for i := range largeTypes {
		cpus := sizes[i%len(sizes)]
		series := i / len(sizes)
		shape := shapes[series%len(shapes)]
		for subnet := range largeSubnets {
			onDemand := cloud.Offering{
				Type:   fmt.Sprintf("s%d.%d", series, cpus),
				Subnet: fmt.Sprint("subnet-", subnet),
				Arch:   container.AMD64,
				Price:  shape.pricePerCPU * float64(cpus) * (1 + float64(series)/300),
				Size: container.Resources{
					CPUs:   container.CPUs(cpus) * container.CPU,
					Memory: container.Bytes(cpus*shape.gibPerCPU) * container.GiB,
				},
			}
			spot := onDemand
			spot.Spot = true
			spot.Price *= 0.3 + 0.2*random.Float64()
			catalog.Offerings = append(catalog.Offerings, onDemand, spot)
		}
	}
	return catalog
}

func largeSubmission(random *rand.Rand, sizesPerOwner int) model.Submit {
	sizes := make([]container.Resources, largeSizes)
	for i := range sizes {
		sizes[i].CPUs = container.CPU << random.IntN(4)
		sizes[i].Memory = container.Bytes(512+random.IntN(15872)) * container.MiB
	}

	var submit model.Submit
	classes := largeOwners * sizesPerOwner
	for i := range classes {
		submit.Requests = append(submit.Requests, container.Request{
			Owner:       fmt.Sprint("team", i/sizesPerOwner),
			Count:       largeWaiting / classes,
			MaxAttempts: 1,
			Arch:        container.AMD64,
			Spot:        new(true),
			Resources:   sizes[i%largeSizes],
		})
	}
	return submit
}

// terminateNewNodes does the same as [busyCluster.terminateNewNodes]. It also reports the new containers as running.
func (c *largeCluster) terminateNewNodes(out model.Output) {
	var events []model.Event
	for _, event := range exitsOfStarted(out) {
		report := event.(model.Report)
		report.Report = wire.Report{Attempt: report.Attempt, Started: c.now}
		events = append(events, report)
	}

	c.nodesGone = nil
	count := 0
	for _, launch := range out.Effects.Launches {
		count += launch.Count
		events = append(events, deliver(launch, launch.Count))
		gone := deliver(launch, launch.Count)
		for i := range gone.Instances {
			gone.Instances[i].State = cloud.Terminated
		}
		c.nodesGone = append(c.nodesGone, gone)
	}
	if count != nodesReplaced {
		c.b.Fatalf("the step launched %d nodes, want %d", count, nodesReplaced)
	}

	for _, node := range out.Changes.Nodes {
		if node.Instance == "" {
			events = append(events, model.NodeCommand{Node: node.ID, Verb: model.TerminateNode})
		}
	}
	c.core.Step(c.now, events)
}
