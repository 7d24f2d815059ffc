package main

import (
	"database/sql"
	"errors"
	"flag"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

var newDatabaseFixture = flag.String("record-database", "", "write a backup with rows in every table to this new file")

func TestADatabaseFromANewerBerthIsRefusedAndLeftUnchanged(t *testing.T) {
	for schema, file := range map[string]string{"state": "berth.db", "output": "output.db"} {
		t.Run(schema, func(t *testing.T) {
			s := startServer(t, noNodes+"database: ''")
			s.submitShell(3, "true")
			must(t, s.stop(syscall.SIGTERM))

			db, err := sql.Open("sqlite", s.path("state/"+file))
			must(t, err)
			_, err = db.ExecContext(t.Context(), `INSERT INTO `+schema+`_version (version_id, is_applied) VALUES (999, TRUE)`)
			must(t, err)
			must(t, db.Close())

			before := filesIn(s.path("state"))
			if before[file] == "" {
				t.Fatalf("%s is empty", file)
			}
			s.mustFail("serve --config berth.yaml", "written by a newer berth ("+schema+" schema 999")
			after := filesIn(s.path("state"))
			for _, name := range []string{"berth.db", "berth.db-wal", "output.db", "output.db-wal"} {
				if before[name] != after[name] {
					t.Errorf("%s has changed, from %d bytes to %d", name, len(before[name]), len(after[name]))
				}
			}
		})
	}
}

// TestRecordADatabase makes a fixture for the store's tests, which require rows
// in every table. It uses PostgreSQL, because only there do dispatchers register
// themselves in a table.
func TestRecordADatabase(t *testing.T) {
	if *newDatabaseFixture == "" {
		t.Skip("it runs only with -record-database")
	}
	s := startServer(t, "database: "+realpart.StartPostgres(t).NewDatabase(t)+`
runtime: process
instance_types: [{name: small, cpus: 2, memory: 4GiB, disk: 10GiB, price: 360}]
storage: {allow: [FOLDER/data]}
stall_after: 1s
cloud: {rate_limits: {launch: {rate: 0.0001, burst: 1}}}
retention: 1s`)

	// One container is purged, which fills the table of rolled-up costs.
	s.mustSubmit(container.Request{
		Command: []string{"sleep", "0.2"},
		Owner:   "ann",
		Labels:  map[string]string{"run": "purged"},
	})
	realpart.Eventually(t, func() error {
		if _, err := s.Container(t.Context(), 1); err == nil {
			return errors.New("c-1 is not purged")
		}
		return nil
	})
	must(t, s.stop(syscall.SIGTERM))
	s.editSettings("retention: 1s", "")
	s.start()

	s.recordFinishedWork()
	s.recordUnfinishedWork()
	s.mustRun("backup -c berth.yaml backup")
	s.anonymiseBackup("backup")
	writeNewFixture(t, *newDatabaseFixture, []byte(readFile(s.path("backup"))))
}

// recordFinishedWork leaves a token, and containers that are complete, failed and cancelled.
func (s *server) recordFinishedWork() {
	ctx := s.t.Context()
	_, err := s.CreateToken(ctx, api.Grant{Owner: "vic", Role: api.Viewer})
	must(s.t, err)

	first := container.Request{
		Name:    "first",
		Owner:   "ann",
		Count:   2,
		Command: []string{"printf", `a\tb\\\0\377\n`},
		Labels:  map[string]string{"run": "é\t1"},
	}
	second := container.Request{
		Name:      "second",
		Owner:     "ann",
		Count:     2,
		Command:   []string{"sh", "-c", "exit $CODE"},
		Env:       map[string]string{"CODE": "3"},
		AfterEach: "first",
	}
	_, err = s.SubmitOnce(ctx, "once", first, second)
	must(s.t, err)

	writeFiles(s.t, s.path("data"), map[string]string{"input": "staged\n"})
	s.runTask(s.t, `{
		"name": "task",
		"tags": {"run": "tes"},
		"inputs": [{"url": "DATA/input", "path": "/in"}],
		"outputs": [{"path": "/out", "url": "DATA/output"}],
		"executors": [{"image": "busybox", "command": ["cat"], "stdin": "/in", "stdout": "/out"}]}`,
		"COMPLETE")
	s.await(2, container.Failed)

	held := s.mustSubmit(container.Request{Command: trueCommand, Hold: true})
	_, err = s.Cancel(ctx, api.Change{Group: held.Groups[0]})
	must(s.t, err)
}

// recordUnfinishedWork leaves containers that are running, stalled, dependent and held.
func (s *server) recordUnfinishedWork() {
	fillsANode := container.Request{
		Owner:     "bob",
		Command:   []string{"sleep", "300"},
		Resources: container.Resources{CPUs: 2 * container.CPU},
	}
	// The launch for the second of these takes the rate limiter's last token.
	for running := 1; running <= 2; running++ {
		s.mustSubmit(fillsANode)
		s.await(running, container.Running)
	}

	stalled := fillsANode
	stalled.Name = "stalled"
	stalled.Priority = 5
	stalled.Timeout = container.Duration(time.Hour)
	dependent := container.Request{
		Owner:   "bob",
		Command: trueCommand,
		After:   []string{"stalled"},
		WaitFor: []string{s.path("data/later")},
	}
	held := container.Request{Command: trueCommand, Hold: true, EventLog: s.path("data/unmounted/log")}
	s.mustSubmit(stalled, dependent, held)
	s.awaitStatus(func(status api.Status) bool {
		return len(status.Stalls) > 0 && status.Stalls[0].Code == container.RateLimited
	})
}

// anonymiseBackup removes the test's directory and the launches' secrets from a backup.
func (s *server) anonymiseBackup(file string) {
	db, err := sql.Open("sqlite", s.path(file))
	must(s.t, err)
	defer db.Close()

	// This query builds one UPDATE for each text column of each table.
	var replaceDirectory string
	row := db.QueryRowContext(s.t.Context(), `
		SELECT group_concat(
			format('UPDATE %s SET %s = replace(%s, %Q, %Q);', t.name, c.name, c.name, ?, '/srv/berth'), '')
		FROM sqlite_schema t, pragma_table_info(t.name) c
		WHERE t.type = 'table' AND c.type = 'TEXT'`, s.dir)
	must(s.t, row.Scan(&replaceDirectory))

	_, err = db.ExecContext(s.t.Context(), replaceDirectory+`
		UPDATE launches SET secret = 'spent', request = json_set(request, '$.join', 'spent');
		PRAGMA page_size = 1024; VACUUM`)
	must(s.t, err)
	if strings.Contains(readFile(s.path(file)), filepath.Dir(s.dir)) {
		s.t.Fatal("the backup still names the test's directory")
	}
}
