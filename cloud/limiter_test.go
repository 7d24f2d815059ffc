package cloud_test

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
)

var (
	epoch     = time.Unix(1e9, 0)
	throttled = &cloud.Error{Class: cloud.Throttled}
)

// testLimits allows two launch calls and two launched instances per second.
func testLimits() config.Cloud {
	c := config.Default().Cloud
	c.RateLimits.Launch = config.Bucket{Rate: 2, Burst: 5}
	c.RateLimits.LaunchInstances = config.Bucket{Rate: 2, Burst: 1000}
	return c
}

func untilNextLaunch(l *cloud.Limiter, now time.Time) time.Duration {
	return l.Next(now, cloud.OpLaunch).Sub(now)
}

func TestLaunchTakesCallAndInstanceTokens(t *testing.T) {
	l := cloud.NewLimiter(testLimits())
	if l.Take(epoch, cloud.OpLaunch, 1001) {
		t.Fatal("1,001 instances were allowed, but the burst is 1,000")
	}
	if !l.Take(epoch, cloud.OpLaunch, 990) {
		t.Fatal("990 instances were refused")
	}
	if calls, instances := l.Room(epoch, cloud.OpLaunch); calls != 4 || instances != 10 {
		t.Errorf("room for %d calls and %d instances, want 4 and 10", calls, instances)
	}

	l.Take(epoch, cloud.OpLaunch, 10)
	if wait := untilNextLaunch(l, epoch); wait != 500*time.Millisecond {
		t.Errorf("the next launch is in %s, want 500ms", wait)
	}
	if setting, _ := l.Binding(epoch, cloud.OpLaunch, 1, 50); setting != "cloud.rate_limits.launch_instances" {
		t.Errorf("the binding limit is %s, want the limit on instances", setting)
	}
	if !l.Take(epoch, cloud.OpList, 0) {
		t.Error("a listing should have a bucket of its own")
	}
}

func TestThrottlingHalvesTheRateAndSuccessRestoresIt(t *testing.T) {
	l := cloud.NewLimiter(testLimits())
	now := epoch
	expectInterval := func(want time.Duration) {
		t.Helper()
		for l.Take(now, cloud.OpLaunch, 1) {
			// Empty the bucket, so that the wait shows its rate.
		}
		if got := untilNextLaunch(l, now); got != want {
			t.Fatalf("calls are %s apart, want %s", got, want)
		}
	}

	for _, want := range []time.Duration{time.Second, 2 * time.Second} {
		now = l.Next(now, cloud.OpLaunch)
		l.Take(now, cloud.OpLaunch, 1)
		l.Observe(now, cloud.OpLaunch, 1, throttled)
		expectInterval(want)
	}

	for range 20 {
		l.Observe(now, cloud.OpLaunch, 1, nil)
	}
	expectInterval(500 * time.Millisecond)
}

// Whatever the mix of operations, a call is allowed at the time that Next
// returns and no earlier, and the total stays within cloud.max_ops_per_second.
func TestOverallLimitHoldsAndNextIsExact(t *testing.T) {
	anyOp := rapid.SampledFrom([]cloud.Op{cloud.OpLaunch, cloud.OpTerminate, cloud.OpList})
	rapid.Check(t, func(t *rapid.T) {
		rate := rapid.Float64Range(0.01, 50).Draw(t, "rate")
		limits := testLimits()
		limits.MaxOpsPerSecond = rate
		l := cloud.NewLimiter(limits)

		now := epoch
		for i, op := range rapid.SliceOf(anyOp).Draw(t, "ops") {
			next := l.Next(now, op)
			early := next.Add(-time.Millisecond)
			if early.After(now) && l.Take(early, op, 1) {
				t.Fatalf("call %d was allowed before Next", i)
			}

			now = next
			if !l.Take(now, op, 1) {
				t.Fatalf("call %d was not allowed at Next", i)
			}

			maxCalls := max(1, rate) + rate*now.Sub(epoch).Seconds()
			if float64(i+1) > maxCalls+1e-6 {
				t.Fatalf("%d calls after %s, want at most %g", i+1, now.Sub(epoch), maxCalls)
			}
		}
	})
}

func TestOnlyRepeatedThrottlingShrinksTheBatch(t *testing.T) {
	l := cloud.NewLimiter(testLimits())
	now := epoch

	// Five calls that were in flight together count as one slowdown.
	for range 5 {
		l.Observe(now, cloud.OpLaunch, 100, throttled)
	}
	if wait := untilNextLaunch(l, now); wait != time.Second {
		t.Fatalf("the next launch is in %s, want 1s", wait)
	}
	if got := l.Batch(cloud.OpLaunch); got < 100 {
		t.Fatalf("the batch shrank to %d after one slowdown", got)
	}

	for _, want := range []int{50, 25} {
		now = l.Next(now, cloud.OpLaunch)
		l.Take(now, cloud.OpLaunch, 2*want)
		l.Observe(now, cloud.OpLaunch, 2*want, throttled)
		if got := l.Batch(cloud.OpLaunch); got != want {
			t.Fatalf("the batch is %d, want %d", got, want)
		}
	}

	l.Observe(now, cloud.OpLaunch, 25, nil)
	if got := l.Batch(cloud.OpLaunch); got != 35 {
		t.Errorf("after a success the batch is %d, want 35", got)
	}
}

func TestJitterLengthensTheWaitAfterThrottling(t *testing.T) {
	l := cloud.NewLimiter(testLimits())
	l.Jitter = func() float64 { return 0.5 }
	l.Observe(epoch, cloud.OpLaunch, 1, throttled)
	if wait := untilNextLaunch(l, epoch); wait != 1500*time.Millisecond {
		t.Errorf("the next launch is in %s, want 1.5s", wait)
	}
}

// A second Limiter plays the cloud's own buckets. It must accept every call that
// ours allowed, although each call is delayed by a different amount on its way.
func TestUnevenNetworkDelaysDoNotCauseThrottling(t *testing.T) {
	anyIdleTime := rapid.SampledFrom([]time.Duration{
		0, 0, 0, 0, 0, 700 * time.Millisecond, 2400 * time.Millisecond, time.Minute,
	})
	anyDelay := rapid.Int64Range(0, int64(cloud.UsualTransit)-1)

	rapid.Check(t, func(t *rapid.T) {
		ours := cloud.NewLimiter(testLimits())
		ours.Transit = cloud.UsualTransit
		now := epoch
		var arrivals []time.Time
		for range 30 {
			now = ours.Next(now.Add(anyIdleTime.Draw(t, "idle")), cloud.OpLaunch)
			ours.Take(now, cloud.OpLaunch, 1)
			arrivals = append(arrivals, now.Add(time.Duration(anyDelay.Draw(t, "delay"))))
		}
		slices.SortFunc(arrivals, time.Time.Compare)

		theirs := cloud.NewLimiter(testLimits())
		for i, at := range arrivals {
			if !theirs.Take(at, cloud.OpLaunch, 1) {
				t.Fatalf("call %d is throttled", i)
			}
		}
	})
}
