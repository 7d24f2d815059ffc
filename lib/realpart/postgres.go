package realpart

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
)

// A Postgres is a PostgreSQL server of one test's own.
type Postgres struct {
	bin, dir, port string
	as             *syscall.Credential // nil unless the test runs as root, which PostgreSQL refuses to
	databases      atomic.Int64
}

// StartPostgres starts a server.
func StartPostgres(t testing.TB) *Postgres {
	t.Helper()
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if path, err := exec.LookPath("initdb"); err == nil {
		found = append(found, path)
	}
	if len(found) == 0 {
		Missing(t, "PostgreSQL (initdb)")
	}
	initdb, err := filepath.EvalSymlinks(found[len(found)-1])
	must(t, err)
	p := &Postgres{bin: filepath.Dir(initdb), dir: shortDir(t), port: FreePort(t)}
	if os.Geteuid() == 0 {
		account, err := user.Lookup("postgres")
		if err != nil {
			Missing(t, "a postgres user, to run PostgreSQL as")
		}
		uid, _ := strconv.Atoi(account.Uid)
		gid, _ := strconv.Atoi(account.Gid)
		p.as = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		must(t, os.Chown(p.dir, uid, gid))
	}
	run(t, p.command("initdb", "--pgdata=data", "--username=berth", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"))
	t.Cleanup(func() { _ = p.command("pg_ctl", "stop", "--pgdata=data", "--mode=immediate").Run() }) // the test may have stopped it
	p.Start(t)
	return p
}

func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	cmd := command(filepath.Join(p.bin, program), args...)
	cmd.Dir, cmd.SysProcAttr = p.dir, &syscall.SysProcAttr{Credential: p.as}
	return cmd
}

// Start starts the server again after Crash.
func (p *Postgres) Start(t testing.TB) {
	t.Helper()
	run(t, p.command("pg_ctl", "start", "--wait", "--pgdata=data", "--log=log", "--options=-h 127.0.0.1 -k '' -p "+p.port))
}

// Crash stops the server with no orderly shutdown.
func (p *Postgres) Crash(t testing.TB) {
	t.Helper()
	run(t, p.command("pg_ctl", "stop", "--wait", "--pgdata=data", "--mode=immediate"))
}

// NewDatabase returns the URL of an empty database.
func (p *Postgres) NewDatabase(t testing.TB) string {
	t.Helper()
	name := fmt.Sprint("test", p.databases.Add(1))
	run(t, p.command("createdb", "--host=127.0.0.1", "--port="+p.port, "--username=berth", name))
	return fmt.Sprintf("postgres://berth@127.0.0.1:%s/%s?sslmode=disable", p.port, name)
}

// OnEachDatabase runs a suite on SQLite and on PostgreSQL. The suite calls
// newDatabase for the value of the database setting, once for each database that it wants.
func OnEachDatabase(t *testing.T, suite func(t *testing.T, newDatabase func(testing.TB) string)) {
	t.Run("sqlite", func(t *testing.T) { suite(t, func(testing.TB) string { return "" }) })
	t.Run("postgres", func(t *testing.T) { suite(t, StartPostgres(t).NewDatabase) })
}
