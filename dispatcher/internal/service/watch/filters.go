package watch

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// A condition is one thing that a filter asks of a group: its id, its owner, or a label with its value.
type condition struct {
	group        container.GroupID
	owner        string
	label, value string
}

func conditionsOf(filter *api.Filter) []condition {
	var conditions []condition
	if filter.Group != 0 {
		conditions = append(conditions, condition{group: filter.Group})
	}
	if filter.Owner != "" {
		conditions = append(conditions, condition{owner: filter.Owner})
	}
	for label, value := range filter.Labels {
		conditions = append(conditions, condition{label: label, value: value})
	}
	return conditions
}

// A filterIndex finds the watchers that some containers concern, without
// testing every filter against every group. It must select the same events as [store.Store.Events].
type filterIndex struct {
	all         []*EventWatcher
	byIDsOnly   []*EventWatcher               // those whose filters ask nothing of a group
	byCondition map[condition][]*EventWatcher // the others, each under one of its conditions
	needsLabels bool
}

func newFilterIndex(watchers []*EventWatcher) *filterIndex {
	uses := map[condition]int{}
	for _, watcher := range watchers {
		for _, c := range conditionsOf(&watcher.filter) {
			uses[c]++
		}
	}

	index := &filterIndex{all: watchers, byCondition: map[condition][]*EventWatcher{}}
	for _, watcher := range watchers {
		conditions := conditionsOf(&watcher.filter)
		if len(conditions) == 0 {
			index.byIDsOnly = append(index.byIDsOnly, watcher)
			continue
		}
		// Many streams may share an owner and differ by a label. The rarest condition keeps each list short.
		rarest := slices.MinFunc(conditions, func(a, b condition) int { return cmp.Compare(uses[a], uses[b]) })
		index.byCondition[rarest] = append(index.byCondition[rarest], watcher)
		index.needsLabels = index.needsLabels || len(watcher.filter.Labels) > 0
	}
	return index
}

// match returns the watchers whose filters select any of some containers, which are in order of id.
func (x *filterIndex) match(ctx context.Context, db *store.Store, ids []container.ID) (map[*EventWatcher]bool, error) {
	matches := map[*EventWatcher]bool{}
	for _, watcher := range x.byIDsOnly {
		if selectsAnyID(&watcher.filter, ids, 0, math.MaxInt64) {
			matches[watcher] = true
		}
	}
	if len(x.byCondition) == 0 {
		return matches, nil
	}

	matchUnder := func(group *store.GroupFacts, met condition) {
		for _, watcher := range x.byCondition[met] {
			filter := &watcher.filter
			if selectsAnyID(filter, ids, group.First, group.Last) && selectsGroup(filter, group) {
				matches[watcher] = true
			}
		}
	}
	err := db.ScanGroupsOf(ctx, ids, x.needsLabels, func(group *store.GroupFacts) {
		matchUnder(group, condition{group: group.ID})
		matchUnder(group, condition{owner: group.Owner})
		for label, value := range group.Labels {
			matchUnder(group, condition{label: label, value: value})
		}
	})
	return matches, err
}

// selectsAnyID reports whether any of the sorted ids is both from first to last and within the filter's range.
func selectsAnyID(filter *api.Filter, ids []container.ID, first, last container.ID) bool {
	first = max(first, filter.First)
	last = min(last, cmp.Or(filter.Last, last))
	if first > last {
		return false
	}
	i, _ := slices.BinarySearch(ids, first)
	return i < len(ids) && ids[i] <= last
}

func selectsGroup(filter *api.Filter, group *store.GroupFacts) bool {
	for label, wanted := range filter.Labels {
		if value, ok := group.Labels[label]; !ok || value != wanted {
			return false
		}
	}
	return (filter.Group == 0 || filter.Group == group.ID) && (filter.Owner == "" || filter.Owner == group.Owner)
}
