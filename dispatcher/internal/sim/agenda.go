package sim

import (
	"cmp"
	"container/heap"
	"time"
)

// An agenda is what is yet to happen, in order of time and then of making.
type agenda struct {
	appointments appointments
	made         int
}

type appointment struct {
	at     time.Time
	number int
	do     func()
}

func (a *agenda) add(at time.Time, do func()) {
	a.made++
	heap.Push(&a.appointments, &appointment{at, a.made, do})
}

func (a *agenda) next() (at time.Time, ok bool) {
	if len(a.appointments) == 0 {
		return at, false
	}
	return a.appointments[0].at, true
}

// keep does all that is due, and what that makes due.
func (a *agenda) keep(now time.Time) {
	for at, ok := a.next(); ok && !at.After(now); at, ok = a.next() {
		heap.Pop(&a.appointments).(*appointment).do()
	}
}

// appointments implements [heap.Interface].
type appointments []*appointment

func (h appointments) Len() int      { return len(h) }
func (h appointments) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *appointments) Push(x any)   { *h = append(*h, x.(*appointment)) }

func (h appointments) Less(i, j int) bool {
	return cmp.Or(h[i].at.Compare(h[j].at), h[i].number-h[j].number) < 0
}

func (h *appointments) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
