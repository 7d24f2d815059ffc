package watch

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
)

func TestWatch(t *testing.T) {
	tests := map[string]func(*fixture){
		"exactly the streams with events are woken": testRandomFilters,
		"a slow stream skips nothing":               testSlowStream,
		"a database that goes back is followed":     testDatabaseGoesBack,
		"only the followers of new output wake":     testOutput,
	}
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		for name, test := range tests {
			t.Run(name, func(t *testing.T) {
				f := &fixture{T: t, now: time.Now(), random: rand.New(rand.NewPCG(1, 0))}
				var err error
				f.db, err = store.Open(t.Context(), newDatabase(t), t.TempDir())
				f.must(err)
				defer f.db.Close()
				f.must(f.db.Lead(t.Context(), f.now))
				test(f)
			})
		}
	})
}

type fixture struct {
	*testing.T
	db     *store.Store
	random *rand.Rand
	now    time.Time

	lastGroup     container.GroupID
	lastContainer container.ID
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) commit(changes model.Changes) {
	f.now = f.now.Add(time.Second)
	changes.At = f.now
	f.must(f.db.Commit(f.Context(), &changes))
}

func (f *fixture) newGroup(count int, owner string, labels map[string]string) model.Group {
	f.lastGroup++
	span := model.Span{Group: f.lastGroup, First: f.lastContainer + 1, Count: count}
	f.lastContainer += container.ID(count)
	return model.Group{
		StoredGroup: model.StoredGroup{Span: span},
		Request:     &container.Request{Owner: owner, Command: []string{"true"}, Labels: labels},
		Status:      model.Status{State: container.Queued},
	}
}

func (f *fixture) submit(count int, owner string) {
	f.commit(model.Changes{Groups: []model.Group{f.newGroup(count, owner, nil)}})
}

func start(first, last container.ID) model.Transition {
	return model.Transition{First: first, Last: last, Was: container.Queued, Status: model.Status{State: container.Running}}
}

// watchWithoutPolling returns watchers and their poller, so that the test decides when it polls.
func (f *fixture) watchWithoutPolling(filters ...api.Filter) ([]*EventWatcher, *eventPoller) {
	events := NewEvents(f.db)
	events.watchers.members = map[*EventWatcher]bool{}
	events.watchers.version = 1
	var watchers []*EventWatcher
	for _, filter := range filters {
		watcher := &EventWatcher{filter: filter, woken: make(chan struct{}, 1)}
		events.watchers.members[watcher] = true
		watchers = append(watchers, watcher)
	}
	return watchers, &eventPoller{Events: events, next: f.latest().Transition}
}

func (f *fixture) latest() store.Cursor {
	cursor, err := f.db.LatestCursor(f.Context())
	f.must(err)
	return cursor
}

func (f *fixture) pollToTheEnd(poller *eventPoller) {
	for more := true; more; {
		var err error
		_, more, err = poller.poll(f.Context())
		f.must(err)
	}
}

func (f *fixture) hasEvents(from store.Cursor, filter api.Filter) bool {
	for {
		events, next, more, err := f.db.Events(f.Context(), from, filter)
		f.must(err)
		if len(events) > 0 || !more {
			return len(events) > 0
		}
		from = next
	}
}

func pick[T any](f *fixture, choices ...T) T { return choices[f.random.IntN(len(choices))] }

func (f *fixture) randomLabels() map[string]string {
	labels := map[string]string{}
	for range f.random.IntN(3) {
		labels[pick(f, "a", "b")] = pick(f, "", "1")
	}
	return labels
}

