package capacity_test

import (
	"errors"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
	"github.com/berth-dispatch/berth/worker"
)

func oneLaunchEveryTwoSeconds(c *config.Config) {
	c.Cloud.RateLimits.Launch = config.Bucket{Rate: 0.5, Burst: 1}
}

func oneCallASecond(c *config.Config) { c.Cloud.MaxOpsPerSecond = 1 }

// wantBudget checks how many launch calls, and instances in them, can be paid for now.
func (f *fixture) wantBudget(calls, instances int) {
	f.t.Helper()
	budget := f.calls.LaunchBudget()
	coretest.Equal(f.t, "calls", budget.Calls, calls)
	coretest.Equal(f.t, "instances", budget.Instances, instances)
}

func (f *fixture) addTerminatingNodes(count int) {
	for range count {
		f.Terminate(f.ReadyNode(usual()))
	}
}

// stepWithDemand makes the calls of a step in which the scheduler wants one
// more launch. It returns a word for each kind of call that was made.
func (f *fixture) stepWithDemand(at time.Duration) []string {
	f.StepAt(at)
	f.calls.SendUrgent()
	if f.calls.LaunchBudget().Calls > 0 {
		f.launch(usual(), 1)
	}
	f.calls.SendRemaining()

	var calls []string
	for _, paid := range f.Step.Out.Measurements.TokenWaits {
		calls = append(calls, string(paid.Op))
	}
	return calls
}

func TestALaunchCostsOneCallAndATokenForEachInstance(t *testing.T) {
	f := newFixture(t, func(c *config.Config) { c.Cloud.MaxLaunchBatch = 100 })
	f.wantBudget(20, 1000)
	coretest.Equal(t, "batch", f.calls.LaunchBudget().Batch, 100)

	request := f.launch(usual(), 30)
	f.wantBudget(19, 970)
	coretest.Equal(t, "launching nodes", f.Pool.States()[worker.Launching], 30)

	f.refuse(request, soldOut())
	f.wantBudget(19, 1000)
}

func TestEachLaunchHasItsOwnTokenAndSecret(t *testing.T) {
	f := newFixture(t)
	first := f.launch(usual(), 1)
	second := f.launch(usual(), 1)
	if first.Token == second.Token || first.Join == second.Join {
		t.Fatalf("the launches share a token or a secret:\n%+v\n%+v", first, second)
	}
}

func TestALaunchThatWaitsForATokenNamesTheLimitAndIsMeasured(t *testing.T) {
	f := newFixture(t, oneLaunchEveryTwoSeconds)
	f.launch(usual(), 1)
	f.wantBudget(0, 0)
	coretest.Equal(t, "reason", f.calls.LaunchBudget().Exceeded(1, 1), explain.RateLimited("cloud.rate_limits.launch", 0.5))

	f.calls.SetLaunchesWaiting(true)
	coretest.Equal(t, "wake-up", f.Step.Out.Wake, coretest.At(2*time.Second))

	f.StepAt(2 * time.Second)
	f.launch(usual(), 1)
	want := []model.TokenWait{{Op: cloud.OpLaunch, Bucket: "launch", Length: 2 * time.Second}}
	coretest.Equal(t, "waits", f.Step.Out.Measurements.TokenWaits, want)
}

func TestThrottlingEmptiesTheBudgetAndCausesNoBackoff(t *testing.T) {
	f := newFixture(t)
	f.refuse(f.launch(usual(), 1), &cloud.Error{Class: cloud.Throttled})

	f.wantBudget(0, 0)
	f.wantAllowed(usual(), unlimited)
	coretest.Equal(t, "reason", f.calls.LaunchBudget().Exceeded(1, 1).Code, container.CloudThrottled)

	f.StepAt(time.Second)
	f.deliver(f.launch(usual(), 1))
	coretest.Equal(t, "reason after a success", f.calls.LaunchBudget().Exceeded(1, 1).Code, container.RateLimited)
}

