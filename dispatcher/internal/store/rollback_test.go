package store

import (
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// testLostCommits sets the counters back, as the promotion of a lagging standby would.
func testLostCommits(db *testDB) {
	ctx := db.Context()
	db.commit(submission(1, 1, 5, "ann", nil))
	expectTakeOver := func(gaps container.ID, wantTerm int64) {
		db.Helper()
		stored, err := db.Load(ctx)
		db.must(err)
		expectEqual(db.T, stored.TakingOver, true)
		expectEqual(db.T, stored.LastContainer, 5+gaps*takeOverIDGap)
		expectEqual(db.T, stored.Term, wantTerm)
	}

	// Within a term, the next commit fails and the load notices. A second load finds nothing more wrong.
	db.commit(model.Changes{})
	db.exec(`UPDATE cluster SET commits = commits - 1`)
	db.expectError(db.Commit(ctx, &model.Changes{At: epoch}), errRolledBack)
	expectTakeOver(1, 1)
	expectTakeOver(1, 1)
	db.commit(model.Changes{TookOver: true})

	// If the beginning of a term is lost, its number is not used again.
	db.must(db.Lead(ctx, epoch))
	db.exec(`UPDATE cluster SET term = 1`)
	_, err := db.Load(ctx)
	db.expectError(err, ErrDeposed)
	db.must(db.Lead(ctx, epoch))
	expectTakeOver(2, 3)
	db.commit(model.Changes{TookOver: true})

	if !db.Shared() {
		return
	}
	// A standby knows how far the leader had come from reading the lease.
	db.open()
	_, err = db.Lease(ctx)
	db.must(err)
	db.exec(`UPDATE cluster SET commits = commits - 1`)
	db.must(db.Lead(ctx, epoch))
	expectTakeOver(3, 4)
}
