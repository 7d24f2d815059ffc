package core

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/workload"
	. "github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

// idIn returns the id that a name is, if it is one.
func idIn(name string) (id container.ID, group container.GroupID) {
	_, _ = id.UnmarshalText([]byte(name)), group.UnmarshalText([]byte(name)) // each stays 0 if it is not
	return id, group
}

func parentName(p Parent) string {
	if p.First == p.Last {
		return call(p, p.First)
	}
	return call(p, p.Group)
}

func call(p Parent, id fmt.Stringer) string {
	if p.Name == "" {
		return id.String()
	}
	return fmt.Sprintf("%s (%s)", id, p.Name)
}

// A lineage resolves the names in one submission.
type lineage struct {
	Submit
	spans   []Span           // that the requests will get
	byName  map[string][]int // of requests
	parents [][]int          // of each request, among the others
}

// resolve returns the dependencies of each request, nil for one that has none.
func (c *Core) resolve(e Submit) ([]*Dependencies, *document.Error) {
	all := make([]*Dependencies, len(e.Requests))
	if !slices.ContainsFunc(e.Requests, func(r container.Request) bool { return r.Depends() }) {
		return all, nil
	}
	l := lineage{Submit: e, byName: map[string][]int{}, parents: make([][]int, len(e.Requests))}
	next := Span{Group: c.work.lastGroup + 1, First: c.work.lastID + 1}
	for i := range e.Requests {
		r := &e.Requests[i]
		next.Count, l.byName[r.Name] = r.Count, append(l.byName[r.Name], i)
		l.spans, next = append(l.spans, next), Span{Group: next.Group + 1, First: next.Last() + 1}
	}
	for i := range e.Requests {
		var problem *document.Error
		if all[i], problem = l.dependencies(i); problem != nil {
			return nil, problem.Under(fmt.Sprintf("containers[%d]", i))
		}
	}
	return all, l.checkAcyclic()
}

func (l *lineage) dependencies(i int) (*Dependencies, *document.Error) {
	r := &l.Requests[i]
	if !r.Depends() {
		return nil, nil
	}
	d := &Dependencies{Files: r.WaitFor, Gate: r.Gate, Owner: r.Owner, FirstIndex: r.FirstIndex}
	for j, name := range r.After {
		p, _, err := l.find(i, name)
		if err != nil {
			return nil, document.Errorf(fmt.Sprintf("after[%d]", j), "%v", err)
		}
		d.After = append(d.After, p)
	}
	if r.AfterEach == "" {
		return d, nil
	}
	p, firstIndex, err := l.find(i, r.AfterEach)
	if err != nil {
		return nil, document.Errorf("after_each", "%v", err)
	}
	if last := firstIndex + int(p.Last-p.First); r.FirstIndex < firstIndex || r.FirstIndex+r.Count-1 > last {
		return nil, document.Errorf("after_each", "%q has the indexes %d to %d, and this request has %d to %d; each needs a parent of its own index",
			r.AfterEach, firstIndex, last, r.FirstIndex, r.FirstIndex+r.Count-1)
	}
	p.First += container.ID(r.FirstIndex - firstIndex)
	if p.Last = p.First + container.ID(r.Count-1); r.Count == 1 {
		d.After = append(d.After, p) // the same thing, and a parent finds it by its id
	} else {
		d.Each = &p
	}
	return d, nil
}

// find returns what a name of request i stands for, and the index of its first container.
func (l *lineage) find(i int, name string) (p Parent, firstIndex int, err error) {
	switch named := l.byName[name]; {
	case len(named) > 1:
		return p, 0, fmt.Errorf("%q is the name of %d requests in this submission; give each a name of its own", name, len(named))
	case len(named) == 1:
		l.parents[i] = append(l.parents[i], named[0])
		span := l.spans[named[0]]
		return Parent{span.Group, span.First, span.Last(), name}, l.Requests[named[0]].FirstIndex, nil
	}
	id, group := idIn(name)
	if id == 0 && group == 0 {
		return p, 0, fmt.Errorf("%q is not the name of a request in this submission; for earlier work give its id, such as c-12 or g-3", name)
	}
	at, found := slices.BinarySearchFunc(l.ParentGroups, id, func(a ParentGroup, id container.ID) int {
		if group != 0 {
			return cmp.Compare(a.Group, group)
		}
		return cmp.Compare(min(max(id, a.First), a.Last()), id)
	})
	if !found || l.ParentGroups[at].Owner != l.Requests[i].Owner {
		return p, 0, fmt.Errorf("%s has no %s; it may be another owner's, or have been purged", l.Requests[i].Owner, name)
	}
	a := l.ParentGroups[at]
	p = Parent{a.Group, cmp.Or(id, a.First), cmp.Or(id, a.Last()), a.Name}
	return p, a.FirstIndex + int(p.First-a.First), nil
}

func (l *lineage) checkAcyclic() *document.Error {
	path := workload.FindCycle(l.parents)
	if path == nil {
		return nil
	}
	names := listOf(path, 20, " → ", func(i int) string { return fmt.Sprintf("%q", l.Requests[i].Name) })
	return document.Errorf(fmt.Sprintf("containers[%d]", path[0]), "its dependencies form a cycle, so none of them could start: %s; remove one", names)
}

// listOf words the first few of the items.
func listOf[T any](items []T, most int, between string, word func(T) string) string {
	var words []string
	for _, item := range items[:min(len(items), most)] {
		words = append(words, word(item))
	}
	if len(items) > most {
		words = append(words, fmt.Sprintf("%d more", len(items)-most))
	}
	return strings.Join(words, between)
}
