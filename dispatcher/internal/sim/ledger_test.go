package sim_test

import (
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

const (
	anyOp           = cloud.Op("any call")
	everyMachine    = ""
	foreignIdentity = "another database"
)

// A ledger is the sum of all that was committed, and of what the test has done.
type ledger struct {
	entries    []*entry        // in order of id
	nodes      []worker.Record // those that are not gone
	waits      map[model.ClassID]model.Waits
	classes    map[model.ClassID]model.ClassKey
	launches   map[string]int // instances asked for, by token
	reserved   container.NodeID
	passedOver map[container.NodeID]bool
	summary    model.Summary

	greeted map[container.NodeID]time.Time
	cut     map[string]time.Time // when a machine's connection was last broken
	buckets map[cloud.Op]*rate.Limiter
	unpaid  error
}

// An entry is one container.
type entry struct {
	model.Status
	id      container.ID
	needs   container.Needs
	length  time.Duration
	parents []container.ID
	since   time.Time     // its last change
	waited  time.Duration // until then

	cancelled, released bool // by an acknowledged request
}

func (e *entry) inLine() bool {
	return (e.State == container.Queued || e.State == container.Locked) && e.Reason.Code == ""
}

func newLedger() *ledger {
	return &ledger{waits: map[model.ClassID]model.Waits{}, classes: map[model.ClassID]model.ClassKey{}, launches: map[string]int{},
		passedOver: map[container.NodeID]bool{}, greeted: map[container.NodeID]time.Time{}, cut: map[string]time.Time{}}
}

func (l *ledger) entry(id container.ID) *entry { return l.entries[id-1] }

func (l *ledger) reasonOf(e *entry) container.Reason {
	if e.inLine() {
		return l.waits[e.Class].ReasonFor(e.id)
	}
	return e.Reason
}

// connected reports whether the node's agent was greeted after its connection
// was last broken, and too long after for its hello to have been on its way.
func (l *ledger) connected(n worker.Record) bool {
	sent := l.greeted[n.ID].Add(-10 * time.Millisecond)
	return sent.After(l.cut[n.Instance]) && sent.After(l.cut[everyMachine])
}

// fillBuckets gives the tokens that a dispatcher starts with.
func (l *ledger) fillBuckets(c config.Cloud) {
	l.buckets = map[cloud.Op]*rate.Limiter{}
	for op, b := range map[cloud.Op]config.Bucket{
		cloud.OpLaunch: c.RateLimits.Launch, cloud.OpTerminate: c.RateLimits.Terminate, cloud.OpList: c.RateLimits.List,
		anyOp: {Rate: c.MaxOpsPerSecond, Burst: max(1, int(c.MaxOpsPerSecond))},
	} {
		const rounding = 1.001
		l.buckets[op] = rate.NewLimiter(rate.Limit(b.Rate*rounding), b.Burst)
	}
}

// record adds a committed step.
func (l *ledger) record(out *model.Output) {
	l.summary = out.Summary
	l.recordWork(&out.Changes)
	l.recordPool(&out.Changes)
	for _, answer := range out.Answers {
		if answer.Node != 0 {
			l.greeted[answer.Node] = out.Changes.At
		}
	}
}

func (l *ledger) recordWork(changes *model.Changes) {
	for _, class := range changes.Classes {
		l.classes[class.ID] = class.ClassKey
	}
	for _, g := range changes.Groups {
		length, _ := time.ParseDuration(g.Request.Command[1] + "s") // as [work] wrote it
		for i := range container.ID(g.Count) {
			l.entries = append(l.entries, &entry{id: g.First + i, Status: g.Status, needs: g.Request.Needs(), length: length, since: changes.At})
		}
	}
	for _, t := range changes.Transitions {
		for _, e := range l.entries[t.First-1 : t.Last] {
			if e.State != container.Running {
				e.waited += changes.At.Sub(e.since)
			}
			if e.Status, e.since = t.Status, changes.At; t.Class != 0 {
				e.needs = l.classes[t.Class].Needs
			}
		}
	}
	for _, w := range changes.Waits {
		w.Ranges = slices.Clone(w.Ranges)
		l.waits[w.Class] = w
	}
}

func (l *ledger) recordPool(changes *model.Changes) {
	for _, launch := range changes.Launches {
		l.launches[launch.Request.Token] = launch.Request.Count
	}
	for _, n := range changes.Nodes {
		l.nodes = append(slices.DeleteFunc(l.nodes, func(old worker.Record) bool { return old.ID == n.ID }), n)
	}
	l.nodes = slices.DeleteFunc(l.nodes, func(n worker.Record) bool {
		return n.State == worker.Terminated || slices.Contains(changes.Dropped, n.ID)
	})
	for _, d := range changes.Decisions {
		switch d.Action {
		case "reserve":
			l.reserved = d.Node
		case "pass_over":
			l.passedOver[d.Node] = true
		}
	}
}
