package realpart

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// A Postgres is a PostgreSQL server that belongs to one test. It listens on loopback, and lets the
// user berth in with no password.
type Postgres struct {
	binDir string // The folder that has initdb and the other programs.
	dir    string
	port   string

	// credential is the account to run the programs as, or nil for the test's own. It is set when the
	// test runs as root, because PostgreSQL refuses to.
	credential *syscall.Credential
}

// StartPostgres starts a new server, which is stopped and deleted when the test ends. It calls
// [Missing] if PostgreSQL is not installed.
func StartPostgres(t testing.TB) *Postgres {
	t.Helper()
	p := &Postgres{binDir: postgresBinDir(t), dir: shortTempDir(t), port: FreePort(t)}
	if os.Geteuid() == 0 {
		p.usePostgresAccount(t)
	}

	run(t, p.command("initdb",
		"--pgdata=data", "--username=berth", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"))
	t.Cleanup(func() {
		// This fails if the test has already stopped the server, which does not matter.
		_ = p.command("pg_ctl", "stop", "--pgdata=data", "--mode=immediate").Run()
	})
	p.Start(t)
	return p
}

// postgresBinDir returns the folder of PostgreSQL's programs. It prefers the initdb in PATH, and also
// looks where Debian installs it, which is not in PATH.
func postgresBinDir(t testing.TB) string {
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
	return filepath.Dir(initdb)
}

// usePostgresAccount makes the server run as the user postgres, and gives that user the server's folder.
func (p *Postgres) usePostgresAccount(t testing.TB) {
	t.Helper()
	account, err := user.Lookup("postgres")
	if err != nil {
		Missing(t, "a postgres user, to run PostgreSQL as")
	}
	uid, err := strconv.Atoi(account.Uid)
	must(t, err)
	gid, err := strconv.Atoi(account.Gid)
	must(t, err)

	p.credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	must(t, os.Chown(p.dir, uid, gid))
}

// command returns a command that runs one of PostgreSQL's programs in the server's folder.
func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	cmd := command(filepath.Join(p.binDir, program), args...)
	cmd.Dir = p.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.credential}
	return cmd
}

// Start starts the server again after [Postgres.Crash], on the same port, and waits until it is ready.
func (p *Postgres) Start(t testing.TB) {
	t.Helper()
	// These are: only loopback, no Unix socket, up to 300 connections, and the port.
	options := "-h 127.0.0.1 -k '' -N 300 -p " + p.port
	run(t, p.command("pg_ctl", "start", "--wait", "--pgdata=data", "--log=log", "--options="+options))
}

// Crash stops the server with no orderly shutdown. Its data stays, for [Postgres.Start] to recover.
func (p *Postgres) Crash(t testing.TB) {
	t.Helper()
	run(t, p.command("pg_ctl", "stop", "--wait", "--pgdata=data", "--mode=immediate"))
}

// NewDatabase creates an empty database on the server, and returns its URL.
func (p *Postgres) NewDatabase(t testing.TB) string {
	t.Helper()
	name := "test_" + strings.ToLower(rand.Text())
	run(t, p.command("createdb", "--host=127.0.0.1", "--port="+p.port, "--username=berth", name))
	return fmt.Sprintf("postgres://berth@127.0.0.1:%s/%s?sslmode=disable", p.port, name)
}