func TestAReloadDoesNotRefillTheBuckets(t *testing.T) {
	before := newFixture(t)
	before.launch(usual(), 30)

	after := newFixture(t)
	after.calls.InheritFrom(after.Step.Now, before.calls)
	after.wantBudget(19, 970)
}

func TestALaunchWithAnUnknownOutcomeIsRepeatedUnchanged(t *testing.T) {
	f := newFixture(t)
	request := f.launch(usual(), 3)
	f.refuse(request, errors.New("connection reset"))
	f.wantAllowed(usual(), unlimited)
	f.calls.SendUrgent()
	coretest.Equal(t, "wake-up", f.Step.Out.Wake, coretest.At(time.Second))

	f.StepAt(time.Second)
	f.calls.SendUrgent()
	coretest.Equal(t, "launches", f.Step.Out.Effects.Launches, []cloud.LaunchRequest{request})
}

func TestTerminationsShareACallAsFarAsTheTokensGo(t *testing.T) {
	f := newFixture(t, func(c *config.Config) {
		c.Cloud.RateLimits.TerminateInstances = config.Bucket{Rate: 1, Burst: 3}
	})
	f.addTerminatingNodes(5)
	f.calls.SendRemaining()
	coretest.Equal(t, "calls", f.Step.Out.Effects.Terminates, [][]string{{"i-1", "i-2", "i-3"}})
	coretest.Equal(t, "wake-up", f.Step.Out.Wake, coretest.At(time.Second+cloud.UsualTransit))

	f.StepAt(3 * time.Second)
	f.calls.SendRemaining()
	coretest.Equal(t, "later calls", f.Step.Out.Effects.Terminates, [][]string{{"i-4", "i-5"}})
}

func TestUnderASharedLimitEveryFifthCallIsATerminationOrAListing(t *testing.T) {
	f := newFixture(t, oneCallASecond, func(c *config.Config) {
		c.Cloud.RateLimits.TerminateInstances = config.Bucket{Rate: 1, Burst: 1}
	})
	f.addTerminatingNodes(3)

	var calls []string
	for second := range time.Duration(15) {
		calls = append(calls, f.stepWithDemand(second*time.Second)...)
	}
	coretest.Equal(t, "calls", calls, []string{
		"launch", "launch", "launch", "launch", "terminate",
		"launch", "launch", "launch", "launch", "list",
		"launch", "launch", "launch", "launch", "terminate",
	})
}

func TestATerminationGoesAheadOfLaunchesOnlyIfWorkNeedsTheRoom(t *testing.T) {
	f := newFixture(t, oneCallASecond)
	f.calls.TerminateIdle(scheduler.Termination{Node: f.ReadyNode(usual()).ID})
	coretest.Equal(t, "after an idle timeout", f.stepWithDemand(0), []string{"launch"})

	f.calls.TerminateIdle(scheduler.Termination{Node: f.ReadyNode(usual()).ID, For: container.MaxNodes})
	coretest.Equal(t, "to make room", f.stepWithDemand(time.Second), []string{"terminate"})
}

func TestFailedTerminationsAndListingsAreLoggedAndRetried(t *testing.T) {
	f := newFixture(t)
	f.addTerminatingNodes(1)
	f.calls.SendRemaining()
	sent := f.Step.Take().Effects

	err := forbidden()
	f.calls.HandleTerminated(model.Terminated{IDs: sent.Terminates[0], Err: err})
	f.calls.HandleListed(model.Listed{Request: sent.Lists[0], Err: err})
	want := []model.Decision{explain.TerminationFailed(1, err), explain.ListingFailed(err)}
	coretest.Equal(t, "decisions", f.Step.Out.Changes.Decisions, want)

	f.StepAt(time.Second)
	f.calls.SendRemaining()
	coretest.Equal(t, "the calls a second later", f.Step.Out.Effects, sent)
}
