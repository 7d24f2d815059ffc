package store

import (
	"strings"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/realpart"
)

func testNewerSchema(db *testDB) {
	db.exec(`INSERT INTO state_version (version_id, is_applied) VALUES (999, TRUE)`)
	_, err := Open(db.Context(), db.url, db.dir)
	if err == nil || !strings.Contains(err.Error(), "newer berth") {
		db.Errorf("got the error %v, want one about a newer berth", err)
	}
}

// Before migration 9, the end of a backoff was the end of a decision's message.
// The first fixture has no such decision, so this adds some to it before it is upgraded.
func TestUpgradeMovesNextTryOutOfMessages(t *testing.T) {
	const suffix = "; next try at 2026-12-25T20:23:01Z"
	nextTry := time.Date(2026, 12, 25, 20, 23, 1, 0, time.UTC)
	tests := []struct {
		stored      string
		wantMessage string
		wantNextTry time.Time
	}{
		{"sold out" + suffix, "sold out", nextTry},
		{"épuisé 売切" + suffix, "épuisé 売切", nextTry}, // characters are not bytes
		{"a" + suffix + suffix, "a" + suffix, nextTry},
		{"sold out", "sold out", time.Time{}},
		{"a" + suffix + " or later", "a" + suffix + " or later", time.Time{}},
		{"a; next try at noon", "a; next try at noon", time.Time{}},
	}
	const firstID = 1000 // after the fixture's own decisions

	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		db := newTestDB(t, newDatabase(t))
		db.installFixture("testdata/001.backup")
		old := db.openWithoutMigrating(stateSchema)
		for i, test := range tests {
			_, err := old.ExecContext(t.Context(), old.Rebind(`
				INSERT INTO decisions (id, at, action, reason, message, node_id, type, count, first_id, last_id)
				VALUES (?, 1, 'wait', '', ?, 0, '', 0, 0, 0)`),
				firstID+i, test.stored)
			db.must(err)
		}
		db.must(old.Close())

		db.open()
		var got []model.PastDecision
		collect := func(decision model.PastDecision) bool {
			got = append(got, decision)
			return true
		}
		_, _, err := db.ScanDecisions(t.Context(), api.DecisionFilter{}, firstID-1, len(tests), collect)
		db.must(err)
		if len(got) != len(tests) {
			t.Fatalf("got %d decisions, want %d", len(got), len(tests))
		}
		for i, test := range tests {
			expectEqual(t, got[i].Message, test.wantMessage)
			expectEqual(t, got[i].NextTry, test.wantNextTry)
			// A user reads the same words as before the upgrade.
			expectEqual(t, explain.WithNextTry(got[i].Message, got[i].NextTry), test.stored)
		}
	})
}
