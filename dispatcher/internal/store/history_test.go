package store

import (
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// The ids that are tested lie on each side of a multiple of blockSize.
func testHistoryAcrossBlocks(db *testDB) {
	db.commit(submission(1, 1000, 3000, "ann", nil))
	db.commitTransition(1024, 3071, model.Status{State: container.Cancelled, Class: 1})

	want := map[container.ID]container.State{
		1000: container.Queued,
		1023: container.Queued,
		1024: container.Cancelled,
		2047: container.Cancelled,
		2048: container.Cancelled,
		3071: container.Cancelled,
		3072: container.Queued,
		3999: container.Queued,
	}
	got := map[container.ID]container.State{}
	for id := range want {
		history, err := db.ContainerHistory(db.Context(), id, epoch.Add(time.Hour))
		db.must(err)
		got[id] = history.Statuses[len(history.Statuses)-1].State
	}
	expectEqual(db.T, got, want)

	beforeSubmission := epoch.Add(-1)
	_, err := db.ContainerHistory(db.Context(), 1000, beforeSubmission)
	db.expectError(err, ErrNotFound)
}

// decisionPage reads one page of the decision log, as a user would see it.
func (db *testDB) decisionPage(
	filter api.DecisionFilter, cursor int64, limit int,
) (entries []api.Decision, next int64, more bool) {
	db.Helper()
	page := explain.NewDecisionPage(filter, limit)
	next, more, err := db.ScanDecisions(db.Context(), filter, cursor, limit, page.Add)
	db.must(err)
	return page.Entries(), next, more
}

func testDecisionPages(db *testDB) {
	for _, action := range []string{"at 0h", "at 1h", "at 2h", "at 3h"} {
		db.commit(model.Changes{Decisions: []model.Decision{{Action: action}}})
	}
	filter := api.DecisionFilter{Since: epoch.Add(time.Hour), Until: epoch.Add(3 * time.Hour)}

	first, cursor, more := db.decisionPage(filter, 0, 1)
	expectEqual(db.T, first[0].Action, "at 1h")
	expectEqual(db.T, more, true)

	second, _, more := db.decisionPage(filter, cursor, 1)
	expectEqual(db.T, second[0].Action, "at 2h")
	expectEqual(db.T, more, false)
}
