package capacity_test

// These tests cover what is concluded from nodes that fail in silence, and how it is put to the test.

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/scheduler"
)

// offeringsInSubnetA is 26 types on two markets.
const offeringsInSubnetA = 52

// failBoots launches a node of each offering, and has it fail at once.
func (f *fixture) failBoots(offerings ...cloud.Offering) {
	for _, o := range offerings {
		f.backoffs.BootFailed(f.deliver(f.launch(o, 1)), nil)
	}
}

// boot launches a node of each offering, and has it join at once.
func (f *fixture) boot(offerings ...cloud.Offering) {
	for _, o := range offerings {
		f.backoffs.NodeReady(f.deliver(f.launch(o, 1)))
	}
}

// wantAvoided checks the faults that are worth a warning. One is written as "boot_failing in subnet, or type".
func (f *fixture) wantAvoided(want ...string) {
	f.t.Helper()
	f.offers()
	var got []string
	for _, fault := range f.backoffs.Avoided() {
		text := fmt.Sprintf("%s in %s", fault.Code, fault.In)
		for _, rival := range fault.OrIn {
			text += ", or " + string(rival)
		}
		got = append(got, text)
	}
	coretest.Equal(f.t, "avoided", got, want)
}

// newFixtureWithBadSubnet has two types fail in subnet A at the start, and one boot in subnet B two seconds later.
func newFixtureWithBadSubnet(t *testing.T) *fixture {
	f := newFixture(t)
	f.failBoots(usual(), coretest.OnDemand("c.4", "a"))
	f.StepAt(2 * time.Second)
	f.boot(coretest.OnDemand("r.4", "b"))
	return f
}

func TestWhileNothingBootsEveryOfferingSharesOneCheapProbe(t *testing.T) {
	f := newFixture(t)
	f.failBoots(usual())
	f.wantClosed(allOfferings)
	f.wantAvoided()

	f.StepAt(2 * time.Second)
	offers := f.offers()
	shared := offers[0].Bar
	coretest.Equal(t, "allowance", shared.Allow, 1)
	coretest.Equal(t, "cheap", shared.CheapProbe, true)
	for _, offer := range offers {
		coretest.Equal(t, "the backoff of "+offer.String()+" is the shared one", offer.Bar == shared, true)
	}

	f.launch(coretest.Spot("c.2", "b"), 1)
	f.wantClosed(allOfferings)
}

func TestAProbePrefersWhatHasLeastInCommonWithTheFailures(t *testing.T) {
	f := newFixture(t)
	f.failBoots(usual())

	var preferences []int
	for _, o := range []cloud.Offering{
		coretest.Spot("c.2", "b"),
		coretest.OnDemand("c.2", "b"),
		coretest.OnDemand("m.4", "b"),
		usual(),
	} {
		preferences = append(preferences, f.offersOf(o)[0].Preference)
	}
	coretest.Equal(t, "preferences; all have the same image", preferences, []int{1, 2, 3, 4})
}

func TestProbesTakeTheSubnetsInRotation(t *testing.T) {
	f := newFixture(t)
	f.failBoots(usual(), coretest.OnDemand("m.4", "b"), coretest.OnDemand("m.4", "c"))

	var preferences []int
	for _, zone := range []string{"a", "b", "c"} {
		preferences = append(preferences, f.offersOf(coretest.Spot("c.2", zone))[0].Preference)
	}
	coretest.Equal(t, "preferences", preferences, []int{2, 3, 4})
}

func TestAPoorProbeDoesNotHoldUpABetterOne(t *testing.T) {
	f := newFixture(t)
	f.failBoots(usual())
	f.StepAt(2 * time.Second)
	f.offers()

	f.launch(usual(), 1)
	f.wantAllowed(usual(), 0)
	f.wantAllowed(coretest.OnDemand("m.4", "b"), 1)
}

func TestNodesThatFailTogetherAreOneRoundOfBackoff(t *testing.T) {
	f := newFixture(t)
	straggler := f.BootingNode(usual())
	f.failBoots(usual())

	f.StepAt(time.Minute)
	f.backoffs.BootFailed(straggler, nil)
	coretest.Equal(t, "the end after a straggler", f.onlyBackoff().Until, coretest.At(2*time.Second))

	f.failBoots(usual())
	coretest.Equal(t, "the end after a probe", f.onlyBackoff().Until, coretest.At(time.Minute+4*time.Second))
}

func TestANodeFromBeforeTheTroubleClearsNothing(t *testing.T) {
	f := newFixture(t)
	early := f.BootingNode(coretest.OnDemand("c.2", "b"))
	f.StepAt(time.Minute)
	f.failBoots(usual())

	f.backoffs.NodeReady(early)
	f.wantClosed(allOfferings)
}