// This compares the watchers with the store's own query for events.
func testRandomFilters(f *fixture) {
	var filters []api.Filter
	for range 40 {
		first := container.ID(f.random.IntN(40))
		filters = append(filters, api.Filter{
			Owner:  pick(f, "", "", "ann", "bob"),
			Group:  pick(f, 0, 0, 0, container.GroupID(f.random.IntN(12))),
			Labels: f.randomLabels(),
			First:  pick(f, 0, first),
			Last:   pick(f, 0, first+2),
		})
	}
	watchers, poller := f.watchWithoutPolling(filters...)

	outcomes := map[bool]int{}
	for range 12 {
		var changes model.Changes
		if f.lastContainer > 0 {
			id := 1 + container.ID(f.random.IntN(int(f.lastContainer)))
			changes.Transitions = []model.Transition{start(id, min(id+2, f.lastContainer))}
			changes.Transitions[0].Was = pick(f, container.Queued, container.Running) // the second is no event
		}
		for range f.random.IntN(3) {
			changes.Groups = append(changes.Groups, f.newGroup(pick(f, 1, 5), pick(f, "ann", "bob"), f.randomLabels()))
		}
		before := f.latest()
		f.commit(changes)
		f.pollToTheEnd(poller)

		after := f.latest()
		for _, watcher := range watchers {
			wanted := f.hasEvents(before, watcher.filter)
			wantedPosition := after
			if wanted {
				wantedPosition = before
			}
			position, matched := watcher.Take(before)
			if matched != wanted || position != wantedPosition {
				f.Fatalf("%+v: matched is %t at %s, want %t at %s", watcher.filter, matched, position, wanted, wantedPosition)
			}
			outcomes[matched]++
		}
	}
	if min(outcomes[true], outcomes[false]) < 40 {
		f.Errorf("the filters are too one-sided to show anything: %v", outcomes)
	}
}

func testSlowStream(f *fixture) {
	watchers, poller := f.watchWithoutPolling(api.Filter{Owner: "ann"})
	f.submit(20_000, "bob") // more than one poll reads
	f.pollToTheEnd(poller)
	beforeAnn := f.latest()
	for _, owner := range []string{"ann", "bob", "ann", "bob"} {
		f.submit(1, owner)
		f.pollToTheEnd(poller)
	}

	position, matched := watchers[0].Take(store.Cursor{})
	if !matched || position != beforeAnn {
		f.Errorf("matched is %t at %s, want true at %s", matched, position, beforeAnn)
	}
}

func testDatabaseGoesBack(f *fixture) {
	watchers, poller := f.watchWithoutPolling(api.Filter{Owner: "ann"})
	position := f.latest()
	poller.next += 100
	f.pollToTheEnd(poller)
	position, _ = watchers[0].Take(position)

	f.submit(1, "ann")
	f.pollToTheEnd(poller)
	position, matched := watchers[0].Take(position)
	if !matched || !f.hasEvents(position, api.Filter{}) {
		f.Errorf("the event was missed: matched is %t at %s", matched, position)
	}
}

func testOutput(f *fixture) {
	f.submit(3, "ann")
	f.commit(model.Changes{Transitions: []model.Transition{start(1, 2)}})
	output := NewOutput(f.db)
	var watchers []*OutputWatcher
	for id := range container.ID(3) {
		watcher := output.Watch(id + 1)
		defer watcher.Close()
		watchers = append(watchers, watcher)
	}
	expectWoken := func(ids ...container.ID) {
		f.Helper()
		realpart.Eventually(f.T, func() error {
			for _, watcher := range watchers {
				if isWoken := len(watcher.Woken()) > 0; isWoken != slices.Contains(ids, watcher.container) {
					return fmt.Errorf("woken is %t for %s, want only %v", isWoken, watcher.container, ids)
				}
			}
			return nil
		})
		for _, id := range ids {
			<-watchers[id-1].Woken()
		}
	}
	write := func(id container.ID, attempt int, offset int64) {
		chunk := wire.Chunk{Offset: offset, Data: []byte("x")}
		f.must(f.db.AppendOutput(f.Context(), wire.Attempt{Container: id, Number: attempt}, chunk, container.MiB))
	}

	f.db.NotifyChanged()
	expectWoken(1, 2, 3) // the first poll has nothing to compare with
	write(1, 1, 0)
	expectWoken(1)
	write(2, 1, 0)
	expectWoken(2)
	write(2, 2, 0)
	expectWoken(2)
	write(2, 2, 1)
	expectWoken(2)
	f.commit(model.Changes{Transitions: []model.Transition{start(3, 3)}})
	expectWoken(3)
}
