package queue

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/step"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/worker"
)

// awkward has all that means something in the text format of COPY.
const awkward = "tab\t back\\slash \\N \\t line\nreturn\r\n\\.\n'quotes\" é {NULL, \"}"

func largeCommit(rows int) (all step.Changes) {
	for n := 1; n <= rows; n++ {
		text, id := fmt.Sprint(awkward, n), container.ID(n)
		one := submission(n, id, 1, text, map[string]string{text: text})
		group := &one.Groups[0]
		group.Request.Name, group.Request.Task, group.Request.Command, group.Status.Reason.Message = text, text, []string{text}, text
		all.Classes, all.Groups = append(all.Classes, one.Classes...), append(all.Groups, *group)
		all.Waits = append(all.Waits, step.Waits{Class: step.ClassID(n), At: epoch, Ranges: []step.Range{{Reason: container.Reason{Code: "a", Message: text}}}})
		all.Decisions = append(all.Decisions, step.Decision{Action: "wait", Message: text, Count: n, First: id, Last: id})
		all.Receipts = append(all.Receipts, step.Receipt{Owner: text, Key: "NULL", FirstGroup: container.GroupID(n), Groups: 1})
		all.Nodes = append(all.Nodes, worker.Record{ID: container.NodeID(n), Instance: text, Offering: cloud.Offering{Type: text}, Held: n%2 == 0})
		all.Charges = append(all.Charges, step.Charge{Kind: "work", Owner: text, Began: epoch, Ended: epoch.Add(time.Duration(n)), Cost: 1 / float64(n), CPUSeconds: 1e-9})
	}
	all.Summary = &step.Summary{Examples: []container.Reason{{Message: awkward}}}
	return all
}

// rowsOf returns a table in the order of its first column, with SQLite's numbers for booleans.
func (f *fixture) rowsOf(t table) (all [][]any) {
	name, columns, _ := strings.Cut(strings.TrimSuffix(t.columns(), ")"), " (")
	order := map[table]string{labelRows: "group_id", chargeRows: "ended_at", receiptRows: "first_group"}[t]
	if order == "" {
		order = "1"
	}
	rows, err := f.state.reader.QueryxContext(f.Context(), `SELECT `+columns+` FROM `+name+` ORDER BY `+order)
	f.must(err)
	defer rows.Close()
	for rows.Next() {
		row, err := rows.SliceScan()
		f.must(err)
		for i, value := range row {
			if truth, ok := value.(bool); ok {
				row[i] = map[bool]int64{true: 1}[truth]
			}
		}
		all = append(all, row)
	}
	f.must(rows.Err())
	return all
}

// PostgreSQL takes a few rows as arrays, and many by COPY.
func TestACommitOfAnySizeReadsBackTheSameOnBothDatabases(t *testing.T) {
	server := realpart.StartPostgres(t)
	for _, rows := range []int{1, 7, 3*fewestCopied + 1} {
		onSQLite, onPostgres := &fixture{T: t, dir: t.TempDir()}, &fixture{T: t, url: server.NewDatabase(t)}
		for _, f := range []*fixture{onSQLite, onPostgres} {
			f.reopen()
			f.commit(largeCommit(rows))
		}
		for table := range tables {
			got := onPostgres.rowsOf(table)
			if same(onPostgres, got, onSQLite.rowsOf(table)); table != summaryRows && (len(got) != rows || !strings.Contains(fmt.Sprint(got[rows-1]), awkward)) {
				t.Errorf("%s has %d rows of %d, or has lost the text of the last", table.columns(), len(got), rows)
			}
		}
	}
}

func TestPostgresReadsFewRowsWhateverItsStatisticsSay(t *testing.T) {
	const count = 20_000
	f := &fixture{T: t, url: realpart.StartPostgres(t).NewDatabase(t)}
	f.reopen()
	locking := func(first, last container.ID) step.Changes {
		return step.Changes{Transitions: []step.Transition{{First: first, Last: last, Status: step.Status{State: container.Locked, Class: 1}}}}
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
		n, err := one[int](f.Context(), f.state.writer, `SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'containers'`)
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
