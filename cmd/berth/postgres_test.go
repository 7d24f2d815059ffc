package main

// These tests do to a real PostgreSQL what a managed one does to its clients.

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// shortTimeouts are shorter than the outages in these tests.
const shortTimeouts = plainProcesses + "pool: {lost_timeout: 3s, max_nodes: 1}\n"

// A managed is a primary and a standby that several tests share, each with its own database and proxy.
type managed struct {
	primary, standby *realpart.Postgres
}

func TestManagedPostgres(t *testing.T) {
	m := &managed{primary: realpart.StartPostgres(t)}
	m.standby = m.primary.StartStandby(t)
	tests := map[string]func(*testing.T){
		"the name points at the standby for a while": m.testPointedAtStandby,
		"a commit meets silence":                     m.testSilentCommit,
		"two dispatchers meet silence":               m.testSilentPair,
		"a stop needs no database":                   m.testStopInSilence,
		"a dead node is found between outages":       m.testFlapping,
		"the disk is full, or commits are refused":   testFollowerReadiness,
		"PgBouncer in transaction mode":              func(t *testing.T) { m.testPgBouncer(t, "transaction", 3) },
		"PgBouncer in session mode":                  func(t *testing.T) { m.testPgBouncer(t, "session", 20) },
		"a slow stop is not the nodes' fault":        m.testSlowStop,
		"SQLite's commits fail for a while":          testFailingSQLite,
		"a lagging standby is promoted":              testLaggingStandbyPromoted,
		"the primary is away, and then read-only":    testReadOnlyPrimary,
	}
	// The tests mostly wait, so they all run at once. t.Parallel would run one for each CPU.
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}

// newDatabase returns a proxy to the primary, and the setting for a new database behind it.
func (m *managed) newDatabase(t *testing.T) (proxy *realpart.Proxy, setting string) {
	database := m.primary.NewDatabase(t)
	m.standby.CatchUp(t, m.primary)
	proxy = realpart.StartProxy(t, m.primary.Address())
	return proxy, "database: " + realpart.At(t, database, proxy.Address())
}

// startBusy starts a dispatcher whose first container runs until the test calls [server.finishUndisturbed].
func startBusy(t *testing.T, settings string) *server {
	s := startServer(t, settings)
	s.submitShell(1, logAttemptUntilGo)
	s.await(1, container.Running)
	return s
}

// finishUndisturbed checks that the first container has had one attempt, on a node that is still in service.
func (s *server) finishUndisturbed() {
	s.t.Helper()
	s.touch("go")
	realpart.Eventually(s.t, func() error {
		c, err := s.Container(s.t.Context(), 1)
		if err != nil || c.State != container.Complete {
			return fmt.Errorf("the container is %+v (%w)", c, err)
		}
		return nil
	})
	assertEqual(s.t, readFile(s.path("started")), "1\n")
	assertEqual(s.t, s.output(1), "before\nafter\n")
	if log := readFile(s.path("log")); strings.Contains(log, `"action":"terminate"`) {
		s.t.Error("a node was terminated")
	}
}

// readiness returns the status and the body of the answer to /readyz.
func (s *server) readiness() (string, error) {
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.url+"/readyz", nil)
	must(s.t, err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return response.Status + " " + string(body), err
}

// awaitReadiness waits until the answer of each server's /readyz has a phrase, such as its status.
func awaitReadiness(phrase string, servers ...*server) {
	for _, s := range servers {
		s.t.Helper()
		realpart.Eventually(s.t, func() error {
			answer, err := s.readiness()
			if err != nil || !strings.Contains(answer, phrase) {
				return fmt.Errorf("/readyz answers %s (%w), want %s", answer, err, phrase)
			}
			return nil
		})
	}
}

