package replay

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// micros is a time in whole microseconds. Sums of them are exact, and hold what a [time.Duration] could not.
type micros int64

func (m micros) seconds() float64 { return float64(m) / 1e6 }

// waits keeps two accounts that must agree: how long each container waited, from
// its changes of state; and how many waited for each reason, from each step's summary.
type waits struct {
	now micros

	containers []wait // by id less one

	reasons  map[container.ReasonCode]int // since now
	byReason map[container.ReasonCode]micros
	messages map[container.ReasonCode]string // the latest
}

type wait struct {
	waiting      bool
	since, total micros
}

func newWaits() waits {
	return waits{byReason: map[container.ReasonCode]micros{}, messages: map[container.ReasonCode]string{}}
}

func isWaiting(s container.State) bool { return s != container.Running && !s.Ended() }

func (w *waits) advance(to time.Duration) {
	now := micros(to.Microseconds())
	for code, n := range w.reasons {
		w.byReason[code] += micros(n) * (now - w.now)
	}
	w.now = now
}

func (w *waits) observe(now time.Duration, out *model.Output) {
	w.advance(now)
	w.reasons = out.Summary.Reasons
	for i := range out.Changes.Groups {
		w.containers = append(w.containers, slices.Repeat([]wait{{waiting: true, since: w.now}}, out.Changes.Groups[i].Count)...)
	}
	for i := range out.Changes.Transitions {
		t := &out.Changes.Transitions[i]
		for id := t.First; id <= t.Last; id++ {
			w.containers[id-1].set(w.now, isWaiting(t.State))
		}
		if t.Reason.Code != "" {
			w.messages[t.Reason.Code] = t.Reason.Message
		}
	}
	for _, d := range out.Changes.Decisions {
		if d.Action == "wait" {
			w.messages[container.ReasonCode(d.Reason)] = d.Message
		}
	}
}

func (c *wait) set(now micros, waiting bool) {
	if c.waiting {
		c.total += now - c.since
	}
	c.waiting, c.since = waiting, now
}

// noteOutage gives all who wait the one reason that no step can give.
func (w *waits) noteOutage(now time.Duration) {
	w.advance(now)
	waiting := 0
	for _, n := range w.reasons {
		waiting += n
	}
	w.reasons = map[container.ReasonCode]int{container.DispatcherDown: waiting}
}

// close ends both accounts, and fails if they disagree.
func (w *waits) close(now time.Duration) (Waits, error) {
	w.advance(now)
	var whole, explained micros
	sorted := make([]micros, len(w.containers))
	for i := range w.containers {
		w.containers[i].set(w.now, false)
		sorted[i], whole = w.containers[i].total, whole+w.containers[i].total
	}
	slices.Sort(sorted)
	percentile := func(p int) float64 { return sorted[(len(sorted)*p+99)/100-1].seconds() }
	result := Waits{P50: percentile(50), P99: percentile(99), Max: percentile(100), Mean: (whole / micros(len(sorted))).seconds(),
		Total: whole.seconds(), ByReason: map[container.ReasonCode]float64{}}
	for code, waited := range w.byReason {
		if explained += waited; waited > 0 {
			result.ByReason[code] = waited.seconds()
		}
	}
	if explained != whole {
		return result, fmt.Errorf("containers waited %fs, and their reasons account for %fs; this is a fault in berth", whole.seconds(), explained.seconds())
	}
	return result, nil
}

// causes returns why containers are waiting now.
func (w *waits) causes() (causes []Cause) {
	for _, code := range slices.Sorted(maps.Keys(w.reasons)) {
		causes = append(causes, Cause{Reason: container.Reason{Code: code, Message: w.messages[code]}, Containers: w.reasons[code]})
	}
	return causes
}
