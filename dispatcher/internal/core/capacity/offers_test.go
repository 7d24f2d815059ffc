package capacity_test

// These tests cover spot shortages, and when the offers are built again.

import (
	"math"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/scheduler"
)

// lastChoice is the allowance of an offering in a shortage: it is open, but others are preferred.
const lastChoice = math.MaxInt32

// untried is a spot offering that no test launches, so only a shortage can restrict it.
func untried() cloud.Offering { return coretest.Spot("r.8", "c") }

// refuseAt has the cloud refuse a launch at each of the times. Each is of another type.
func (f *fixture) refuseAt(offering func(string, string) cloud.Offering, class cloud.Class, times ...time.Duration) {
	types := []string{"m.2", "m.4", "m.8", "m.16", "m.32"}
	for i, at := range times {
		f.StepAt(at)
		f.offers()
		f.refuse(f.launch(offering(types[i], "a"), 1), &cloud.Error{Class: class, Code: "Refused"})
	}
}

func newFixtureInShortage(t *testing.T) *fixture {
	f := newFixture(t)
	f.refuseAt(coretest.Spot, cloud.NoCapacity, 0, time.Second, 5*time.Second)
	f.wantAllowed(untried(), lastChoice)
	return f
}

func TestAShortageCoversOnlyItsOwnMarket(t *testing.T) {
	f := newFixtureInShortage(t)
	f.wantAllowed(coretest.OnDemand("r.8", "c"), unlimited)
	f.wantAllowed(coretest.Spot("arm.8", "c"), unlimited)
	f.wantAllowed(coretest.Spot("gpu.8", "a"), unlimited)
	f.wantAllowed(coretest.Spot("m.8", "a"), 0) // Its own backoff still closes it.
}

func TestRefusalsThatAreNoShortage(t *testing.T) {
	const s = time.Second
	for name, refuse := range map[string]func(*fixture){
		"too few":       func(f *fixture) { f.refuseAt(coretest.Spot, cloud.NoCapacity, 0, 10*s) },
		"too brief":     func(f *fixture) { f.refuseAt(coretest.Spot, cloud.NoCapacity, 0, s, 2*s, 3*s, 4*s) },
		"too far apart": func(f *fixture) { f.refuseAt(coretest.Spot, cloud.NoCapacity, 0, 10*s, 70*s) },
		"on demand":     func(f *fixture) { f.refuseAt(coretest.OnDemand, cloud.NoCapacity, 0, s, 5*s) },
		"another error": func(f *fixture) { f.refuseAt(coretest.Spot, cloud.Misconfigured, 0, s, 5*s) },
		"with a delivery between": func(f *fixture) {
			f.refuseAt(coretest.Spot, cloud.NoCapacity, 0, s)
			f.deliver(f.launch(coretest.Spot("c.2", "b"), 1))
			f.refuseAt(coretest.Spot, cloud.NoCapacity, 10*s)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			refuse(f)
			f.wantAllowed(untried(), unlimited)
		})
	}
}

func TestAShortageEndsAfterAMinuteDespiteMoreRefusals(t *testing.T) {
	f := newFixtureInShortage(t)
	f.refuseAt(coretest.Spot, cloud.NoCapacity, 64*time.Second)
	f.wantAllowed(untried(), lastChoice)
	f.StepAt(65 * time.Second)
	f.wantAllowed(untried(), unlimited)
}

func TestAShortageEndsWhenItsMarketDelivers(t *testing.T) {
	f := newFixtureInShortage(t)
	f.deliver(f.launch(coretest.OnDemand("c.2", "b"), 1))
	f.deliver(f.launch(coretest.Spot("arm.2", "b"), 1))
	f.wantAllowed(untried(), lastChoice)
	f.deliver(f.launch(coretest.Spot("c.2", "b"), 1))
	f.wantAllowed(untried(), unlimited)
}

func TestOffersAreBuiltAgainOnlyWhenSomethingHasChanged(t *testing.T) {
	f := newFixture(t)
	var previous *scheduler.OfferIndex
	wantBuilt := func(when string, want bool) {
		t.Helper()
		_, index := f.backoffs.Offers(f.catalog)
		coretest.Equal(t, "built "+when, index != previous, want)
		previous = index
	}
	wantBuilt("at first", true)
	f.StepAt(time.Second)
	wantBuilt("a second later", false)

	f.refuse(f.launch(usual(), 1), &cloud.Error{Class: cloud.NoCapacity})
	wantBuilt("after a refusal", true)
	f.StepAt(2 * time.Second)
	wantBuilt("during the backoff", false)
	coretest.Equal(t, "the wake-up, which reuse must not skip", f.Step.Out.Wake, f.onlyBackoff().Until)

	f.StepAt(time.Minute)
	wantBuilt("when a probe is allowed", true)
	f.wantAllowed(usual(), 1)
	f.launch(usual(), 1)
	wantBuilt("during the probe", true)
	f.wantAllowed(usual(), 0)

	cheaper := coretest.Catalog()
	cheaper.Offerings[0].Price /= 2
	f.calls.HandleLookedUp(model.LookedUp{Catalog: &cheaper})
	wantBuilt("after a change of price", true)
	coretest.Equal(t, "offers at the new price", len(f.offersOf(cheaper.Offerings[0])), 1)
}
