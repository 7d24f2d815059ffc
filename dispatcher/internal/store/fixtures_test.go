package store

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/jmoiron/sqlx"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
)

var recordAnswers = flag.Bool("record-answers", false, "write the answers of each fixture database that has none")

func TestEveryFixtureDatabaseOpensWhole(t *testing.T) {
	files, err := filepath.Glob("testdata/*.backup")
	if err != nil || len(files) == 0 {
		t.Fatalf("there are no fixtures (%v)", err)
	}
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		for _, file := range files {
			t.Run(filepath.Base(file), func(t *testing.T) {
				f := &fixture{T: t, url: newDatabase(t), dir: t.TempDir()}
				f.install(file)
				store, err := Open(t.Context(), f.url, f.dir)
				f.must(err)
				defer store.Close()
				f.Store = store
				f.expectRecorded(strings.TrimSuffix(file, ".backup")+".json", f.answers())
			})
		}
	})
}

// install makes the database what the berth that wrote a backup would have left, at the versions that it knew.
func (f *fixture) install(file string) {
	ctx := f.Context()
	scratch, err := scratchCopy(file, f.TempDir())
	f.must(err)
	backup, err := openScratch(scratch)
	f.must(err)
	defer backup.Close()
	tables, err := tablesOf(ctx, backup)
	f.must(err)
	for _, schema := range []string{stateSchema, outputSchema} {
		for _, table := range tables[schema] {
			if _, err := queryOne[int](ctx, backup, `SELECT 1 FROM `+table); err != nil {
				f.Errorf("the fixture has no row in %s: %v", table, err)
			}
		}
		var db *sqlx.DB
		if f.url == "" {
			db, err = createOrOpenSQLite(sqlitePath(f.dir, schema), sqliteWriterOptions)
		} else {
			db, err = sqlx.Open(postgres, f.url)
		}
		f.must(err)
		version, err := queryOne[int64](ctx, backup, `SELECT MAX(version_id) FROM `+schema+`_version`)
		f.must(err)
		f.must(migrateTo(ctx, db, schema, version))
		f.must(database{reader: backup}.read(ctx, func(from tx) error {
			return database{writer: db}.write(ctx, func(to tx) error { return copyTables(from, to, tables[schema]) })
		}))
		f.must(db.Close())
	}
}

// answers returns what the store says, as of its last step, by question.
func (f *fixture) answers() map[string]any {
	ctx, answers := f.Context(), map[string]any{}
	note := func(question string, answer any, err error) {
		if answers[question] = answer; err != nil {
			f.Errorf("%s: %v", question, err)
		}
	}
	last, err := queryOne[nanos](ctx, f.state.reader, `SELECT last_step FROM cluster`)
	f.must(err)
	then := last.time()
	f.must(f.Lead(ctx, then.Add(time.Minute)))
	stored, err := f.Load(ctx)
	note("loaded", map[string]any{"identity": stored.Pool.Identity, "term": stored.Term, "at": stored.LastStep, "last container": stored.LastContainer,
		"nodes": stored.Pool.Nodes, "launches": stored.Pool.Launches, "sizes": stored.ReportedSizes, "uses": stored.OwnerUsage, "menu": stored.UsableSizes,
		"groups": stored.Groups, "containers": stored.Containers, "waits": stored.Waits, "ended": stored.Ended}, err)
	since, until := then.Add(-24*time.Hour), then.Add(time.Hour)

	glances, err := f.Glances(ctx, api.Filter{}, 0, 100)
	f.must(err)
	details, err := f.Details(ctx, glances)
	f.must(err)
	for _, d := range details {
		if !d.State.Ended() {
			d.Cost = 0 // it grows with the clock
		}
		note(d.ID.String(), d, nil)
		why, err := f.Why(ctx, d.ID, then)
		note(d.ID.String()+" why", why, err)
		output, err := f.Output(ctx, wire.Attempt{Container: d.ID}, 0)
		note(d.ID.String()+" output", output, err)
	}
	labelled, err := f.Labelled(ctx, map[string]string{"run": "tes"})
	note("labelled", labelled, err)
	digest, groups, err := f.Receipt(ctx, "admin", "once")
	note("receipt", []any{digest, groups}, err)
	events, _, _, err := f.Events(ctx, Cursor{}, api.Filter{})
	note("events", events, err)
	backlogs, err := f.Backlogs(ctx)
	note("event logs", backlogs, err)
	decisions, _, _, err := f.Decisions(ctx, api.DecisionFilter{}, 0, 1000)
	note("decisions", decisions, err)
	past, err := f.Cluster(ctx, then)
	note("cluster", past, err)
	stalls, err := f.Stalls(ctx, since, until)
	note("stalls", stalls, err)
	samples, err := f.Samples(ctx, time.Minute, since, until)
	note("samples", samples, err)
	tokens, err := f.Tokens(ctx)
	note("tokens", tokens, err)
	for _, label := range []string{"", "run"} {
		lines, total, err := f.Usage(ctx, UsageQuery{Since: since, Until: until, Label: label}, then)
		note(fmt.Sprintf("usage by %q", label), []any{lines, total}, err)
	}
	return answers
}

// expectRecorded allows fields that are new, and no other difference.
func (f *fixture) expectRecorded(file string, answers map[string]any) {
	text, err := json.MarshalIndent(answers, "", " ")
	f.must(err)
	if _, err := os.Stat(file); errors.Is(err, os.ErrNotExist) && *recordAnswers {
		f.must(os.WriteFile(file, append(text, '\n'), 0o644))
	}
	recorded, err := os.ReadFile(file)
	f.must(err)
	var want, got any
	f.must(errors.Join(json.Unmarshal(recorded, &want), json.Unmarshal(text, &got)))
	if diff := cmp.Diff(want, got, realpart.ButForNewFields(), cmpopts.EquateApprox(0, 1e-9)); diff != "" { // sums of costs round by their order
		f.Errorf("(-recorded +now)\n%s", diff)
	}
}
