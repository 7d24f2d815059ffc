package sim_test

// TestDiagnosisOfPulls measures the diagnosis at the pull stage. Each seed draws a
// pool, a workload, and a fault of the registry or of the route to it, which it later lifts.

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

var pullSeeds = flag.Uint64("pulls.seeds", 24, "how many seeds TestDiagnosisOfPulls runs")

// A pullFault is what goes wrong with pulls, and what berth should say about it.
type pullFault struct {
	name    string
	outcome sim.PullOutcome
	// deadSubnets limits the fault to these subnets, so that the work can go elsewhere.
	deadSubnets []string
	// says is in the stall, if the fault hits every node. It is empty for a pull that is only slow.
	says string
	// lasts is how long it goes on after it is reported. Nodes give up on a busy registry in ten minutes.
	lasts time.Duration
}

func drawPullFault(random *rand.Rand) pullFault {
	noRoute := pullNoRoute
	noRoute.Takes = pick(random, 0, 10*time.Second)
	serverError := sim.PullOutcome{Failure: wire.PullServerError, Error: "503 Service Unavailable"}
	hang := sim.PullOutcome{Takes: 15 * time.Minute, Failure: wire.PullFailing, Error: "context canceled"}
	return pick(random,
		pullFault{name: "slow", outcome: sim.PullOutcome{Takes: 4 * time.Minute}},
		pullFault{name: "rate limit", outcome: pullRateLimited, says: "rate limit", lasts: 7 * time.Minute},
		pullFault{name: "server error", outcome: serverError, says: "server error", lasts: 7 * time.Minute},
		pullFault{name: "hang", outcome: hang, says: "no data arrives", lasts: 7 * time.Minute},
		pullFault{name: "outage", outcome: noRoute, says: "cannot reach docker.io", lasts: 15 * time.Minute},
		pullFault{name: "dead subnet", outcome: noRoute, deadSubnets: []string{"subnet-a"}},
		pullFault{name: "two dead subnets", outcome: noRoute, deadSubnets: []string{"subnet-a", "subnet-b"}},
	)
}

func TestDiagnosisOfPulls(t *testing.T) {
	for seed := range *pullSeeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { playPullFault(t, rand.New(rand.NewPCG(seed, 26))) })
	}
}

func playPullFault(t *testing.T, random *rand.Rand) {
	pool := fmt.Sprintf("max_nodes: %d, strategy: %s", pick(random, 50, 500), pick(random, strategies()...))
	p := newPullTestWith(t, pool, withoutStore)
	f := drawPullFault(random)
	warm := random.IntN(2) == 0
	t.Logf("%s, tries of %s, warm %t, %s", f.name, f.outcome.Takes, warm, pool)
	if warm {
		p.submit(work(1, 2, time.Minute, from("alpine")))
		p.await(1, container.Complete, 5*time.Minute)
	}

	var firstHit time.Time
	p.outcome = func(m fake.Machine, _ string) sim.PullOutcome {
		if f.deadSubnets != nil && !slices.Contains(f.deadSubnets, m.Request.Offering.Subnet) {
			return pullWorks
		}
		if firstHit.IsZero() {
			firstHit = p.Now()
		}
		return f.outcome
	}
	total := p.submitWaveOfPulls(random)

	switch {
	case f.says != "":
		// At worst the first node is replaced, and the stall comes when the second fails too.
		p.RunUntil(5*time.Minute, func() bool { return len(p.stalled) > 0 })
		atMost(t, "the time to report it", p.Now().Sub(firstHit), bootTime+90*time.Second)
		p.RunFor(f.lasts)
		stall := p.expectOneStall(total, f.says)
		atMost(t, "the stall's beginning after the fault struck", stall.Since.Sub(firstHit), time.Second)
		atMost(t, "drains", p.drains(), 8)

		p.everyPull(pullWorks)
		p.await(total, container.Running, f.outcome.Takes+3*time.Minute)
		equal(t, "stalls", len(p.stalled), 1)
	case f.deadSubnets != nil:
		p.await(total, container.Running, 20*time.Minute)
		p.expectOnlyDeadSubnetsBlamed(f.deadSubnets)
	default:
		p.await(total, container.Running, 15*time.Minute)
		equal(t, "stalls", len(p.stalled), 0)
	}
	equal(t, "stalls at the end", len(p.Summary().Stalls), 0)
}

// submitWaveOfPulls submits long work within a minute, and returns the number of containers.
func (p *pullTest) submitWaveOfPulls(random *rand.Rand) int {
	requests := pick(random, 1, 4)
	count := pick(random, 1, 10)
	for range requests {
		p.submit(work(count, pick(random, 1, 2, 8, 32), 24*time.Hour, from(publicImage)))
		p.RunFor(pick(random, 0, 15*time.Second))
	}
	return requests * count
}

// expectOnlyDeadSubnetsBlamed allows one stall, since the work waits while berth looks for a subnet that works.
func (p *pullTest) expectOnlyDeadSubnetsBlamed(dead []string) {
	p.t.Helper()
	if len(p.stalled) > 1 {
		p.t.Errorf("want at most one stall, got %+v", p.stalled)
	}
	blamesAnother := func(w model.Warning) bool {
		return !slices.ContainsFunc(dead, func(subnet string) bool { return strings.Contains(w.Message, subnet) })
	}
	if slices.ContainsFunc(p.Summary().Warnings, blamesAnother) {
		p.t.Errorf("a warning blames something other than %v: %+v", dead, p.Summary().Warnings)
	}
}
