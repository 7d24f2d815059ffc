package core

import (
	"container/heap"
	"time"

	. "github.com/berth-dispatch/berth/dispatcher/internal/model"
)

const (
	// A group whose checks take long waits as long again between them, up to this many intervals.
	longestCheckPause = 5
	// problemPause keeps a failure that comes and goes, or whose words change, from rewriting a group each time.
	problemPause = time.Minute
)

type dueCheck struct {
	group *group
	at    time.Time
}

// A problem is why checks of one kind fail.
type problem struct {
	text  string
	noted bool      // since this dispatcher began; until then what is stored may differ
	began time.Time // the latest failure that was noted
}

// wantCheck has a group checked in this step, unless it is being checked regularly already.
func (c *Core) wantCheck(g *group) {
	if !g.waiting.checking {
		g.waiting.checking, c.work.firstChecks = true, append(c.work.firstChecks, g)
	}
}

// checkedFor reports whether checks of one kind are made for the container. None is
// while it is held, since what a gate allows now may not hold when it is released.
func (it *item) checkedFor(awaits Awaits) bool { return it.awaits == awaits && !it.held() }

// check asks for the checks that are due.
func (c *Core) check() {
	w := &c.work
	for len(w.checks) > 0 && c.passed(w.checks[0].at) {
		w.firstChecks = append(w.firstChecks, heap.Pop(&w.checks).(dueCheck).group)
	}
	for _, g := range w.firstChecks {
		check := DependencyCheck{Group: g.Group, Dependencies: g.Dependencies}
		for i := range g.items {
			switch index := g.Dependencies.FirstIndex + i; {
			case g.items[i].checkedFor(AwaitsFiles):
				check.ForFiles = append(check.ForFiles, index)
			case g.items[i].checkedFor(AwaitsGate):
				check.ForGate = append(check.ForGate, index)
			}
		}
		if g.waiting.checking = len(check.ForFiles)+len(check.ForGate) > 0; g.waiting.checking {
			g.waiting.asked, c.output.Effects.Checks = c.now, append(c.output.Effects.Checks, check)
		}
	}
	w.firstChecks = nil
}

func (c *Core) applyDependenciesChecked(e DependenciesChecked) Answer {
	g := c.work.group(e.Group)
	if g == nil || g.waiting == nil {
		return Answer{}
	}
	c.noteProblem(g, AwaitsFiles, e.FilesErr)
	c.noteProblem(g, AwaitsGate, e.GateErr)
	c.clear(g, AwaitsFiles, e.Found)
	c.clear(g, AwaitsGate, e.Opened)
	if w := g.waiting; !e.Overdue && !w.asked.IsZero() { // a check that was asked for before a reload is not the one that is awaited
		interval := time.Duration(c.config.Dependencies.CheckInterval)
		heap.Push(&c.work.checks, dueCheck{g, c.now.Add(min(max(interval, c.now.Sub(w.asked)), longestCheckPause*interval))})
		w.asked = time.Time{}
	}
	return Answer{}
}

// clear moves the containers with the given indexes past one dependency, if that is where they are.
func (c *Core) clear(g *group, awaits Awaits, indexes []int) {
	for _, index := range indexes {
		if i := index - g.Dependencies.FirstIndex; i >= 0 && i < len(g.items) && g.items[i].checkedFor(awaits) {
			c.await(&g.items[i], awaits+1)
		}
	}
}

func (c *Core) noteProblem(g *group, awaits Awaits, err error) {
	was, text := &g.waiting.problems[awaits], ""
	if err != nil {
		text = err.Error()
	}
	if was.noted && (text == was.text || text != "" && c.now.Sub(was.began) < problemPause) {
		return
	}
	if was.text, was.noted, g.waiting.reasons[awaits] = text, true, nil; text != "" {
		was.began = c.now
	}
	for i := range g.items {
		if it := &g.items[i]; it.checkedFor(awaits) && *it.reason != *g.reasonFor(awaits) {
			c.update(it, "", it.resume)
		}
	}
}

// dueChecks is a [heap.Interface], with the earliest first.
type dueChecks []dueCheck

func (d dueChecks) Len() int           { return len(d) }
func (d dueChecks) Less(i, j int) bool { return d[i].at.Before(d[j].at) }
func (d dueChecks) Swap(i, j int)      { d[i], d[j] = d[j], d[i] }
func (d *dueChecks) Push(due any)      { *d = append(*d, due.(dueCheck)) }

func (d *dueChecks) Pop() any {
	last := (*d)[len(*d)-1]
	*d = (*d)[:len(*d)-1]
	return last
}
