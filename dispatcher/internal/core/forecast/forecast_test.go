package forecast_test

import (
	"slices"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

func TestTheBootTimeIsTheMedianOfTheLatest(t *testing.T) {
	f := newFixture(t)
	coretest.Equal(t, "before any boot", f.BootTime(), time.Minute)
	boots := []time.Duration{40 * second, time.Hour, 30 * second}
	for _, boot := range boots {
		f.NodeBooted(boot)
	}
	coretest.Equal(t, "after three", f.BootTime(), 40*second)
	coretest.Equal(t, "stored", f.endStep().BootTimes, boots)

	for range 32 {
		f.NodeBooted(90 * second)
	}
	coretest.Equal(t, "stored later", f.endStep().BootTimes, slices.Repeat([]time.Duration{90 * second}, 32))
}

func TestANodeIsKeptIdleAfterACancellationOrARestart(t *testing.T) {
	f := loadFixture(t, &model.Stored{Pool: worker.Stored{Nodes: []worker.Record{{ID: 1}}}})
	coretest.Equal(t, "after a restart", f.KeepIdle(1), true)
	f.run(align, second)
	coretest.Equal(t, "after a completion", f.KeepIdle(1), false)
	f.end(container.Cancelled, f.begin(align, 1)...)
	coretest.Equal(t, "after a cancellation", f.KeepIdle(1), true)
	f.NodeGone(1)
	coretest.Equal(t, "when it is gone", f.KeepIdle(1), false)
}

func TestABusyKindIsStoredEveryTenSecondsAndWhenItsLastContainerCompletes(t *testing.T) {
	f := newFixture(t)
	var storedAt []int
	for i, id := range f.begin(align, 20) {
		f.pass(second)
		f.end(container.Complete, id)
		if len(f.endStep().KindsLearned) > 0 {
			storedAt = append(storedAt, i+1)
		}
	}
	coretest.Equal(t, "the seconds at which it was stored", storedAt, []int{1, 2, 3, 4, 14, 20})
}

// The store reads a step's changes while the next step runs.
func TestWhatIsOnItsWayToTheStoreDoesNotChange(t *testing.T) {
	f := newFixture(t)
	samples := slices.Repeat([]time.Duration{10 * second}, 32)
	f.run(align, samples...)
	stored := f.endStep().KindsLearned[0]
	f.run(align, slices.Repeat([]time.Duration{second}, 32)...)
	coretest.Equal(t, "stored runtimes", stored.Runtimes, samples)
}

func TestALoadContinuesFromWhatWasStored(t *testing.T) {
	f := newFixture(t)
	f.NodeBooted(40 * second)
	f.run(align, 10*second, 20*second)
	f.run(split, time.Minute)
	f.queue("ann", 8, 1)
	changes := f.endStep()

	stored := model.Learned{Kinds: changes.KindsLearned, BootTimes: changes.BootTimes}
	loaded := loadFixture(t, &model.Stored{Learned: stored})
	loaded.pass(time.Hour)
	coretest.Equal(t, "what is learned", loaded.Learned(), f.Learned())
	coretest.Equal(t, "the boot time", loaded.BootTime(), 40*second)
	loaded.wantRuntime(align, 15*second)
	loaded.begin(split, 1)
	loaded.wantFollowers(time.Minute, 8)
	coretest.Equal(t, "kinds stored again", loaded.endStep().KindsLearned, nil)
}

func TestAFloodOfUniqueKindsPushesOutOnlyItsLike(t *testing.T) {
	f := newFixture(t)
	f.run(align, second, second)
	for i := range model.KindID(5002) {
		f.run(100+i, second)
	}
	changes := f.endStep()
	coretest.Equal(t, "kinds forgotten", changes.KindsForgotten, []model.KindID{100, 101})
	coretest.Equal(t, "kinds stored", len(changes.KindsLearned), 5001)
	coretest.Equal(t, "kinds remembered", len(f.Learned().Kinds), 5001)
	f.wantRuntime(align, second)
	f.wantRuntime(100, 0)
}

func TestAKindThatIsForgottenWhileItRunsIsLearnedAgain(t *testing.T) {
	f := newFixture(t)
	f.run(align, second, second)
	running := f.begin(align, 1)
	for i := range model.KindID(5000) {
		f.run(100+i, second, second)
	}
	coretest.Equal(t, "kinds forgotten", f.endStep().KindsForgotten, []model.KindID{align})
	f.wantRuntime(align, 0)
	f.wantEndings(time.Hour)

	f.end(container.Complete, running...)
	f.wantRuntime(align, 10_000*second)
}
