package store

import (
	"testing"

	modernc "modernc.org/sqlite"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

func TestSQLiteReadsNoMoreForALatePageThanForTheFirst(t *testing.T) {
	const count = 40_000
	f := &fixture{T: t, dir: t.TempDir()}
	f.reopen()
	labels := map[string]string{"run": "1"}
	changes := submission(1, 1, 1, "ann", labels)
	for n := 2; n <= count; n++ {
		group := changes.Groups[0]
		group.Group, group.First = container.GroupID(n), container.ID(n)
		changes.Groups = append(changes.Groups, group)
	}
	f.commit(changes)

	f.state.reader.SetMaxOpenConns(1)
	pagesFor := func(filter api.Filter, after container.ID) (pages int) {
		found, err := f.Glances(f.Context(), filter, after, 256)
		f.must(err)
		same(f, len(found), 256)
		conn, err := f.state.reader.Conn(f.Context())
		f.must(err)
		defer conn.Close()
		f.must(conn.Raw(func(raw any) error {
			for _, counter := range []modernc.DBStatusOp{modernc.DBStatusCacheHit, modernc.DBStatusCacheMiss} {
				n, _, err := raw.(modernc.DBStatus).Status(counter, true)
				f.must(err)
				pages += n
			}
			return nil
		}))
		return pages
	}
	pagesFor(api.Filter{}, 0) // counts all that came before
	for _, filter := range []api.Filter{{}, {States: []container.State{container.Queued}}, {Owner: "ann"}, {Labels: labels}} {
		if first, late := pagesFor(filter, 0), pagesFor(filter, count-300); first == 0 || late > first+30 {
			t.Errorf("%+v read %d of the file's pages at first, and %d at the end", filter, first, late)
		}
	}
}

func TestPostgresReadsFewRowsWhateverItsStatisticsSay(t *testing.T) {
	const count = 20_000
	f := &fixture{T: t, url: realpart.StartPostgres(t).NewDatabase(t)}
	f.reopen()
	locking := func(first, last container.ID) model.Changes {
		return model.Changes{Transitions: []model.Transition{{First: first, Last: last, Status: model.Status{State: container.Locked, Class: 1}}}}
	}
	f.commit(submission(1, 1, 20, "ann", map[string]string{"run": "1"}))
	for range 10 { // so that plans are made, and kept, while every container is locked and there are few
		f.commit(locking(1, 20))
		_, err := f.state.writer.ExecContext(f.Context(), `ALTER TABLE containers SET (autovacuum_enabled = false); ANALYZE containers`)
		f.must(err)
		f.commit(locking(1, 20))
	}
	f.commit(submission(2, 21, count, "bob", nil))

	// On one connection, what is read is counted by the time that it is asked.
	f.must(f.state.reader.Close())
	f.state.reader = f.state.writer
	read := func() int {
		_, err := f.state.writer.ExecContext(f.Context(), `SELECT pg_stat_force_next_flush()`)
		f.must(err)
		n, err := queryOne[int](f.Context(), f.state.writer, `SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'containers'`)
		f.must(err)
		return n
	}
	before := read()
	f.commit(locking(1, 20))
	found, err := f.Containers(f.Context(), api.Filter{States: []container.State{container.Locked}}, 0, 256)
	f.must(err)
	if rows := read() - before; len(found) != 20 || rows == 0 || rows > count/10 {
		t.Errorf("%d rows were read to change 20 containers, and list %d", rows, len(found))
	}
}
