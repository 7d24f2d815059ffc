package sim

import (
	"cmp"
	"container/heap"
	"time"
)

// An eventQueue holds everything that is scheduled to happen in the simulation.
// Events run in order of time. Those with the same time run in the order in
// which they were added, which makes every run repeatable.
type eventQueue struct {
	events eventHeap
	added  int // how many events have ever been added
}

type scheduledEvent struct {
	at       time.Time
	sequence int
	do       func()
}

func (q *eventQueue) add(at time.Time, do func()) {
	q.added++
	heap.Push(&q.events, &scheduledEvent{at: at, sequence: q.added, do: do})
}

// nextTime returns the time of the first event, or false if the queue is empty.
func (q *eventQueue) nextTime() (time.Time, bool) {
	if len(q.events) == 0 {
		return time.Time{}, false
	}
	return q.events[0].at, true
}

// runDue runs every event that is due, including any that those events add.
func (q *eventQueue) runDue(now time.Time) {
	for len(q.events) > 0 && !q.events[0].at.After(now) {
		event := heap.Pop(&q.events).(*scheduledEvent)
		event.do()
	}
}

// An eventHeap implements [heap.Interface].
type eventHeap []*scheduledEvent

func (h eventHeap) Len() int      { return len(h) }
func (h eventHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *eventHeap) Push(x any)   { *h = append(*h, x.(*scheduledEvent)) }

func (h eventHeap) Less(i, j int) bool {
	return cmp.Or(h[i].at.Compare(h[j].at), h[i].sequence-h[j].sequence) < 0
}

func (h *eventHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
