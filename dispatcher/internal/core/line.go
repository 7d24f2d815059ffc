package core

import (
	"math"
	"slices"
	"time"

	. "github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
	"github.com/berth-dispatch/berth/worker"
)

// A class is the unfinished containers that share a [ClassKey], and the line in
// which the waiting ones stand.
type class struct {
	Class
	members int

	listed    bool           // it is in work.lines
	line      []container.ID // in order; true once settled
	disturbed []*item        // those that may have joined or left it since
	ranges    []ReasonRange  // as last stored
	explained time.Time      // when that was
	stuck     time.Time      // since when it has waited on a fault with no start; or zero
	stuckOn   container.Reason
}

func (w *work) disturb(it *item) {
	k := it.class
	if k.disturbed = append(k.disturbed, it); len(k.disturbed) == 1 {
		w.unsettled = append(w.unsettled, k)
	}
	if !k.listed {
		k.listed, w.lines = true, append(w.lines, k)
	}
}

// settleLines brings every line up to date, and drops the empty ones.
func (w *work) settleLines() {
	emptied := false
	for _, k := range w.unsettled {
		k.settle()
		emptied = emptied || len(k.line) == 0
	}
	if w.unsettled = nil; emptied {
		w.lines = slices.DeleteFunc(w.lines, (*class).unlistIfEmpty)
	}
}

func (k *class) unlistIfEmpty() bool {
	if len(k.line) > 0 {
		return false
	}
	*k = class{Class: k.Class, members: k.members}
	return true
}

// explainLines settles and explains the lines that a plan was made for. With
// very many, each walk over them counts, so this one does all that is left to do.
func (c *Core) explainLines(waits [][]scheduler.Wait) {
	w, atWork := &c.work, slices.ContainsFunc(c.pool.Nodes(), func(n *worker.Node) bool { return n.State == worker.Busy })
	kept := w.lines[:0]
	for i, k := range w.lines {
		if k.settle(); k.unlistIfEmpty() {
			continue
		}
		if c.explain(k, waits[i]); k.unsatisfiable() {
			w.unsatisfiable = append(w.unsatisfiable, k)
			c.wakeAt(later(k.explained.Add(unsatisfiableFor), c.now.Add(time.Millisecond)))
		}
		c.watchLine(k, atWork)
		kept = append(kept, k)
	}
	clear(w.lines[len(kept):])
	w.lines, w.unsettled = kept, nil
}

// settle applies all the joins and leaves of a step at once, so that a bulk
// change moves the line once. It leaves in disturbed those that are in line.
func (k *class) settle() {
	if len(k.disturbed) == 0 {
		return
	}
	slices.SortFunc(k.disturbed, func(a, b *item) int { return int(a.id - b.id) })
	k.disturbed = slices.Compact(k.disturbed)
	from, _ := slices.BinarySearch(k.line, k.disturbed[0].id)
	to, _ := slices.BinarySearch(k.line, k.disturbed[len(k.disturbed)-1].id+1)
	var merged []container.ID
	old, present := k.line[from:to], k.disturbed[:0]
	for _, it := range k.disturbed {
		before, found := slices.BinarySearch(old, it.id)
		if merged, old = append(merged, old[:before]...), old[before:]; found {
			old = old[1:]
		}
		if it.class == k && it.inLine() {
			merged, present = append(merged, it.id), append(present, it)
		}
	}
	k.disturbed = present
	if from == 0 && len(merged) <= to { // the front moves, and the long tail does not
		k.line = k.line[to-len(merged):]
		copy(k.line, merged)
	} else {
		k.line = slices.Replace(k.line, from, to, merged...)
	}
}

// locks reports whether a container that waits for this reason is one that
// berth has undertaken to provide for.
func locks(code container.ReasonCode) bool {
	switch code {
	case container.MaxNodes, container.MaxCPUs, container.MaxCost, container.OwnerLimit, container.Reserved, container.Unsatisfiable:
		return false
	default:
		return true
	}
}

// reasonAt returns the reason for a place, and the first later place that has another.
func reasonAt(ranges []ReasonRange, id container.ID) (reason container.Reason, until container.ID) {
	for _, r := range ranges {
		if r.From > id {
			return reason, r.From
		}
		reason = r.Reason
	}
	return reason, math.MaxInt64
}

// explain gives a settled line its reasons. It stores them only if some
// container's has changed, and touches only the containers whose state does.
func (c *Core) explain(k *class, waits []scheduler.Wait) {
	changed, rest := false, k.line
	for _, w := range waits {
		changed = c.restate(k, rest[:w.Count], w.Reason) || changed
		rest = rest[w.Count:]
		countReason(&c.output.Summary, w.Reason, w.Count)
	}
	if changed {
		k.ranges, k.explained, rest = nil, c.now, k.line
		for _, w := range waits {
			k.ranges, rest = append(k.ranges, ReasonRange{From: rest[0], Reason: w.Reason}), rest[w.Count:]
		}
		k.ranges[0].From = 0
		c.output.Changes.Waits = append(c.output.Changes.Waits, Waits{Class: k.ID, At: c.now, Ranges: k.ranges})
	}
	for _, it := range k.disturbed {
		reason, _ := reasonAt(k.ranges, it.id)
		c.setLocked(it, locks(reason.Code))
	}
	k.disturbed = nil
}

// restate gives a run of the line one reason, and reports whether that is news for any of it.
func (c *Core) restate(k *class, run []container.ID, reason container.Reason) bool {
	news := Decision{Action: "wait", Class: k.ID, Reason: string(reason.Code), Message: reason.Message}
	for len(run) > 0 {
		was, until := reasonAt(k.ranges, run[0])
		n, _ := slices.BinarySearch(run, until)
		if was != reason {
			if news.Count == 0 {
				news.First = run[0]
			}
			news.Count, news.Last = news.Count+n, run[n-1]
		}
		if locks(was.Code) != locks(reason.Code) && was.Code != "" {
			for _, id := range run[:n] {
				c.setLocked(c.work.item(id), locks(reason.Code))
			}
		}
		run = run[n:]
	}
	if news.Count > 0 {
		c.decide(news)
	}
	return news.Count > 0
}

// setLocked moves a container between queued and locked. It keeps its place.
func (c *Core) setLocked(it *item, locked bool) {
	state := container.Queued
	if locked {
		state = container.Locked
	}
	if was := it.state; was != state {
		c.work.states[was]--
		c.work.states[state]++
		it.state = state
		c.record(it, was, it.status(), "")
	}
}
