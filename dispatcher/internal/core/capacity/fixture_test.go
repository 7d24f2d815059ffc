package capacity_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/capacity"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/scheduler"
	"github.com/berth-dispatch/berth/worker"
)

type fixture struct {
	*coretest.Cluster
	t        *testing.T
	catalog  *capacity.Catalog
	backoffs *capacity.Backoffs
	calls    *capacity.Calls
}

// fixedRandom is a source of random numbers that always gives the same one.
type fixedRandom uint64

func (r fixedRandom) Uint64() uint64 { return uint64(r) }

const (
	noJitter  fixedRandom = 1 // with 0, rand.Int64N would draw again for ever
	maxJitter fixedRandom = 1<<64 - 1
)

// newFixture uses [coretest.Catalog]. Its backoffs have no jitter, so their lengths are exact.
func newFixture(t *testing.T, changes ...func(*config.Config)) *fixture {
	return newFixtureWithCatalog(t, coretest.Catalog(), changes...)
}

func newFixtureWithCatalog(t *testing.T, catalog cloud.Catalog, changes ...func(*config.Config)) *fixture {
	f := &fixture{Cluster: coretest.NewCluster(changes...), t: t}
	f.catalog = capacity.NewCatalog(f.Step, f.Config, catalog)
	f.backoffs = capacity.NewBackoffs(f.Step, f.Config, noJitter)
	join := wire.Join{URL: "http://127.0.0.1:9280"}
	f.calls = capacity.NewCalls(f.Step, f.Config, f.catalog, f.backoffs, join, rand.NewChaCha8([32]byte{}))
	f.catalog.Load(&model.Stored{})
	f.calls.UsePool(f.Pool)
	return f
}

// usual is the offering of the tests that need only one.
func usual() cloud.Offering { return coretest.OnDemand("m.4", "a") }

// launch makes a launch call, and returns its request.
func (f *fixture) launch(o cloud.Offering, count int) cloud.LaunchRequest {
	f.calls.Launch(scheduler.Launch{Offering: o, Count: count, Containers: count})
	launches := f.Step.Out.Effects.Launches
	return launches[len(launches)-1]
}

// refuse answers a launch with an error.
func (f *fixture) refuse(request cloud.LaunchRequest, err error) {
	f.reply(model.Launched{Request: request, Err: err})
}

// deliver answers a launch with one instance, and returns its node.
func (f *fixture) deliver(request cloud.LaunchRequest) *worker.Node {
	instance := cloud.Instance{ID: request.Token, State: cloud.Alive, Tags: request.Tags}
	f.reply(model.Launched{Request: request, Instances: []cloud.Instance{instance}})
	nodes := f.Pool.Nodes()
	return nodes[len(nodes)-1]
}

// reply passes on a reply to a launch, and then the pool's verdict on it, as the core does.
func (f *fixture) reply(reply model.Launched) {
	f.calls.HandleLaunched(reply)
	for _, notice := range f.Pool.Notices() {
		switch notice.Kind {
		case worker.LaunchDelivered:
			f.backoffs.LaunchDelivered(notice.Launch)
		case worker.LaunchFailed:
			f.calls.HandleLaunchFailed(notice.Launch, notice.Err)
		default:
		}
	}
}

// offers returns a copy of what the scheduler would be told.
func (f *fixture) offers() []scheduler.Offer {
	offers, _ := f.backoffs.Offers(f.catalog)
	return slices.Clone(offers)
}

// offersOf returns what the scheduler would be told about one offering.
func (f *fixture) offersOf(o cloud.Offering) []scheduler.Offer {
	return slices.DeleteFunc(f.offers(), func(offer scheduler.Offer) bool { return offer.Offering != o })
}

// unlimited is the allowance of an offering that no backoff covers.
const unlimited = -1

// wantAllowed checks how many instances of an offering may be launched now.
func (f *fixture) wantAllowed(o cloud.Offering, want int) {
	f.t.Helper()
	coretest.Equal(f.t, "allowance of "+o.String(), allowance(f.offersOf(o)[0]), want)
}

func allowance(offer scheduler.Offer) int {
	if offer.Bar == nil {
		return unlimited
	}
	return offer.Bar.Allow
}

// wantClosed checks how many offers may not be launched at all now.
func (f *fixture) wantClosed(want int) {
	f.t.Helper()
	closed := 0
	for _, offer := range f.offers() {
		if allowance(offer) == 0 {
			closed++
		}
	}
	coretest.Equal(f.t, "closed offers", closed, want)
}

// onlyBackoff returns the one backoff that there should be.
func (f *fixture) onlyBackoff() model.BackoffView {
	f.t.Helper()
	views := f.backoffs.Describe(f.catalog.Offerings())
	coretest.Equal(f.t, "backoffs", len(views), 1)
	return views[0]
}