// awaitWarnings waits until each server's status has exactly these warnings' codes, separated by spaces.
func awaitWarnings(want string, servers ...*server) {
	for _, s := range servers {
		s.awaitStatus(func(status api.Status) bool {
			var codes []string
			for _, warning := range status.Warnings {
				codes = append(codes, warning.Code)
			}
			return strings.Join(codes, " ") == want
		})
	}
}

func (s *server) awaitLog(phrase string) {
	s.t.Helper()
	processLog{t: s.t.(*testing.T), path: s.path("log")}.await(phrase)
}

func (s *server) submitHeld(name string) error {
	_, err := s.Submit(s.t.Context(), container.Request{Command: trueCommand, Name: name, Hold: true})
	return err
}

func expectUnavailable(t *testing.T, err error, phrase string) {
	t.Helper()
	problem, ok := errors.AsType[*api.Problem](err)
	if !ok || problem.Status != http.StatusServiceUnavailable || !strings.Contains(problem.Detail, phrase) {
		t.Errorf("got %v, want a 503 that says %q", err, phrase)
	}
}

func (m *managed) testPointedAtStandby(t *testing.T) {
	proxy, database := m.newDatabase(t)
	first := startBusy(t, shortTimeouts+database)
	second := startServer(t, shortTimeouts+database)

	proxy.PointAt(m.standby.Address())
	awaitReadiness("503", first, second)
	first.awaitLog("the server is read-only")
	second.awaitLog("the server is read-only")
	// The outage itself: the lease runs out, and then more than pool.lost_timeout passes, with nothing to commit.
	time.Sleep(7 * time.Second)
	expectUnavailable(t, second.submitHeld("refused"), "database")
	if lines := strings.Count(readFile(second.path("log")), `"level":"ERROR"`); lines > 20 {
		t.Errorf("the follower has logged %d errors", lines)
	}

	proxy.PointAt(m.primary.Address())
	awaitReadiness("200", first, second)
	realpart.Eventually(t, func() error { return second.submitHeld("accepted") })
	first.finishUndisturbed()
}

func (m *managed) testSilentCommit(t *testing.T) {
	proxy, database := m.newDatabase(t)
	s := startBusy(t, shortTimeouts+database)

	// If the server never gets the COMMIT, its session keeps the lock that every commit needs.
	for name, serverGetsCommit := range map[string]bool{"reply-lost": true, "commit-lost": false} {
		silenced := proxy.SilenceAt(serverGetsCommit, name, "COMMIT")
		must(t, s.submitHeld(name))
		<-silenced
	}
	s.await(2, container.Pending)
	s.awaitLog("stopped answering on an open connection")
	s.finishUndisturbed()
}

func (m *managed) testSilentPair(t *testing.T) {
	proxy, database := m.newDatabase(t)
	first := startBusy(t, shortTimeouts+database)
	second := startServer(t, shortTimeouts+database)

	silenced := proxy.SilenceAt(false, "in-flight", "COMMIT")
	inFlight := make(chan error, 1)
	go func() { inFlight <- first.submitHeld("in-flight") }()
	<-silenced
	proxy.Silence(m.primary.Address())

	// It succeeds unless the other dispatcher takes over first.
	accepted := 2
	if err := <-inFlight; err == nil {
		accepted++
	} else {
		expectUnavailable(t, err, "try again")
	}
	for _, s := range []*server{first, second} {
		realpart.Eventually(t, func() error { return s.submitHeld("later") })
	}
	second.await(accepted, container.Pending)
	first.finishUndisturbed()
}

func (m *managed) testStopInSilence(t *testing.T) {
	proxy, database := m.newDatabase(t)
	s := startServer(t, noNodes+database)
	silenced := proxy.SilenceAt(false, "in-flight")
	inFlight := make(chan error, 1)
	go func() { inFlight <- s.submitHeld("in-flight") }()
	<-silenced
	proxy.Silence("")

	must(t, s.stop(syscall.SIGTERM))
	expectUnavailable(t, <-inFlight, "database")

	// The next one does not get past its login.
	s.launch()
	awaitReadiness("503", s)
	must(t, s.stop(syscall.SIGTERM))
}

