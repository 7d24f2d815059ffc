package store

import (
	"fmt"
	"os"
	"testing"

	"github.com/berth-dispatch/berth/lib/realpart"
)

// A walTest writes to one of the two SQLite files.
type walTest struct {
	*testDB
	schema database
	path   string
}

func onEachSQLiteFile(t *testing.T, test func(walTest)) {
	t.Parallel()
	for _, name := range []string{stateSchema, outputSchema} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := newTestDB(t, "")
			db.open()
			w := walTest{testDB: db, schema: db.state, path: sqlitePath(db.dir, name)}
			if name == outputSchema {
				w.schema = db.output
			}
			w.write(`CREATE TABLE filler (data BLOB)`)
			test(w)
		})
	}
}

func (w walTest) write(statement string) {
	w.must(w.schema.write(w.Context(), func(t tx) error { return t.exec(statement) }))
}

func (w walTest) insert(bytes int) {
	w.write(fmt.Sprintf(`INSERT INTO filler VALUES (zeroblob(%d))`, bytes))
}

func (w walTest) checkLogIsSmall() error {
	file, err := os.Stat(w.path + "-wal")
	w.must(err)
	if file.Size() > maxWALBytes {
		return fmt.Errorf("the log has %d bytes", file.Size())
	}
	return nil
}

func TestTheNextCommitShrinksTheWAL(t *testing.T) {
	onEachSQLiteFile(t, func(w walTest) {
		w.schema.stopTrimming()
		w.insert(maxWALBytes + 1<<20)
		if w.checkLogIsSmall() == nil {
			w.Fatal("the burst did not enlarge the log")
		}
		w.insert(1)
		w.must(w.checkLogIsSmall())
	})
}

func TestTheWALShrinksWithNoCommitOnceALongReaderEnds(t *testing.T) {
	onEachSQLiteFile(t, func(w walTest) {
		backup, err := openLive("", w.path)
		w.must(err)
		defer backup.Close()
		countRows := func(t tx) int {
			count, err := queryOne[int](t.ctx, t, `SELECT COUNT(*) FROM filler`)
			w.must(err)
			return count
		}

		w.must(database{reader: backup}.read(w.Context(), func(snapshot tx) error {
			expectEqual(w.T, countRows(snapshot), 0)
			w.insert(maxWALBytes + 1<<20)
			w.must(trimWAL(w.Context(), w.schema.writer, w.path))
			w.insert(1)
			if w.checkLogIsSmall() == nil {
				w.Error("the log was cut under a reader")
			}
			expectEqual(w.T, countRows(snapshot), 0)
			return nil
		}))

		realpart.Eventually(w.T, w.checkLogIsSmall)
		w.must(w.schema.read(w.Context(), func(t tx) error {
			expectEqual(w.T, countRows(t), 2)
			return nil
		}))
	})
}
