package forecast

import (
	"container/list"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/step"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
)

const (
	// maxKinds bounds the kinds that are remembered. It applies separately to those
	// that have run only once, so that a flood of unique names cannot push out the rest.
	maxKinds = 5000

	// Once a kind has enoughSamples, it is stored only every storeInterval, and
	// when its last container completes. A restart then loses only a few of its samples.
	enoughSamples = 4
	storeInterval = 10 * time.Second
)

// A kind is the history of one kind of work, and its containers that are on nodes now.
type kind struct {
	model.KindHistory
	sorted []time.Duration // Runtimes, shortest first
	mean   time.Duration

	// firstCompleted is when its first container completed. It is zero if none has,
	// or if that was before the dispatcher started.
	firstCompleted time.Time
	// completions is how many runtimes the samples were drawn from; see [kind.addSample].
	completions int
	// surprises holds the latest runtimes, if they were far longer than the samples.
	surprises []time.Duration

	// onNodes holds a *model.AttemptOnNode for each container, the earliest placed first.
	onNodes list.List
	active  bool // it is in Forecaster.activeKinds

	// overrun caches the result of [Forecaster.isOverrun] for the step at checkedAt.
	overrun   bool
	checkedAt time.Time

	// lruList is the table's ranOnce or ranOften, and lruElement is the kind's
	// element in it. Both are nil while it has no history.
	lruElement *list.Element
	lruList    *list.List

	storedAt time.Time
	changed  bool // it is in kindTable.changed
}

func (k *kind) setRuntimes(runtimes []time.Duration) {
	k.Runtimes = runtimes
	k.sorted = append(k.sorted[:0], runtimes...)
	slices.Sort(k.sorted)

	var total time.Duration
	for _, runtime := range runtimes {
		total += runtime
	}
	k.mean = total / time.Duration(max(1, len(runtimes)))
}

// A kindTable holds the kinds that have a history or containers on nodes.
type kindTable struct {
	step *step.State
	byID map[model.KindID]*kind

	// These hold the kinds that have a history, the least recently used first.
	ranOnce, ranOften *list.List

	changed []*kind // those that are to be stored in this step
}

func loadKinds(s *step.State, stored []model.KindHistory) kindTable {
	t := kindTable{step: s, byID: map[model.KindID]*kind{}, ranOnce: list.New(), ranOften: list.New()}
	for _, history := range stored {
		k := t.findOrAdd(history.Kind)
		k.KindHistory = history
		k.setRuntimes(history.Runtimes)
		t.markUsed(k)
	}
	return t
}

func (t *kindTable) findOrAdd(id model.KindID) *kind {
	k := t.byID[id]
	if k == nil {
		k = &kind{KindHistory: model.KindHistory{Kind: id}}
		t.byID[id] = k
	}
	return k
}

// dropIfUnused removes a kind that has neither a history nor containers on nodes.
func (t *kindTable) dropIfUnused(k *kind) {
	if k.lruElement == nil && k.onNodes.Len() == 0 {
		delete(t.byID, k.Kind)
	}
}

// markUsed makes a kind the last to be forgotten, and forgets another if there are now too many.
func (t *kindTable) markUsed(k *kind) {
	kinds := t.ranOnce
	if k.lruElement != nil || len(k.Runtimes) > 1 {
		kinds = t.ranOften
	}
	if k.lruList == kinds {
		kinds.MoveToBack(k.lruElement)
		return
	}

	if k.lruElement != nil {
		k.lruList.Remove(k.lruElement)
	}
	k.lruElement = kinds.PushBack(k)
	k.lruList = kinds
	if kinds.Len() > maxKinds {
		t.forget(kinds.Front().Value.(*kind))
	}
}

func (t *kindTable) forget(k *kind) {
	k.lruList.Remove(k.lruElement)
	k.lruElement = nil
	k.lruList = nil
	k.Followers = 0
	k.PeakMemories = nil
	k.surprises = nil
	k.setRuntimes(nil)
	t.dropIfUnused(k)

	changes := &t.step.Out.Changes
	changes.KindsForgotten = append(changes.KindsForgotten, k.Kind)
}

// markChanged arranges for a kind to be stored at the end of the step. If canWait
// is true and the kind was stored recently, the change is left for a later write.
func (t *kindTable) markChanged(k *kind, canWait bool) {
	storedRecently := t.step.Now.Sub(k.storedAt) < storeInterval
	if k.changed || canWait && storedRecently {
		return
	}
	k.changed = true
	t.changed = append(t.changed, k)
}

func (t *kindTable) storeChanged() {
	changes := &t.step.Out.Changes
	for _, k := range t.changed {
		k.changed = false
		k.storedAt = t.step.Now
		if k.lruElement != nil {
			changes.KindsLearned = append(changes.KindsLearned, k.KindHistory)
		}
	}
	t.changed = nil
}

// histories returns every kind's history, in order of use.
func (t *kindTable) histories() []model.KindHistory {
	var all []model.KindHistory
	for _, kinds := range []*list.List{t.ranOnce, t.ranOften} {
		for e := kinds.Front(); e != nil; e = e.Next() {
			all = append(all, e.Value.(*kind).KindHistory)
		}
	}
	slices.SortStableFunc(all, func(a, b model.KindHistory) int { return a.UsedAt.Compare(b.UsedAt) })
	return all
}