// A connection that sends half a request keeps a stopping dispatcher waiting, and no agent can connect meanwhile.
func (m *managed) testSlowStop(t *testing.T) {
	_, database := m.newDatabase(t)
	s := startBusy(t, shortTimeouts+database)
	idle, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(s.url, "http://"))
	must(t, err)
	fmt.Fprintf(idle, "GET /healthz HTTP/1.1\r\n")
	awaitReadiness("200", s)

	time.AfterFunc(6*time.Second, func() { _ = idle.Close() }) // That is longer than pool.lost_timeout.
	must(t, s.stop(syscall.SIGTERM))
	s.start()
	s.finishUndisturbed()
}

func (m *managed) testFlapping(t *testing.T) {
	proxy, database := m.newDatabase(t)
	s := startServer(t, plainProcesses+"pool: {lost_timeout: 6s}\n"+database)
	s.submitShell(1, "sleep 300")
	s.await(1, container.Running)
	agent := s.agentPID()
	must(t, syscall.Kill(agent, syscall.SIGSTOP))
	defer func() { _ = syscall.Kill(agent, syscall.SIGCONT) }()

	// Each failed submission makes the loop load its state again.
	realpart.Eventually(t, func() error {
		proxy.PointAt(m.standby.Address())
		expectUnavailable(t, s.submitHeld("refused"), "database")
		proxy.PointAt(m.primary.Address())
		time.Sleep(5 * time.Second) // The time between two outages is less than pool.lost_timeout.
		if !strings.Contains(readFile(s.path("log")), `"action":"terminate","reason":"lost"`) {
			return errors.New("the frozen node has not been given up")
		}
		return nil
	})
}

func testFollowerReadiness(t *testing.T) {
	disk, err := os.MkdirTemp("", "berth") // The user postgres could not enter the test's own folder.
	must(t, err)
	t.Cleanup(func() { must(t, os.Remove(disk)) })
	mountSmallDisk(t, disk, "32m")
	// A standby would put its copy of a tablespace in the same folder, so this needs a server that has none.
	postgres := realpart.StartPostgres(t)
	postgres.MakeTablespace(t, "small", disk)
	postgres.Query(t, "postgres:///postgres", `CREATE DATABASE small TABLESPACE small`)
	database := "postgres://berth@" + postgres.Address() + "/small?sslmode=disable"
	leader := startServer(t, noNodes+"database: "+database)
	follower := startServer(t, noNodes+"database: "+database)
	awaitReadiness("200", leader, follower)

	if err := os.WriteFile(disk+"/filler", make([]byte, 32<<20), 0o600); err == nil {
		t.Fatal("the disk did not fill")
	}
	_, err = follower.Submit(t.Context(), container.Request{Command: trueCommand, Count: 1000})
	expectUnavailable(t, err, "is full")
	awaitReadiness("is full", leader, follower)
	awaitWarnings(api.WarningDatabaseFull, leader, follower)
	must(t, os.Remove(disk+"/filler"))
	awaitReadiness("200", leader, follower)

	postgres.Query(t, database, `ALTER TABLE cluster ADD CONSTRAINT refuse CHECK (commits < 0) NOT VALID`)
	expectUnavailable(t, follower.submitHeld("refused"), "database")
	awaitReadiness("the leading dispatcher is not ready", follower)
	awaitWarnings(api.WarningDatabaseFailing, leader, follower)
	postgres.Query(t, database, `ALTER TABLE cluster DROP CONSTRAINT refuse`)
	awaitReadiness("200", leader, follower)
	awaitWarnings("", leader, follower)
}

