package capacity_test

// These tests cover which fault is blamed for some work, and which are worth a warning.

import (
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
)

// diagnose is for on-demand amd64 work. With 40 CPUs, it fits only c.64, m.64 and r.64.
func (f *fixture) diagnose(cpus container.CPUs) *model.Diagnosis {
	f.offers()
	needs := container.Needs{Resources: container.Resources{CPUs: cpus * container.CPU}, Arch: container.AMD64}
	return f.backoffs.Diagnose(&needs)
}

func (f *fixture) sellOut(zone string, types ...string) {
	for _, instanceType := range types {
		f.refuse(f.launch(coretest.OnDemand(instanceType, zone), 1), soldOut())
	}
}

func TestAFaultDoesNotConcernWorkThatItsOfferingsCannotHold(t *testing.T) {
	f := newFixture(t)
	coretest.Equal(t, "with no faults", f.diagnose(1), nil)

	f.sellOut("a", "m.4")
	coretest.Equal(t, "large work", f.diagnose(40), nil)
	coretest.Equal(t, "small work", f.diagnose(1).Code, container.CloudCapacity)
}

func TestThereIsNoAlternativeOnlyWhenEveryOfferingThatFitsHasFailed(t *testing.T) {
	f := newFixture(t)
	f.sellOut("a", "c.64", "m.64", "r.64")
	f.sellOut("b", "c.64", "m.64", "r.64")
	f.sellOut("c", "c.64", "m.64")
	coretest.Equal(t, "with one left", f.diagnose(40).NoAlternative, false)

	f.sellOut("c", "r.64")
	d := f.diagnose(40)
	coretest.Equal(t, "with none left", d.NoAlternative, true)
	coretest.Equal(t, "types", d.Types, 3)
	coretest.Equal(t, "zones", d.Zones, 3)
	coretest.Equal(t, "CPUs of the smallest", d.Smallest.Size.CPUs, 64*container.CPU)
}

func TestAFaultIsResolvedOnlyByALaunchThatFitsTheWork(t *testing.T) {
	f := newFixture(t)
	f.sellOut("a", "c.64")
	f.StepAt(time.Second)
	f.deliver(f.launch(usual(), 1))
	coretest.Equal(t, "after a small node", f.diagnose(40).Unresolved, true)

	f.deliver(f.launch(coretest.OnDemand("m.64", "b"), 1))
	d := f.diagnose(40)
	coretest.Equal(t, "after a large node", d.Unresolved, false)
	coretest.Equal(t, "since", d.Since, coretest.At(time.Second))
}

func TestOfTwoWideFaultsTheOneThatAnOperatorCanFixIsBlamed(t *testing.T) {
	f := newFixture(t)
	f.sellOut("a", "c.64", "m.64", "r.64")
	f.sellOut("b", "c.64", "m.64", "r.64")
	f.refuse(f.launch(coretest.OnDemand("c.64", "c"), 1), &cloud.Error{Class: cloud.Misconfigured, Scope: cloud.ScopeSubnet})

	d := f.diagnose(40)
	coretest.Equal(t, "code", d.Code, container.CloudError)
	coretest.Equal(t, "others", d.Others, []container.ReasonCode{container.CloudCapacity})
}

func TestANarrowFaultIsNotBlamedAheadOfAWideOne(t *testing.T) {
	f := newFixture(t)
	f.sellOut("a", "c.64", "m.64", "r.64")
	f.refuse(f.launch(coretest.OnDemand("c.64", "c"), 1), &cloud.Error{Class: cloud.Misconfigured})
	coretest.Equal(t, "code", f.diagnose(40).Code, container.CloudCapacity)
}

func TestAZoneThatLacksATypeIsNeitherBlamedNorMentioned(t *testing.T) {
	f := newFixture(t)
	notOffered := &cloud.Error{Class: cloud.Misconfigured, Scope: cloud.ScopeSubnet, Lasting: true}
	f.refuse(f.launch(coretest.OnDemand("c.64", "c"), 1), notOffered)
	f.sellOut("a", "c.64")

	d := f.diagnose(40)
	coretest.Equal(t, "code", d.Code, container.CloudCapacity)
	coretest.Equal(t, "others", d.Others, nil)
}

func TestARefusalIsWorthAWarningOnceSomethingElseLaunches(t *testing.T) {
	f := newFixture(t)
	f.refuse(f.launch(usual(), 1), &cloud.Error{Class: cloud.Misconfigured, Scope: cloud.ScopeSubnet})
	f.wantAvoided()

	f.deliver(f.launch(coretest.OnDemand("m.4", "b"), 1))
	f.wantAvoided("cloud_error in subnet")
}

func TestSoldOutTypesAreWorthAWarningOnlyAsAWholeZone(t *testing.T) {
	f := newFixture(t)
	f.sellOut("a", "m.4", "c.4")
	f.deliver(f.launch(coretest.OnDemand("m.4", "b"), 1))
	f.wantAvoided()

	f.sellOut("a", "r.4")
	f.wantAvoided("cloud_capacity in zone")

	f.deliver(f.launch(coretest.OnDemand("m.8", "a"), 1))
	f.wantAvoided()
}

// launchFallback launches the usual offering, in place of one that would have cost the given fraction of it.
func (f *fixture) launchFallback(fraction float64) cloud.LaunchRequest {
	f.calls.Launch(scheduler.Launch{Offering: usual(), Count: 1, UsualPrice: fraction * usual().Price})
	launches := f.Step.Out.Effects.Launches
	return launches[len(launches)-1]
}

func (f *fixture) wantExpensiveNodes(want int) {
	f.t.Helper()
	fallback, found := f.calls.ExpensiveFallback()
	coretest.Equal(f.t, "expensive nodes", fallback.Nodes, want)
	coretest.Equal(f.t, "found", found, want > 0)
}

func TestAFallbackIsExpensiveAtOverTwiceTheUsualPriceWhileItsNodesExist(t *testing.T) {
	f := newFixture(t)
	f.deliver(f.launchFallback(0.5))
	f.refuse(f.launchFallback(0.4), soldOut())
	request := f.launchFallback(0.4)
	f.wantExpensiveNodes(0)

	first := f.deliver(request)
	second := f.deliver(f.launchFallback(0.1))
	f.wantExpensiveNodes(2)

	for _, node := range []string{first.Instance, second.Instance} {
		page := cloud.Page{Instances: []cloud.Instance{{ID: node, State: cloud.Terminated, Tags: request.Tags}}}
		f.Pool.Listed(f.Step.Now, f.Pool.List(f.Step.Now), page, nil)
	}
	f.wantExpensiveNodes(0)
}
