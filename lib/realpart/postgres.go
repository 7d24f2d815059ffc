package realpart

import (
	"context"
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

// A Postgres is a PostgreSQL server of one test's own.
type Postgres struct {
	bin, dir, port string
	as             *syscall.Credential // nil unless the test runs as root, which PostgreSQL refuses to
}

// StartPostgres starts a server.
func StartPostgres(t testing.TB) *Postgres {
	t.Helper()
	p := &Postgres{bin: postgresPrograms(t), dir: shortDir(t), port: FreePort(t)}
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

// postgresPrograms returns the folder that they are in.
func postgresPrograms(t testing.TB) string {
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

func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	cmd := command(filepath.Join(p.bin, program), args...)
	cmd.Dir, cmd.SysProcAttr = p.dir, &syscall.SysProcAttr{Credential: p.as}
	return cmd
}

// Start starts the server again after Crash.
func (p *Postgres) Start(t testing.TB) {
	t.Helper()
	run(t, p.command("pg_ctl", "start", "--wait", "--pgdata=data", "--log=log", "--options=-h 127.0.0.1 -k '' -N 300 -p "+p.port))
}

// Crash stops the server with no orderly shutdown.
func (p *Postgres) Crash(t testing.TB) {
	t.Helper()
	run(t, p.command("pg_ctl", "stop", "--wait", "--pgdata=data", "--mode=immediate"))
}

// NewDatabase returns the URL of an empty database.
func (p *Postgres) NewDatabase(t testing.TB) string {
	t.Helper()
	name := "test_" + strings.ToLower(rand.Text())
	run(t, p.command("createdb", "--host=127.0.0.1", "--port="+p.port, "--username=berth", name))
	return fmt.Sprintf("postgres://berth@127.0.0.1:%s/%s?sslmode=disable", p.port, name)
}

// OnEachDatabase runs a suite on SQLite and on PostgreSQL. The suite calls
// newDatabase for the value of the database setting, once for each database that it wants.
func OnEachDatabase(t *testing.T, suite func(t *testing.T, newDatabase func(testing.TB) string)) {
	t.Run("sqlite", func(t *testing.T) { suite(t, func(testing.TB) string { return "" }) })
	t.Run("postgres", func(t *testing.T) { suite(t, StartPostgres(t).NewDatabase) })
}

// sharedPort names the variable by which tests find the server of [WithSharedPostgres].
const sharedPort = "BERTH_TEST_POSTGRES_PORT"

// WithSharedPostgres runs a package's tests, and returns their exit status. If
// BERTH_TEST_DATABASE is postgres, one server runs meanwhile for [DefaultDatabase].
func WithSharedPostgres(tests func() int) int {
	t := &outsideTests{}
	defer t.cleanUp()
	switch kind := os.Getenv("BERTH_TEST_DATABASE"); kind {
	case "", "sqlite":
	case "postgres":
		must(t, os.Setenv(sharedPort, StartPostgres(t).port))
	default:
		t.Fatalf("BERTH_TEST_DATABASE is %q; write sqlite or postgres", kind)
	}
	return tests()
}

// DefaultDatabase returns the database setting for a test that will take either
// kind: an empty database on the shared server if there is one, and else "".
func DefaultDatabase(t testing.TB) string {
	t.Helper()
	port := os.Getenv(sharedPort)
	if port == "" {
		return ""
	}
	return (&Postgres{bin: postgresPrograms(t), port: port}).NewDatabase(t)
}

// outsideTests is as much of a test as it takes to start a server before any test has begun.
type outsideTests struct {
	testing.TB
	cleanUps []func()
}

func (*outsideTests) Helper()                  {}
func (*outsideTests) Name() string             { return "TestMain" }
func (*outsideTests) Context() context.Context { return context.Background() }

func (t *outsideTests) Cleanup(f func())                 { t.cleanUps = append(t.cleanUps, f) }
func (t *outsideTests) Fatal(args ...any)                { t.Fatalf("%s", fmt.Sprint(args...)) }
func (t *outsideTests) Skipf(format string, args ...any) { t.Fatalf(format, args...) }

func (t *outsideTests) Fatalf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
	t.cleanUp()
	os.Exit(1)
}

func (t *outsideTests) cleanUp() {
	for len(t.cleanUps) > 0 {
		last := t.cleanUps[len(t.cleanUps)-1]
		t.cleanUps = t.cleanUps[:len(t.cleanUps)-1]
		last()
	}
}