func (m *managed) testPgBouncer(t *testing.T, mode string, poolSize int) {
	// Round robin gives each transaction another session, as a busy pooler would.
	pooler := m.primary.StartPgBouncer(t,
		"pool_mode = "+mode, fmt.Sprint("default_pool_size = ", poolSize), "server_round_robin = 1")
	database := "database: " + realpart.At(t, m.primary.NewDatabase(t), pooler)
	first := startBusy(t, plainProcesses+database)
	second := startServer(t, plainProcesses+database)

	var submitting sync.WaitGroup
	for i := range 40 {
		s := []*server{first, second}[i%2]
		submitting.Go(func() {
			// The larger ones are stored by COPY.
			if _, err := s.Submit(t.Context(), container.Request{Command: trueCommand, Hold: true, Count: 1 + i%2*199}); err != nil {
				t.Error(err)
			}
		})
	}
	submitting.Wait()
	second.await(20+20*200, container.Pending)
	second.mustRun("backup --config berth.yaml pooled.backup")

	must(t, first.stop(syscall.SIGTERM))
	second.awaitStatus(isLeader)
	first.start()
	first.finishUndisturbed()
}

func testLaggingStandbyPromoted(t *testing.T) {
	primary := realpart.StartPostgres(t)
	database := primary.NewDatabase(t)
	standby := primary.StartStandby(t)
	s := startBusy(t, plainProcesses+"database: "+realpart.At(t, database, primary.Address()+","+standby.Address()))
	s.awaitOutput(1, "before\n")

	standby.CatchUp(t, primary)
	standby.Promote(t)
	lost := s.submitShell(1, "trap 'echo > stopped; exit' TERM; echo > lost; while :; do sleep 0.05; done")[0]
	s.await(2, container.Running)
	s.awaitFile("lost", 1)
	primary.Crash(t)

	// Nothing makes berth commit, so it has to notice by itself.
	s.awaitLog("the database has lost its latest commits")
	s.await(1, container.Running)
	s.awaitFile("stopped", 1)
	if next := s.submitShell(1, "true")[0]; next <= lost {
		t.Errorf("the next container is %s, and %s was given out before the failover", next, lost)
	}
	s.await(1, container.Complete)
	s.finishUndisturbed()
}

func testReadOnlyPrimary(t *testing.T) {
	postgres := realpart.StartPostgres(t)
	database := postgres.NewDatabase(t)
	setReadOnly := func(value string) {
		postgres.Query(t, database, `ALTER SYSTEM SET default_transaction_read_only = `+value)
		postgres.Query(t, database, `SELECT pg_reload_conf()`)
	}
	first := startBusy(t, shortTimeouts+"database: "+database)
	second := startServer(t, shortTimeouts+"database: "+database)

	setReadOnly("on")
	awaitReadiness("503", first, second)
	expectUnavailable(t, first.submitHeld("refused"), "database")

	must(t, second.stop(syscall.SIGTERM))
	postgres.Crash(t)
	second.launch()
	awaitReadiness("the dispatcher is starting", second)
	postgres.Start(t)
	setReadOnly("off")

	awaitReadiness("200", first, second)
	realpart.Eventually(t, func() error { return second.submitHeld("accepted") })
	first.finishUndisturbed()
}

// The same promise holds without PostgreSQL.
func testFailingSQLite(t *testing.T) {
	s := startBusy(t, shortTimeouts+"database: ''")
	db := s.openDatabase()
	_, err := db.ExecContext(t.Context(),
		`CREATE TRIGGER refuse BEFORE UPDATE OF commits ON cluster BEGIN SELECT RAISE(ABORT, 'refused'); END`)
	must(t, err)
	expectUnavailable(t, s.submitHeld("refused"), "database")
	awaitReadiness("503", s)
	time.Sleep(5 * time.Second) // The outage itself, which is longer than pool.lost_timeout.

	_, err = db.ExecContext(t.Context(), `DROP TRIGGER refuse`)
	must(t, err)
	awaitReadiness("200", s)
	s.finishUndisturbed()
}
