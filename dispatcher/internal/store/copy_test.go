package store

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/worker"
)

// awkward has all that means something in the text format of COPY.
const awkward = "tab\t back\\slash \\N \\t line\nreturn\r\n\\.\n'quotes\" é {NULL, \"}"

func largeCommit(rows int) (all model.Changes) {
	for n := 1; n <= rows; n++ {
		text, id := fmt.Sprint(awkward, n), container.ID(n)
		one := submission(n, id, 1, text, map[string]string{text: text})
		group := &one.Groups[0]
		group.Request.Name, group.Request.Task, group.Request.Command, group.Status.Reason.Message = text, text, []string{text}, text
		all.Classes, all.Groups = append(all.Classes, one.Classes...), append(all.Groups, *group)
		all.Waits = append(all.Waits, model.Waits{Class: model.ClassID(n), At: epoch, Ranges: []model.ReasonRange{{Reason: container.Reason{Code: "a", Message: text}}}})
		all.Decisions = append(all.Decisions, model.Decision{Action: "wait", Message: text, Count: n, First: id, Last: id})
		all.Receipts = append(all.Receipts, model.Receipt{Owner: text, Key: "NULL", FirstGroup: container.GroupID(n), Groups: 1})
		all.Nodes = append(all.Nodes, worker.Record{ID: container.NodeID(n), Instance: text, Offering: cloud.Offering{Type: text}, Held: n%2 == 0})
		all.Charges = append(all.Charges, model.Charge{Kind: "work", Owner: text, Began: epoch, Ended: epoch.Add(time.Duration(n)), Cost: 1 / float64(n), CPUSeconds: 1e-9})
	}
	all.Summary = &model.Summary{Examples: []container.Reason{{Message: awkward}}}
	return all
}

// rowsOf returns a table in the order of its first column, with SQLite's numbers for booleans.
func (f *fixture) rowsOf(t table) (all [][]any) {
	name, columns, _ := strings.Cut(strings.TrimSuffix(t.target(), ")"), " (")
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
	for _, rows := range []int{1, 7, 3*minRowsToCopy + 1} {
		onSQLite, onPostgres := &fixture{T: t, dir: t.TempDir()}, &fixture{T: t, url: server.NewDatabase(t)}
		for _, f := range []*fixture{onSQLite, onPostgres} {
			f.reopen()
			f.commit(largeCommit(rows))
		}
		for table := range tableCount {
			got := onPostgres.rowsOf(table)
			if same(onPostgres, got, onSQLite.rowsOf(table)); table != summaryRows && (len(got) != rows || !strings.Contains(fmt.Sprint(got[rows-1]), awkward)) {
				t.Errorf("%s has %d rows of %d, or has lost the text of the last", table.target(), len(got), rows)
			}
		}
	}
}
