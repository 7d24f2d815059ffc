package store

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

var (
	epoch = time.Unix(1e9, 0).UTC()
	// size has values that would not survive rounding, or a 32-bit column.
	size = container.Resources{CPUs: 1500, Memory: 5*container.GiB + 1, Disk: 1 << 42, GPUs: 1}
)

// A testDB is one database, which a test may open more than once.
type testDB struct {
	*testing.T
	*Store
	url string // empty for SQLite
	dir string
	// newDatabase returns the URL of another, empty database of the same kind. Only the shared suite sets it.
	newDatabase func(testing.TB) string
}

// newTestDB returns a database that is not open yet. Its folder has a name that must be escaped in a URL.
func newTestDB(t *testing.T, url string) *testDB {
	db := &testDB{T: t, url: url, dir: filepath.Join(t.TempDir(), "odd ?#% name")}
	db.must(os.Mkdir(db.dir, 0o700))
	return db
}

// open opens a new store, and leaves any earlier one open.
func (db *testDB) open() {
	store, err := Open(db.Context(), db.url, db.dir)
	db.must(err)
	db.Cleanup(func() { db.must(store.Close()) })
	db.Store = store
}

// openAndLead does what a dispatcher does when it starts.
func (db *testDB) openAndLead() {
	db.open()
	db.must(db.Lead(db.Context(), epoch))
}

// commit commits changes at the epoch, or an hour after the last step if there has been one.
func (db *testDB) commit(changes model.Changes) {
	db.Helper()
	changes.At = epoch
	if lastStep := db.cluster.LastStep; lastStep != 0 {
		changes.At = lastStep.time().Add(time.Hour)
	}
	db.must(db.Commit(db.Context(), &changes))
}

func (db *testDB) commitTransition(first, last container.ID, status model.Status) {
	db.Helper()
	db.commit(model.Changes{Transitions: []model.Transition{{First: first, Last: last, Status: status}}})
}

// exec runs SQL on the state schema's writer.
func (db *testDB) exec(statement string, args ...any) {
	db.Helper()
	_, err := db.state.writer.ExecContext(db.Context(), db.state.writer.Rebind(statement), args...)
	db.must(err)
}

func (db *testDB) list(filter api.Filter, after container.ID, limit int) []api.Container {
	db.Helper()
	found, err := db.Containers(db.Context(), filter, after, limit)
	db.must(err)
	return found
}

func (db *testDB) listIDs(filter api.Filter, after container.ID, limit int) []container.ID {
	db.Helper()
	var ids []container.ID
	for _, c := range db.list(filter, after, limit) {
		ids = append(ids, c.ID)
	}
	return ids
}

func (db *testDB) must(err error) {
	db.Helper()
	if err != nil {
		db.Fatal(err)
	}
}

func (db *testDB) expectError(err, want error) {
	db.Helper()
	if !errors.Is(err, want) {
		db.Errorf("got the error %v, want %v", err, want)
	}
}

func expectEqual[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.IgnoreUnexported(worker.Launch{})); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

// firstIndex is the index of the first container of every [submission].
const firstIndex = 10

// submission returns the changes that add group n, with count queued containers of a new class n.
func submission(n int, first container.ID, count int, owner string, labels map[string]string) model.Changes {
	class := model.Class{
		ID: model.ClassID(n),
		ClassKey: model.ClassKey{
			Owner:    owner,
			Priority: -n,
			Needs:    container.Needs{Resources: size, Arch: container.ARM64, Spot: true},
		},
	}
	group := model.Group{
		StoredGroup: model.StoredGroup{Span: model.Span{Group: container.GroupID(n), First: first, Count: count}},
		Request: &container.Request{
			Owner:       owner,
			Command:     []string{"true"},
			Resources:   size,
			MaxAttempts: 3,
			Labels:      labels,
			FirstIndex:  firstIndex,
		},
		Status: model.Status{State: container.Queued, Class: class.ID},
	}
	return model.Changes{Classes: []model.Class{class}, Groups: []model.Group{group}}
}
