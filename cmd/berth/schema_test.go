package main

import (
	"database/sql"
	"errors"
	"flag"

	"os"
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

func TestADatabaseFromANewerBerthIsRefusedUntouched(t *testing.T) {
	for schema, file := range map[string]string{"state": "berth.db", "output": "output.db"} {
		t.Run(schema, func(t *testing.T) {
			s := startServer(t, noNodes+"database: ''")
			s.shell(3, "true")
			must(t, s.stop(syscall.SIGTERM))
			db, err := sql.Open("sqlite", s.path("state/"+file))
			must(t, err)
			_, err = db.ExecContext(t.Context(), `INSERT INTO `+schema+`_version (version_id, is_applied) VALUES (999, TRUE)`)
			must(t, err)
			must(t, db.Close())
			before := filesIn(s.path("state"))
			s.run("serve --config berth.yaml", "written by a newer berth ("+schema+" schema 999")
			after := filesIn(s.path("state"))
			for _, name := range []string{"berth.db", "berth.db-wal", "output.db", "output.db-wal"} {
				if before[name] != after[name] || before[file] == "" {
					t.Errorf("%s has changed, from %d bytes to %d", name, len(before[name]), len(after[name]))
				}
			}
		})
	}
}

// TestRecordADatabase makes a fixture for package queue, whose test requires rows in every table.
// It is made on PostgreSQL, since only there are dispatchers enrolled.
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
	s.submitAll(container.Request{Command: []string{"sleep", "0.2"}, Owner: "ann", Labels: map[string]string{"run": "purged"}})
	realpart.Eventually(t, func() error { // its cost is rolled up by then
		if _, err := s.Container(t.Context(), 1); err == nil {
			return errors.New("c-1 is not purged")
		}
		return nil
	})
	must(t, s.stop(syscall.SIGTERM))
	must(t, os.WriteFile(s.path("berth.yaml"), []byte(strings.Replace(read(s.path("berth.yaml")), "retention: 1s", "", 1)), 0o600))
	s.start()
	s.runOneOfEverything()
	s.run("backup -c berth.yaml backup", "")
	s.anonymise("backup")
	writeNew(t, *newDatabaseFixture, []byte(read(s.path("backup"))))
}

// runOneOfEverything leaves containers in every state, and the pool stalled.
func (s *server) runOneOfEverything() {
	ctx := s.t.Context()
	_, err := s.CreateToken(ctx, api.Grant{Owner: "vic", Role: api.Viewer})
	must(s.t, err)
	_, err = s.SubmitOnce(ctx, "once",
		container.Request{Name: "first", Owner: "ann", Count: 2, Command: []string{"printf", `a\tb\\\0\377\n`}, Labels: map[string]string{"run": "é\t1"}},
		container.Request{Name: "second", Owner: "ann", Count: 2, Command: []string{"sh", "-c", "exit $CODE"}, Env: map[string]string{"CODE": "3"}, AfterEach: "first"})
	must(s.t, err)
	putFiles(s.t, s.path("data"), map[string]string{"input": "staged\n"})
	s.awaitTask(s.t, s.createTask(s.t, `{"name": "task", "tags": {"run": "tes"}, "inputs": [{"url": "DATA/input", "path": "/in"}],
		"outputs": [{"path": "/out", "url": "DATA/output"}], "executors": [{"image": "busybox", "command": ["cat"], "stdin": "/in", "stdout": "/out"}]}`), "COMPLETE")
	s.await(2, container.Failed)

	_, err = s.Cancel(ctx, api.Change{Group: s.submitAll(container.Request{Command: trivial, Hold: true}).Groups[0]})
	must(s.t, err)
	whole := container.Request{Owner: "bob", Command: []string{"sleep", "300"}, Resources: container.Resources{CPUs: 2 * container.CPU}}
	for running := 1; running <= 2; running++ { // the second uses up the bucket
		s.submitAll(whole)
		s.await(running, container.Running)
	}
	whole.Name, whole.Priority, whole.Timeout = "stalled", 5, container.Duration(time.Hour)
	s.submitAll(whole,
		container.Request{Owner: "bob", Command: trivial, After: []string{"stalled"}, WaitFor: []string{s.path("data/later")}},
		container.Request{Command: trivial, Hold: true, EventLog: s.path("data/unmounted/log")})
	s.awaitStatus(func(status api.Status) bool {
		return len(status.Stalls) > 0 && status.Stalls[0].Code == container.RateLimited
	})
}

// anonymise takes this machine's folder, and the secrets of launches, out of a backup.
func (s *server) anonymise(file string) {
	db, err := sql.Open("sqlite", s.path(file))
	must(s.t, err)
	defer db.Close()
	var statements string
	must(s.t, db.QueryRowContext(s.t.Context(), `SELECT group_concat(format('UPDATE %s SET %s = replace(%s, %Q, %Q);', t.name, c.name, c.name, ?, '/srv/berth'), '')
		FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.type = 'TEXT'`, s.dir).Scan(&statements))
	_, err = db.ExecContext(s.t.Context(), statements+`UPDATE launches SET secret = 'spent', request = json_set(request, '$.join', 'spent');
		PRAGMA page_size = 1024; VACUUM`)
	if must(s.t, err); strings.Contains(read(s.path(file)), filepath.Dir(s.dir)) {
		s.t.Fatal("the backup still names this machine's folder")
	}
}
