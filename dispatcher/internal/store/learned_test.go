package store

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// kindUsedAt returns a history that was last used some seconds after the epoch.
func kindUsedAt(id model.KindID, seconds time.Duration) model.KindHistory {
	return model.KindHistory{
		Kind:      id,
		Runtimes:  []time.Duration{seconds*time.Second + 1, 100 * time.Hour},
		Followers: 1500,
		UsedAt:    epoch.Add(seconds * time.Second),

		PeakMemories: []container.Bytes{1, 5*container.GiB + 1},
	}
}

// restart opens the database again, and returns what a new dispatcher would start from.
func (db *testDB) restart() model.Stored {
	db.Helper()
	db.openAndLead()
	stored, err := db.Load(db.Context())
	db.must(err)
	return stored
}

func testRulesAndKindSurviveRestart(db *testDB) {
	changes := submission(1, 1, 2, "ann", nil)
	changes.Classes[0].Needs.SpotOnly = true
	changes.Classes[0].Needs.Types = container.TypesOf([]string{"r6i.*", "m6i.large"})
	changes.Groups[0].Kind = -1 << 62
	db.commit(changes)

	stored := db.restart()
	expectEqual(db.T, stored.Classes, changes.Classes)
	expectEqual(db.T, stored.Groups[0].Kind, changes.Groups[0].Kind)
}

func testLearnedSurvivesRestart(db *testDB) {
	const (
		kept      model.KindID = 1<<63 - 1
		replaced  model.KindID = -1 << 63
		relearned model.KindID = 1000
	)
	first := model.Changes{
		KindsLearned: []model.KindHistory{kindUsedAt(kept, 1), kindUsedAt(replaced, 2), kindUsedAt(relearned, 3)},
		BootTimes:    []time.Duration{time.Minute},
	}
	second := model.Changes{
		KindsForgotten: []model.KindID{relearned},
		KindsLearned:   []model.KindHistory{kindUsedAt(replaced, 4), kindUsedAt(relearned, 5), kindUsedAt(replaced, 6)},
		BootTimes:      []time.Duration{time.Minute, time.Second},
	}
	// These take several statements to forget.
	for id := model.KindID(1); id <= 300; id++ {
		first.KindsLearned = append(first.KindsLearned, kindUsedAt(id, 0))
		second.KindsForgotten = append(second.KindsForgotten, id)
	}
	db.commit(first)
	db.commit(second)
	db.commit(model.Changes{}) // a step that learns nothing changes nothing

	want := model.Learned{
		Kinds:     []model.KindHistory{kindUsedAt(kept, 1), kindUsedAt(relearned, 5), kindUsedAt(replaced, 6)},
		BootTimes: second.BootTimes,
	}
	expectEqual(db.T, db.restart().Learned, want)

	file := filepath.Join(db.TempDir(), "backup")
	db.must(Backup(db.Context(), db.url, db.dir, file, BackupExtras{}))
	restored := newTestDB(db.T, db.newDatabase(db.T))
	_, err := Restore(db.Context(), restored.url, restored.dir, file, false, epoch)
	db.must(err)
	expectEqual(db.T, restored.restart().Learned, want)
}

func testDamagedLearnedIsSkipped(db *testDB) {
	intact := []model.KindHistory{kindUsedAt(100, 1)}
	db.commit(model.Changes{KindsLearned: intact, BootTimes: []time.Duration{time.Minute}})
	for id, text := range []string{`{"runt`, `null`, `{"runtimes": [-1]}`, `{"runtimes": [1], "followers": -1}`} {
		db.exec(`INSERT INTO kinds (id, history) VALUES (?, ?)`, id+1, text)
	}
	for _, text := range []string{`[1,`, `[-1]`} {
		db.exec(`UPDATE boot_times SET samples = ?`, text)
		expectEqual(db.T, db.restart().Learned, model.Learned{Kinds: intact})
	}
}

func TestUpgradeStartsWithNoRulesAndNothingLearned(t *testing.T) {
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		db := newTestDB(t, newDatabase(t))
		db.installFixture("testdata/001.backup")
		stored := db.restart()
		expectEqual(t, stored.Learned, model.Learned{})
		if len(stored.Groups) == 0 || len(stored.Classes) == 0 {
			t.Fatal("the fixture has no unfinished work")
		}
		for _, group := range stored.Groups {
			expectEqual(t, group.Kind, 0)
		}
		for _, class := range stored.Classes {
			expectEqual(t, class.Needs.SpotOnly, false)
			expectEqual(t, class.Needs.Types, "")
		}

		learned := []model.KindHistory{kindUsedAt(1, 1)}
		db.commit(model.Changes{KindsLearned: learned})
		expectEqual(t, db.restart().Learned.Kinds, learned)
	})
}