func TestABootElsewhereNarrowsTheFaultToWhatExplainsEveryFailure(t *testing.T) {
	type offerings = []cloud.Offering
	on := coretest.OnDemand
	for want, failed := range map[string]offerings{
		"boot_failing in subnet":          {on("m.4", "a"), on("c.4", "a")},
		"boot_failing in type":            {on("m.4", "a"), on("m.4", "c")},
		"boot_failing in market":          {coretest.Spot("m.4", "a"), coretest.Spot("c.4", "c")},
		"boot_failing in subnet, or type": {on("m.4", "a"), on("m.4", "a")},
	} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t)
			f.failBoots(failed...)
			f.StepAt(2 * time.Second)
			f.boot(on("r.4", "b"))
			f.wantAvoided(want)
			f.wantAllowed(on("c.2", "b"), unlimited)
		})
	}
}

func TestAnImageIsSuspectedIfAnotherBoots(t *testing.T) {
	withImage := func(o cloud.Offering) cloud.Offering {
		o.Image.ID = "ami-broken"
		return o
	}
	f := newFixture(t)
	f.failBoots(withImage(usual()), withImage(coretest.OnDemand("c.4", "c")))
	f.boot(coretest.OnDemand("r.4", "b"))
	f.wantAvoided("boot_failing in image")
}

func TestABootOfTheSameTypeElsewhereRulesOutThatRival(t *testing.T) {
	f := newFixture(t)
	f.failBoots(usual(), usual())
	f.boot(coretest.OnDemand("r.4", "b"))
	f.wantAllowed(coretest.OnDemand("m.4", "c"), 1)

	f.boot(coretest.OnDemand("m.4", "c"))
	f.wantAvoided("boot_failing in subnet")
	f.wantAllowed(coretest.OnDemand("m.4", "b"), unlimited)
}

func TestOneFailedNodeIsNotWorthAWarning(t *testing.T) {
	f := newFixture(t)
	f.failBoots(usual())
	f.boot(coretest.OnDemand("m.4", "b"))
	f.wantAvoided()
}

func TestASuspectIsRetestedAfterABootTimeoutAndClearedByABoot(t *testing.T) {
	f := newFixtureWithBadSubnet(t)
	f.failBoots(usual())
	f.wantClosed(offeringsInSubnetA)
	retestAt := 2*time.Second + time.Duration(f.Config.Pool.BootTimeout)

	f.StepAt(retestAt - time.Second)
	coretest.Equal(t, "retest before its time", f.offersOf(usual())[0].Bar.Retest, false)
	f.StepAt(retestAt)
	coretest.Equal(t, "retest", f.offersOf(usual())[0].Bar.Retest, true)

	f.calls.Launch(scheduler.Launch{Offering: coretest.OnDemand("c.2", "a"), Count: 1, Retest: true})
	node := f.deliver(f.Step.Out.Effects.Launches[0])
	coretest.Equal(t, "work must not count on it", f.backoffs.IsUnreliable(node), true)
	f.wantClosed(offeringsInSubnetA)

	f.backoffs.NodeReady(node)
	f.wantAvoided()
	f.wantAllowed(usual(), unlimited)
}

func TestAnOverdueNodeCountsOnceAndClearsItselfIfItJoins(t *testing.T) {
	f := newFixture(t)
	node := f.BootingNode(usual())
	f.StepAt(3 * time.Minute)
	f.backoffs.BootOverdue(node, 30*time.Second)
	coretest.Equal(t, "work must not count on it", f.backoffs.IsUnreliable(node), true)
	f.wantClosed(allOfferings)

	f.backoffs.NodeReady(node)
	f.wantAllowed(usual(), unlimited)
}

func TestAProbeThatIsOverdueStillHoldsUpTheNext(t *testing.T) {
	f := newFixture(t)
	f.failBoots(usual())
	f.StepAt(2 * time.Second)
	f.offers()
	probe := f.deliver(f.launch(coretest.Spot("c.2", "b"), 1))

	f.StepAt(3 * time.Minute)
	f.backoffs.BootOverdue(probe, 30*time.Second)
	f.StepAt(5 * time.Minute)
	f.wantClosed(allOfferings)
}

func TestAFaultInEverythingIsForgottenAfterFifteenMinutes(t *testing.T) {
	f := newFixture(t)
	f.failBoots(usual())
	f.StepAt(15*time.Minute - time.Second)
	f.wantAllowed(usual(), 1)
	f.StepAt(15 * time.Minute)
	f.wantAllowed(usual(), unlimited)
}

func TestAFaultThatWasNarrowedAndSeenAgainIsForgottenAfterAnHour(t *testing.T) {
	f := newFixtureWithBadSubnet(t)
	f.failBoots(usual())
	f.StepAt(time.Hour + time.Second)
	f.wantAvoided("boot_failing in subnet")
	f.StepAt(time.Hour + 2*time.Second)
	f.wantAvoided()
	f.wantAllowed(usual(), unlimited)
}

func TestAFaultQuotesItsFirstNodeAndWhatThatSaid(t *testing.T) {
	f := newFixtureWithBadSubnet(t)
	first := f.Pool.Nodes()[0]
	f.backoffs.AddEvidence(&first.Record, "no route to host")
	f.offers()

	fault := f.backoffs.Avoided()[0]
	coretest.Equal(t, "stage", fault.Stage, model.BootStage)
	coretest.Equal(t, "instance", fault.Instance, first.Instance)
	coretest.Equal(t, "evidence", fault.Evidence, "no route to host")
}
