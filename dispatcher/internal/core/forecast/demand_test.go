package forecast_test

// These tests cover the estimates of work that has not arrived yet: followers and arrivals.

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
)

func (f *fixture) wantFollowers(within time.Duration, want container.CPUs) {
	f.t.Helper()
	cpus, known := f.Followers(f.in(within), math.MaxInt64)
	coretest.Equal(f.t, "the followers are known", known, true)
	coretest.Equal(f.t, "the followers' CPUs", cpus, want*container.CPU)
}

func TestAnythingMayFollowANewKind(t *testing.T) {
	f := newFixture(t)
	f.wantFollowers(time.Minute, 0)
	ids := f.begin(split, 1)
	_, known := f.Followers(f.in(0), math.MaxInt64)
	coretest.Equal(t, "known while it runs", known, false)

	f.end(container.Complete, ids...)
	f.pass(29 * second)
	_, known = f.Followers(f.in(0), math.MaxInt64)
	coretest.Equal(t, "known before the engine has had time to submit", known, false)
	f.pass(second)
	f.wantFollowers(time.Minute, 0)
}

func TestFollowersAreTheOwnersWorkSoonAfterACompletion(t *testing.T) {
	f := newFixture(t)
	f.run(split, 5*time.Minute)
	f.queue("ann", 10, 2)
	f.queue("bob", 100, 1)
	f.pass(29 * second)
	f.queue("ann", 1, 4)
	f.pass(second)
	f.queue("ann", 100, 1)

	ids := f.begin(split, 2)
	f.wantFollowers(4*time.Minute, 0)
	f.wantFollowers(5*time.Minute, 48)

	f.pass(5 * time.Minute)
	f.end(container.Complete, ids...)
	f.wantFollowers(0, 24)
	f.pass(30 * second)
	f.wantFollowers(time.Hour, 0)
}

func TestALargeRunsFollowersFadeOverLaterRuns(t *testing.T) {
	f := newFixture(t)
	f.run(split, second)
	f.queue("ann", 100, 1)
	for _, want := range []container.CPUs{50, 25} {
		f.pass(2 * time.Hour)
		f.run(split, second)
		f.wantFollowers(0, want)
	}
}

func TestOneSubmissionIsNotATrend(t *testing.T) {
	f := newFixture(t)
	f.queue("ann", 1000, 1)
	f.queue("ann", 1000, 2)
	coretest.Equal(t, "arrivals", f.Arrivals(), nil)
}

func TestArrivalsHaveAMeanSizeAndFade(t *testing.T) {
	f := newFixture(t)
	f.queue("ann", 16, 1)
	f.pass(15 * time.Minute)
	f.queue("bob", 8, 3)
	mean := container.Needs{Resources: container.Resources{CPUs: 2 * container.CPU}}
	coretest.Equal(t, "arrivals", f.Arrivals(), []scheduler.Arrivals{{Needs: mean, Count: 8}})

	f.pass(15 * time.Minute)
	coretest.Equal(t, "arrivals later", f.Arrivals(), []scheduler.Arrivals{{Needs: mean, Count: 4}})
	f.pass(time.Hour)
	coretest.Equal(t, "arrivals much later", f.Arrivals(), nil)
}

// trickle queues three containers, a second apart.
func (f *fixture) trickle(needs container.Needs) {
	for range 3 {
		f.pass(second)
		f.Queued("ann", &needs, 1)
	}
}

func TestArrivalsWithDifferentPlacementRulesAreCountedApart(t *testing.T) {
	f := newFixture(t)
	want := []container.Needs{{}, {Spot: true}, {Arch: container.ARM64}, {Resources: container.Resources{GPUs: 2}}}
	for _, needs := range want {
		f.trickle(needs)
	}
	var got []container.Needs
	for _, arrivals := range f.Arrivals() {
		got = append(got, arrivals.Needs)
	}
	coretest.Equal(t, "needs", got, want)
}

func TestOnlyTheLatestPlacementRulesAreCounted(t *testing.T) {
	f := newFixture(t)
	for i := range 200 {
		f.trickle(container.Needs{Types: container.TypesOf([]string{fmt.Sprintf("t%03d", i)})})
	}
	all := f.Arrivals()
	coretest.Equal(t, "sets of rules", len(all), 64)
	for _, arrivals := range all {
		if arrivals.Needs.Types < "t136" {
			t.Errorf("%s is still counted", arrivals.Needs.Types)
		}
	}
}
