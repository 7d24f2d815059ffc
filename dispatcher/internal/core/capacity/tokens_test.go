package capacity_test

import (
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
)

// waitToLaunch stands in for a pass that wants one more call, for a number of instances.
func (f *fixture) waitToLaunch(instances int) {
	f.calls.LaunchBudget().Exceeded(1, instances)
	f.calls.SetLaunchesWaiting(true)
}

// accruedAt counts the waits between steps, as the loop does each second.
func (f *fixture) accruedAt(at time.Duration) []model.TokenWait {
	var measured model.Measurements
	f.calls.CountWaits(coretest.At(at), &measured)
	return measured.AccruedWaits
}

func launchWait(bucket string, length time.Duration) []model.TokenWait {
	return []model.TokenWait{{Op: cloud.OpLaunch, Bucket: bucket, Length: length}}
}

func oneLaunchAnHour(c *config.Config) {
	c.Cloud.RateLimits.Launch = config.Bucket{Rate: 1.0 / 3600, Burst: 1}
}

func TestAWaitIsCountedOnceAsItAccruesEvenIfTheCallIsNeverMade(t *testing.T) {
	f := newFixture(t, oneLaunchAnHour)
	f.launch(usual(), 1)
	f.waitToLaunch(1)
	coretest.Equal(t, "the first minute", f.accruedAt(time.Minute), launchWait("launch", time.Minute))
	coretest.Equal(t, "the same moment again", f.accruedAt(time.Minute), nil)

	live := f.calls.BucketWaits(coretest.At(2 * time.Minute))
	coretest.Equal(t, "live", live["launch"], model.BucketWait{Total: 2 * time.Minute, Since: coretest.At(0)})

	f.StepAt(3 * time.Minute)
	f.calls.SetLaunchesWaiting(false)
	measured := f.Step.Out.Measurements
	coretest.Equal(t, "the remainder", measured.AccruedWaits, launchWait("launch", 2*time.Minute))
	coretest.Equal(t, "the whole", measured.TokenWaits, launchWait("launch", 3*time.Minute))
	coretest.Equal(t, "afterwards", f.accruedAt(time.Hour), nil)
}

// The next call waits 10 seconds for its own token and 5 for an instance's. But
// raising the limit on calls would not launch a hundred instances any sooner.
func TestAWaitIsChargedToTheBucketThatDelaysTheBacklog(t *testing.T) {
	f := newFixture(t, func(c *config.Config) {
		c.Cloud.RateLimits.Launch = config.Bucket{Rate: 0.1, Burst: 1}
		c.Cloud.RateLimits.LaunchInstances = config.Bucket{Rate: 0.2, Burst: 1}
	})
	f.launch(usual(), 1)
	f.waitToLaunch(100)
	coretest.Equal(t, "for a hundred", f.accruedAt(time.Second), launchWait("launch_instances", time.Second))

	f.StepAt(time.Second)
	f.waitToLaunch(1)
	coretest.Equal(t, "for one", f.accruedAt(3*time.Second), launchWait("launch", 2*time.Second))
}

func TestATerminationStopsWaitingWhenItsNodeIsGone(t *testing.T) {
	f := newFixture(t, func(c *config.Config) {
		c.Cloud.RateLimits.TerminateInstances = config.Bucket{Rate: 0.001, Burst: 1}
	})
	f.addTerminatingNodes(2)
	f.calls.SendRemaining()
	want := []model.TokenWait{{Op: cloud.OpTerminate, Bucket: "terminate_instances", Length: time.Second}}
	coretest.Equal(t, "while it is due", f.accruedAt(time.Second), want)

	f.StepAt(time.Second)
	f.List(f.Pool.Nodes()...)
	f.calls.SendRemaining()
	coretest.Equal(t, "afterwards", f.accruedAt(time.Minute), nil)
}
