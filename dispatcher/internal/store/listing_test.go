package store

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

func testListing(db *testDB) {
	const (
		looksLikeSQL = `o'neil"; -- ? $1 %`
		pageSize     = 4
	)
	labels := map[string]string{"run": "1", looksLikeSQL: looksLikeSQL}
	db.commit(submission(1, 1, 3, "ann", labels))
	db.commit(submission(2, 4, 2, looksLikeSQL, map[string]string{"run": "1"}))
	db.commitTransition(3, 3, model.Status{State: container.Failed, Class: 1, Ended: epoch})

	type ids = []container.ID
	type states = []container.State
	for _, test := range []struct {
		filter api.Filter
		after  container.ID
		want   ids
	}{
		{want: ids{1, 2, 3, 4}},
		{after: 4, want: ids{5}},
		{filter: api.Filter{Owner: looksLikeSQL}, want: ids{4, 5}},
		{filter: api.Filter{Group: 1}, after: 1, want: ids{2, 3}},
		{filter: api.Filter{Group: 9}, want: nil},
		{filter: api.Filter{States: states{container.Failed, container.Running}}, want: ids{3}},
		{filter: api.Filter{Labels: labels, States: states{container.Queued}}, want: ids{1, 2}},
		{filter: api.Filter{EndedSince: epoch.Add(1)}, want: ids{1, 2, 4, 5}},
	} {
		expectEqual(db.T, db.listIDs(test.filter, test.after, pageSize), test.want)
	}
}

// This compares the store's join with a plain loop over every container. The
// data has rare conditions and common ones, and more rows than one batch.
func testRandomFilters(db *testDB) {
	random := rand.New(rand.NewPCG(1, 0))
	changes, count := randomSubmissions(random)
	db.commit(changes)
	all := db.list(api.Filter{}, 0, 10_000)
	expectEqual(db.T, len(all), count)

	states := []container.State{container.Pending, container.Queued, container.Locked}
	for range 200 {
		filter := api.Filter{
			Owner: pick(random, "ann", "bob", "bob"),
			Last:  container.ID(1 + random.IntN(4000)), // 0 would mean no bound
		}
		after := container.ID(random.IntN(300))
		limit := 1 + random.IntN(600)
		filter.Labels = pick(random, nil, map[string]string{"a": "2"}, map[string]string{"a": "1", "b": "2"})
		filter.States = states[:random.IntN(len(states)+1)]
		filter.LabelNames = pick(random, nil, []string{"c7"})
		filter.NamePrefix = pick(random, "", "é", "é17")
		filter.Node = pick[container.NodeID](random, 0, 0, 1, 7)
		filter.Outcomes = pick(random, nil, nil, container.OutcomeCodes()[:2], container.OutcomeCodes()[2:3])

		var want []container.ID
		for _, c := range all[after:] {
			if len(want) < limit && matchesFilter(&c, filter) {
				want = append(want, c.ID)
			}
		}
		expectEqual(db.T, db.listIDs(filter, after, limit), want)
	}
}

func pick[T any](random *rand.Rand, choices ...T) T {
	return choices[random.IntN(len(choices))]
}

func randomSubmissions(random *rand.Rand) (changes model.Changes, containers int) {
	for n := 1; n <= 900; n++ {
		first := container.ID(containers + 1)
		count := pick(random, 1, 1, 1, 2, 9)
		owner := pick(random, "ann", "ann", "ann", "bob")
		labels := map[string]string{
			"a":                   pick(random, "1", "1", "2"), // scattered values
			"b":                   fmt.Sprint(n / 400),         // values in long ranges
			fmt.Sprint("c", n%30): "",                          // rare names
		}
		one := submission(n, first, count, owner, labels)
		one.Groups[0].Request.Name = fmt.Sprint("é", n%20)
		changes.Classes = append(changes.Classes, one.Classes...)
		changes.Groups = append(changes.Groups, one.Groups...)

		state := pick(random, container.Queued, container.Locked, container.Locked, container.Locked, container.Pending)
		status := model.Status{State: state, Class: model.ClassID(n)}
		status.Node = container.NodeID(pick(random, 1, 1, n%10))
		status.Outcome.Code = pick(random, "", container.OutcomeExit, container.OutcomeExit, container.OutcomeTimeout)
		changes.Transitions = append(changes.Transitions, model.Transition{First: first, Last: first, Status: status})
		containers += count
	}
	return changes, containers
}

// matchesFilter tests the fields that [testRandomFilters] sets.
func matchesFilter(c *api.Container, filter api.Filter) bool {
	for name, value := range filter.Labels {
		if c.Labels[name] != value {
			return false
		}
	}
	for _, name := range filter.LabelNames {
		if _, ok := c.Labels[name]; !ok {
			return false
		}
	}
	if len(filter.States) > 0 && !slices.Contains(filter.States, c.State) {
		return false
	}
	if len(filter.Outcomes) > 0 && !slices.Contains(filter.Outcomes, c.Outcome.Code) {
		return false
	}
	if filter.Node != 0 && c.Node != filter.Node {
		return false
	}
	return c.ID <= filter.Last && c.Owner == filter.Owner && strings.HasPrefix(c.Name, filter.NamePrefix)
}

// The group's row still says that it begins at 1, so a page must not be filled with ids that are gone.
func testListingPartlyPurged(db *testDB) {
	labels := map[string]string{"a": "b"}
	db.commit(submission(1, 1, 1000, "ann", labels))
	db.commit(model.Changes{Purges: []model.PurgeRun{{First: 1, Last: 900, FirstGroup: 1}}})

	want := []ContainerStatus{{ID: 901, State: container.Queued}, {ID: 902, State: container.Queued}}
	for _, filter := range []api.Filter{{}, {Owner: "ann"}, {Group: 1}, {Labels: labels}, {LabelNames: []string{"a"}}} {
		got, err := db.ContainerStatuses(db.Context(), filter, 0, 2)
		db.must(err)
		expectEqual(db.T, got, want)
	}
}
