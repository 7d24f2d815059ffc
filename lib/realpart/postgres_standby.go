package realpart

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// anyDatabase is for SQL that concerns the whole server.
const anyDatabase = "postgres:///postgres"

// Address returns the server's host and port.
func (p *Postgres) Address() string { return "127.0.0.1:" + p.port }

// Query runs SQL as the superuser in the database of a URL, whatever its host, and returns what psql prints.
func (p *Postgres) Query(t testing.TB, databaseURL, sql string) string {
	t.Helper()
	target := "postgres://berth@" + p.Address() + parseURL(t, databaseURL).Path
	psql := p.command("psql", "--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--command="+sql, target)
	return strings.TrimSpace(run(t, psql))
}

// At returns a database's URL with another host and port.
func At(t testing.TB, databaseURL, address string) string {
	u := parseURL(t, databaseURL)
	u.Host = address
	return u.String()
}

func parseURL(t testing.TB, text string) *url.URL {
	u, err := url.Parse(text)
	must(t, err)
	return u
}

// StartStandby starts a read-only copy of the server, which follows it by asynchronous streaming replication.
func (p *Postgres) StartStandby(t testing.TB) *Postgres {
	t.Helper()
	standby := &Postgres{binDir: p.binDir, dir: shortTempDir(t), port: FreePort(t)}
	if os.Geteuid() == 0 {
		standby.usePostgresAccount(t)
	}
	run(t, standby.command("pg_basebackup", "--pgdata=data", "--host=127.0.0.1", "--port="+p.port,
		"--username=berth", "--write-recovery-conf", "--checkpoint=fast", "--no-sync"))
	t.Cleanup(func() {
		// This fails if the test has already stopped the server, which does not matter.
		_ = standby.command("pg_ctl", "stop", "--pgdata=data", "--mode=immediate").Run()
	})
	standby.Start(t)
	return standby
}

// CatchUp waits until a standby has everything that its primary has committed so far.
func (p *Postgres) CatchUp(t testing.TB, primary *Postgres) {
	t.Helper()
	written := primary.Query(t, anyDatabase, `SELECT pg_current_wal_flush_lsn()`)
	Eventually(t, func() error {
		if p.Query(t, anyDatabase, `SELECT pg_last_wal_replay_lsn() >= '`+written+`'`) != "t" {
			return fmt.Errorf("the standby has not reached %s", written)
		}
		return nil
	})
}

// Promote makes a standby a primary. It gets nothing more from its old one.
func (p *Postgres) Promote(t testing.TB) {
	t.Helper()
	run(t, p.command("pg_ctl", "promote", "--wait", "--pgdata=data"))
}

// MakeTablespace creates a tablespace in a folder that the server can reach, such as that of a small disk.
func (p *Postgres) MakeTablespace(t testing.TB, name, parent string) {
	t.Helper()
	dir := filepath.Join(parent, name)
	must(t, os.Mkdir(dir, 0o700))
	if p.credential != nil {
		must(t, os.Chown(dir, int(p.credential.Uid), int(p.credential.Gid)))
	}
	p.Query(t, anyDatabase, "CREATE TABLESPACE "+name+" LOCATION '"+dir+"'")
}

// StartPgBouncer starts a pooler in front of the server, with more lines of its settings
// such as "pool_mode = transaction". It returns the pooler's address.
func (p *Postgres) StartPgBouncer(t testing.TB, settings ...string) string {
	t.Helper()
	program, err := exec.LookPath("/usr/sbin/pgbouncer") // Debian's place for it is not in every PATH.
	if err != nil {
		program = Need(t, "pgbouncer")
	}
	port := FreePort(t)
	users := filepath.Join(p.dir, "users-"+port)
	must(t, os.WriteFile(users, []byte(`"berth" ""`+"\n"), 0o644))
	file := filepath.Join(p.dir, "pgbouncer-"+port+".ini")
	lines := append([]string{
		"[databases]", "* = host=127.0.0.1 port=" + p.port,
		"[pgbouncer]", "listen_addr = 127.0.0.1", "listen_port = " + port, "unix_socket_dir =",
		"auth_type = trust", "auth_file = " + users,
	}, settings...)
	must(t, os.WriteFile(file, []byte(strings.Join(lines, "\n")+"\n"), 0o644))

	pooler := command(program, "--quiet", file)
	pooler.SysProcAttr = &syscall.SysProcAttr{Credential: p.credential}
	must(t, pooler.Start())
	t.Cleanup(func() {
		_ = pooler.Process.Kill() // If it has already exited, the test has failed.
		_ = pooler.Wait()
	})
	Eventually(t, func() error {
		return p.command("pg_isready", "--host=127.0.0.1", "--port="+port, "--username=berth", "--dbname=postgres").Run()
	})
	return "127.0.0.1:" + port
}
