package main

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// run runs a command, which succeeds unless it is given words to fail with.
func (s *server) run(args string, failure string) {
	s.t.Helper()
	output, err := s.command(strings.Fields(args)...).CombinedOutput()
	if (err == nil) != (failure == "") || !strings.Contains(string(output), failure) {
		s.t.Fatalf("berth %s: %v: %s", args, err, output)
	}
}

func TestABackupRestoresOnEitherDatabase(t *testing.T) {
	postgres := realpart.StartPostgres(t)
	for name, databases := range map[string][2]string{"SQLite to PostgreSQL": {"", postgres.NewDatabase(t)}, "PostgreSQL to SQLite": {postgres.NewDatabase(t), ""}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			production := startServer(t, inPlainProcesses+"database: '"+databases[0]+"'")
			token, err := production.CreateToken(t.Context(), api.Grant{Owner: "vic", Role: api.Viewer})
			must(t, err)
			production.shell(1, `printf 'a\0\\\tb\377'`)
			production.shell(1, untilGo)
			production.awaitStatus(func(s api.Status) bool {
				return s.Containers[container.Complete] == 1 && s.Containers[container.Running] == 1
			})
			file := production.path("backup")
			production.run("backup -c berth.yaml "+file, "")
			production.run("backup -c berth.yaml "+file, "exists")
			production.run("restore -c berth.yaml "+file, "another dispatcher is running")

			drill := startServer(t, noNodes+"database: ''")
			must(t, drill.stop(syscall.SIGTERM))
			drill.run("restore -c berth.yaml "+file, "is in use, or has been")
			drill.moveTo(databases[1])
			drill.run("restore -c berth.yaml berth.yaml", "is not a backup")
			drill.run("restore -c berth.yaml "+file, "")
			drill.start()
			drill.awaitStatus(func(s api.Status) bool { return poolIsGone(s) && s.Reasons[container.MaxNodes] == 1 })
			why, err := drill.Why(t.Context(), 2, time.Time{})
			must(t, err)
			same(t, why.Reason.Code, container.MaxNodes)
			same(t, drill.output(1), "a\x00\\\tb\xff")
			for _, s := range []*server{drill, production} {
				first, err := client.New(s.url, token.Token).Container(t.Context(), 1)
				must(t, err)
				same(t, first.State, container.Complete)
			}
			drill.cancelAll()
			production.touch("go")
			production.await(2, container.Complete)
			same(t, read(production.path("started")), "1\n")
		})
	}
}

func TestABackupIsRefusedWithoutTheKeyThatNodesTrust(t *testing.T) {
	s := startServer(t, noNodes+"advertise_url: https://127.0.0.1:9")
	s.run("backup -c berth.yaml whole", "")
	must(t, os.Remove(s.path("state/tls.key")))
	s.run("backup -c berth.yaml keyless", "the key that nodes trust cannot be read")
}

// moveTo leaves a stopped server with no database but an empty one.
func (s *server) moveTo(database string) {
	for _, name := range []string{"berth.db", "berth.db-wal", "berth.db-shm", "output.db", "output.db-wal", "output.db-shm"} {
		must(s.t, os.RemoveAll(s.path("state/"+name)))
	}
	must(s.t, os.WriteFile(s.path("berth.yaml"), []byte(strings.Replace(read(s.path("berth.yaml")), "database: ''", "database: '"+database+"'", 1)), 0o600))
}

func TestARestoreThatTakesOverKeepsTheNodesAndRunsNothingTwiceAtOnce(t *testing.T) {
	realpart.Need(t, "flock")
	s := startServer(t, inPlainProcesses+"pool: {idle_timeout: 2s, lost_timeout: 30s}\ncontainers: {stop_grace: 1s}\ndefaults: {max_attempts: 1}")
	s.shell(1, untilGo)
	s.shell(1, "until [ -e early ]; do sleep 0.02; done")
	s.await(2, container.Running)
	// It is slow to stop, and fails if it finds another of its kind.
	s.submitAll(container.Request{Hold: true, Resources: container.Resources{CPUs: 2 * container.CPU}, Workdir: s.dir,
		Command: []string{"flock", "-n", "lock", "sh", "-c", "trap '' TERM; echo >> locked; until [ -e go ]; do sleep 0.02; done"}})
	s.run("backup -c berth.yaml backup", "")
	must(t, s.stop(syscall.SIGTERM))
	s.start() // the nodes serve a later term than the backup knows, and run what it does not
	s.run("release --all", "")
	s.awaitFile("locked", 1)
	s.touch("early")
	s.await(1, container.Complete)
	_ = s.stop(syscall.SIGKILL)

	anew := strings.NewReplacer("./state", "./restored", "database: '"+s.database, "database: '"+realpart.DefaultDatabase(t))
	must(t, os.WriteFile(s.path("berth.yaml"), []byte(anew.Replace(read(s.path("berth.yaml")))), 0o600))
	s.run("restore -c berth.yaml --take-over backup", "")
	s.start()
	s.run("release --all", "")
	s.awaitFile("locked", 2)
	s.touch("go")
	s.await(3, container.Complete)
	same(t, s.output(1)+read(s.path("started")), "before\nafter\n1\n")
	if next := s.shell(1, "true")[0]; next <= 3 {
		t.Errorf("%s is given again", next)
	}
	s.awaitStatus(poolIsGone)
}
