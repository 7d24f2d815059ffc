package cloud_test

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
)

var epoch = time.Unix(1e9, 0)

func limits(change func(*config.Cloud)) *cloud.Limiter {
	c := config.Default().Cloud
	c.RateLimits.Launch, c.RateLimits.LaunchInstances = config.Bucket{Rate: 2, Burst: 5}, config.Bucket{Rate: 2, Burst: 1000}
	change(&c)
	return cloud.NewLimiter(c)
}

func TestALaunchPaysForTheCallAndForItsInstances(t *testing.T) {
	l := limits(func(*config.Cloud) {})
	if l.Take(epoch, cloud.OpLaunch, 1001) || !l.Take(epoch, cloud.OpLaunch, 990) {
		t.Fatal("want 1,001 instances refused, and 990 paid for")
	}
	if calls, instances := l.Room(epoch, cloud.OpLaunch); calls != 4 || instances != 10 {
		t.Errorf("room for %d calls and %d instances, want 4 and 10", calls, instances)
	}
	l.Take(epoch, cloud.OpLaunch, 10)
	if wait := l.Next(epoch, cloud.OpLaunch).Sub(epoch); wait != 500*time.Millisecond {
		t.Errorf("the next launch is in %s, want 500ms", wait)
	}
	if setting, _ := l.Binding(epoch, cloud.OpLaunch, 1, 50); setting != "cloud.rate_limits.launch_instances" {
		t.Errorf("%s binds", setting)
	}
	if !l.Take(epoch, cloud.OpList, 0) {
		t.Error("a listing should have a bucket of its own")
	}
}

func TestThrottlingSlowsABucketAndSuccessRestoresIt(t *testing.T) {
	l, now := limits(func(*config.Cloud) {}), epoch
	gap := func() time.Duration {
		for l.Take(now, cloud.OpLaunch, 1) {
		}
		return l.Next(now, cloud.OpLaunch).Sub(now)
	}
	for _, want := range []time.Duration{time.Second, 2 * time.Second} {
		now = l.Next(now, cloud.OpLaunch)
		l.Take(now, cloud.OpLaunch, 1)
		if l.Observe(now, cloud.OpLaunch, 1, &cloud.Error{Class: cloud.Throttled}); gap() != want {
			t.Fatalf("calls are %s apart, want %s", gap(), want)
		}
	}
	for range 20 {
		l.Observe(now, cloud.OpLaunch, 1, nil)
	}
	if gap() != 500*time.Millisecond {
		t.Errorf("calls are %s apart, want the configured 500ms", gap())
	}
}

func TestTheOverallLimitHoldsAndNextIsExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rate := rapid.Float64Range(0.01, 50).Draw(t, "rate")
		l, now := limits(func(c *config.Cloud) { c.MaxOpsPerSecond = rate }), epoch
		ops := rapid.SliceOf(rapid.SampledFrom([]cloud.Op{cloud.OpLaunch, cloud.OpTerminate, cloud.OpList})).Draw(t, "ops")
		for i, op := range ops {
			next := l.Next(now, op)
			if early := next.Add(-time.Millisecond); early.After(now) && l.Take(early, op, 1) {
				t.Fatalf("call %d could be paid for before Next", i)
			}
			if now = next; !l.Take(now, op, 1) {
				t.Fatalf("call %d could not be paid for at Next", i)
			}
			if most := max(1, rate) + rate*now.Sub(epoch).Seconds(); float64(i+1) > most+1e-6 {
				t.Fatalf("%d calls by %s, and the most is %g", i+1, now.Sub(epoch), most)
			}
		}
	})
}

func TestThrottlesThatGoOnShrinkTheBatchAndOnesThatComeTogetherCountOnce(t *testing.T) {
	l, now, throttled := limits(func(*config.Cloud) {}), epoch, &cloud.Error{Class: cloud.Throttled}
	for range 5 {
		l.Observe(now, cloud.OpLaunch, 100, throttled)
	}
	if wait := l.Next(now, cloud.OpLaunch).Sub(now); wait != time.Second || l.Batch(cloud.OpLaunch) < 100 {
		t.Fatalf("the next launch is in %s, of %d", wait, l.Batch(cloud.OpLaunch))
	}
	for _, want := range []int{50, 25} {
		now = l.Next(now, cloud.OpLaunch)
		l.Take(now, cloud.OpLaunch, 2*want)
		if l.Observe(now, cloud.OpLaunch, 2*want, throttled); l.Batch(cloud.OpLaunch) != want {
			t.Fatalf("the batch is %d, want %d", l.Batch(cloud.OpLaunch), want)
		}
	}
	if l.Observe(now, cloud.OpLaunch, 25, nil); l.Batch(cloud.OpLaunch) != 35 {
		t.Errorf("after a success the batch is %d, want 35", l.Batch(cloud.OpLaunch))
	}
}

func TestJitterLengthensTheWaitAfterAThrottle(t *testing.T) {
	l := limits(func(*config.Cloud) {})
	l.Jitter = func() float64 { return 0.5 }
	if l.Observe(epoch, cloud.OpLaunch, 1, &cloud.Error{Class: cloud.Throttled}); l.Next(epoch, cloud.OpLaunch).Sub(epoch) != 1500*time.Millisecond {
		t.Errorf("the next launch is in %s, want 1.5s", l.Next(epoch, cloud.OpLaunch).Sub(epoch))
	}
}

func TestCallsThatTakeUnevenTimeToArriveAreNotThrottled(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ours, theirs, now := limits(func(*config.Cloud) {}), limits(func(*config.Cloud) {}), epoch
		ours.Transit = cloud.UsualTransit
		var arrivals []time.Time
		for range 30 {
			now = ours.Next(now.Add(rapid.SampledFrom([]time.Duration{0, 0, 0, 0, 0, 700 * time.Millisecond, 2400 * time.Millisecond, time.Minute}).Draw(t, "lull")), cloud.OpLaunch)
			ours.Take(now, cloud.OpLaunch, 1)
			arrivals = append(arrivals, now.Add(time.Duration(rapid.Int64Range(0, int64(cloud.UsualTransit)-1).Draw(t, "transit"))))
		}
		slices.SortFunc(arrivals, time.Time.Compare)
		for i, at := range arrivals {
			if !theirs.Take(at, cloud.OpLaunch, 1) {
				t.Fatalf("call %d is throttled", i)
			}
		}
	})
}
