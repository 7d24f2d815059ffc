package queue

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/step"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// awkward has all that means something in the text format of COPY.
const awkward = "tab\t back\\slash \\N \\t line\nreturn\r\n\\.\n'quotes\" é"

func largeCommit(rows int) (all step.Changes) {
	for n := 1; n <= rows; n++ {
		text, id := fmt.Sprint(awkward, n), container.ID(n)
		one := submission(n, id, 1, text, map[string]string{text: text})
		group := &one.Groups[0]
		group.Request.Name, group.Request.Task, group.Request.Command, group.Status.Reason.Message = text, text, []string{text}, text
		all.Classes, all.Groups = append(all.Classes, one.Classes...), append(all.Groups, *group)
		all.Waits = append(all.Waits, step.Waits{Class: step.ClassID(n), At: epoch, Ranges: []step.Range{{Reason: container.Reason{Code: "a", Message: text}}}})
		all.Decisions = append(all.Decisions, step.Decision{Action: "wait", Message: text, Count: n, First: id, Last: id})
		all.Charges = append(all.Charges, step.Charge{Kind: "work", Owner: text, Began: epoch, Ended: epoch.Add(time.Duration(n)), Cost: 1 / float64(n), CPUSeconds: 1e-9})
	}
	return all
}

// rowsOf returns a table in the order of its first column, with SQLite's numbers for booleans.
func (f *fixture) rowsOf(t table) (all [][]any) {
	name, columns, _ := strings.Cut(strings.TrimSuffix(t.columns(), ")"), " (")
	order := map[table]string{labelRows: "group_id", chargeRows: "ended_at"}[t]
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

func TestALargeCommitReadsBackTheSameOnBothDatabases(t *testing.T) {
	const rows = 3*fewestCopied + 1
	inserted, copied := &fixture{T: t, dir: t.TempDir()}, &fixture{T: t, url: realpart.StartPostgres(t).NewDatabase(t)}
	for _, f := range []*fixture{inserted, copied} {
		f.reopen()
		f.commit(largeCommit(rows))
	}
	for table := range tables {
		got := copied.rowsOf(table)
		if same(copied, got, inserted.rowsOf(table)); len(got) != rows || !strings.Contains(fmt.Sprint(got[rows-1]), awkward) {
			t.Errorf("%s has %d rows, or has lost the text of the last", table.columns(), len(got))
		}
	}
}
