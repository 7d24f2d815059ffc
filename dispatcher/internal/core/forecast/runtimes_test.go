package forecast_test

import (
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

func TestTheEstimateIsTheMeanOfTheKindsOwnCompletions(t *testing.T) {
	f := newFixture(t)
	f.wantRuntime(align, 0)
	f.run(align, 10*second, 20*second, 45*second)
	f.run(split, time.Hour)
	f.wantRuntime(align, 25*second)
	f.wantRuntime(split, time.Hour)
}

func TestOnlyCompletionsOfAKnownKindAreLearned(t *testing.T) {
	f := newFixture(t)
	for _, state := range []container.State{container.Failed, container.Cancelled, container.Queued} {
		f.end(state, f.begin(align, 1)...)
	}
	f.run(0, second)
	coretest.Equal(t, "what was learned", f.Learned(), model.Learned{})
}

func TestWorkThatTakesNoTimeStillHasAnEstimate(t *testing.T) {
	f := newFixture(t)
	f.run(align, 0)
	f.wantRuntime(align, time.Millisecond)
}

// The runtimes are 1 s to 400 s, with a mean of 200 s. The latest 32 alone would give 385 s.
func TestContainersThatStartTogetherAreSampledFairly(t *testing.T) {
	f := newFixture(t)
	for _, id := range f.begin(align, 400) {
		f.pass(second)
		f.end(container.Complete, id)
	}
	coretest.Equal(t, "samples", len(f.Learned().Kinds[0].Runtimes), 32)
	if got := f.Runtime(align); got < 160*second || got > 240*second {
		t.Errorf("the estimate is %s, want about 200s", got)
	}
}

func TestANewRunSoonOutweighsALongHistory(t *testing.T) {
	f := newFixture(t)
	for _, runtime := range []time.Duration{100 * second, 10 * second} {
		ids := f.begin(align, 300)
		f.pass(runtime)
		f.end(container.Complete, ids...)
	}
	if got := f.Runtime(align); got > 30*second {
		t.Errorf("the estimate is %s, want nearly 10s", got)
	}
}

func TestAnExpectedEndMovesLaterUntilTheContainerHasOverrun(t *testing.T) {
	f := newFixture(t)
	f.run(align, 40*second, 10*second, 20*second)
	id := f.begin(align, 1)[0]
	f.wantEndings(time.Minute, 20*second)
	f.wantEndings(19 * second)
	coretest.Equal(t, "it may end in 19s", f.MayEndBy(id, f.in(19*second)), false)
	coretest.Equal(t, "it may end in 20s", f.MayEndBy(id, f.in(20*second)), true)

	f.pass(25 * second) // Only the sample of 40 s is longer.
	f.wantEndings(time.Minute, 15*second)
	f.pass(20 * second) // It may take a quarter longer than any sample.
	f.wantEndings(time.Minute, 5*second)
	f.pass(6 * second)
	f.wantEndings(time.Hour)
	coretest.Equal(t, "it may end at any moment", f.MayEndBy(id, f.in(0)), true)
}

func TestTheEstimateOfAKindThatHasOverrunKeepsRising(t *testing.T) {
	f := newFixture(t)
	f.run(align, second)
	f.begin(align, 4)
	f.pass(3 * second)
	f.wantRuntime(align, second)
	f.pass(second)
	f.wantRuntime(align, 8*second)
	f.pass(46 * second)
	f.wantRuntime(align, 100*second)

	// Not even a container that has only just begun is expected to end.
	f.begin(align, 1)
	f.wantEndings(time.Hour)
}

func TestOneHungContainerDoesNotSpoilItsKindsEstimate(t *testing.T) {
	f := newFixture(t)
	f.run(align, 10*second)
	f.begin(align, 1)
	f.pass(time.Hour)
	f.begin(align, 3)
	f.wantRuntime(align, 10*second)
	f.wantEndings(time.Minute, 10*second, 10*second, 10*second)
}

func TestOneSurpriseBecomesAnOrdinarySampleAfterAUsualRuntime(t *testing.T) {
	f := newFixture(t)
	f.run(align, second, 100*second)
	f.wantRuntime(align, 100*second)
	f.run(align, second)
	f.wantRuntime(align, 34*second)
}

func TestThreeSurprisesInARowReplaceTheHistory(t *testing.T) {
	f := newFixture(t)
	f.run(align, second, second, second, second)
	f.endStep()
	f.run(align, 90*second, 100*second, 110*second)
	f.wantRuntime(align, 100*second)
	stored := f.endStep().KindsLearned[0]
	coretest.Equal(t, "stored runtimes", stored.Runtimes, []time.Duration{90 * second, 100 * second, 110 * second})
}

// A load gives the containers in order of id, which need not be the order of placement.
func TestAttemptsMayBeLoadedInAnyOrder(t *testing.T) {
	f := newFixture(t)
	f.run(align, time.Minute)
	for i, age := range []time.Duration{10 * second, 50 * second, 30 * second} {
		f.AttemptBegan(model.AttemptOnNode{Container: container.ID(100 + i), Kind: align, Placed: f.in(-age)})
	}
	f.wantEndings(40*second, 10*second, 30*second)
}
