package scheduler_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
)

func TestPolicyWithAForecast(t *testing.T) { runCases(t, "testdata/forecast.txt") }

// A reason that changed in every pass would write a row of history in every pass.
func TestSlotSoonGivesASteadyEstimateAndAsksToLookAgain(t *testing.T) {
	const given = "forecast\ntype c2 price=0.1\nnodes 1 x c2 used=2 ends=25s\nqueue 1 x cpus=2\n"
	s := parseSnapshot(t, given)
	plan := scheduler.Decide(s)

	message := plan.Waits[0][0].Reason.Message
	by := s.Now.Add(30 * time.Second).UTC().Format(time.RFC3339)
	if !strings.Contains(message, "by "+by) || !strings.Contains(message, "1m0s to boot") {
		t.Errorf("the message lacks the estimate %s or the boot time: %s", by, message)
	}
	if wake := plan.Wake.Sub(s.Now); wake != 3*time.Second {
		t.Errorf("the next pass is in %s, want 3s", wake)
	}

	s.Now = plan.Wake
	if later := scheduler.Decide(s).Waits[0][0].Reason.Message; later != message {
		t.Errorf("the message changed to: %s", later)
	}
}

// A future holds what a test has said about the future, and answers the scheduler from that.
type future struct {
	runtimes map[container.ID]time.Duration
	waited   map[container.ID]time.Duration
	endings  []scheduler.Ending
	arrivals []scheduler.Arrivals
	keep     []container.NodeID

	dependants, followers container.CPUs
	followersUnknown      bool
}

func (f *future) forecast(now time.Time) *scheduler.Forecast {
	return &scheduler.Forecast{
		BootTime: time.Minute,
		Runtime: func(waiting []container.ID) (time.Duration, int) {
			runtime := f.runtimes[waiting[0]]
			if i := slices.IndexFunc(waiting, func(id container.ID) bool { return f.runtimes[id] != runtime }); i >= 0 {
				return runtime, i
			}
			return runtime, len(waiting)
		},
		QueuedAt: func(id container.ID) time.Time { return now.Add(-f.waited[id]) },
		Endings: func(by time.Time) []scheduler.Ending {
			return slices.DeleteFunc(slices.Clone(f.endings), func(e scheduler.Ending) bool { return e.At.After(by) })
		},
		Arrivals:   func() []scheduler.Arrivals { return f.arrivals },
		Dependants: func(time.Time) container.CPUs { return f.dependants },
		Followers: func(time.Time, container.CPUs) (container.CPUs, bool) {
			return f.followers, !f.followersUnknown
		},
		KeepIdle: func(id container.NodeID) bool { return slices.Contains(f.keep, id) },
	}
}

func (f *future) set(id container.ID, runtime, waited time.Duration) {
	if f.runtimes == nil {
		f.runtimes = map[container.ID]time.Duration{}
		f.waited = map[container.ID]time.Duration{}
	}
	f.runtimes[id] = runtime
	f.waited[id] = waited
}

func (f *future) readForecast(l line, now time.Time) *scheduler.Forecast {
	f.dependants = l.resources(l.option("dependants", "0"), "0").CPUs
	f.followers = l.resources(l.option("followers", "0"), "0").CPUs
	f.followersUnknown = l.has("new_kind")
	return f.forecast(now)
}

func (f *future) readArrivals(l line) {
	f.arrivals = append(f.arrivals, scheduler.Arrivals{Needs: parseClass(l).Needs, Count: l.number(l.words[1])})
}

// readNode is for the node that was last added to the snapshot.
func (f *future) readNode(l line, s *scheduler.Snapshot) {
	n := s.Nodes[len(s.Nodes)-1]
	if ends := l.duration("ends"); ends > 0 {
		ending := scheduler.Ending{At: s.Now.Add(ends), Node: n.ID, Resources: n.Used, SharedInputs: l.items("shares")}
		f.endings = append(f.endings, ending)
	}
	if l.has("cancelled") {
		f.keep = append(f.keep, n.ID)
	}
}

func (f *future) readClass(l line, c scheduler.Class) {
	for _, id := range c.Waiting {
		f.set(id, l.duration("runs"), l.duration("waited"))
	}
}
