package main

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

const (
	testToken = "the-admin-token"
	twoSlots  = "instance_types: [{name: small, cpus: 2, memory: 4GiB, price: 0.1}]\n"
)

// TestMain puts this test program on PATH as berth, so that the race detector
// also watches the dispatchers and agents that the tests start.
func TestMain(m *testing.M) {
	_ = os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0")
	testscript.Main(suite{m}, map[string]func(){"berth": main})
}

// A suite is the tests, with the database that BERTH_TEST_DATABASE asks for.
type suite struct{ *testing.M }

func (s suite) Run() int { return realpart.WithSharedPostgres(s.M.Run) }

// A server is a real "berth serve" process.
type server struct {
	*client.Client
	t                 testing.TB
	program, dir, url string
	database          string // the one that it was given, if its settings name none; empty for SQLite
	env               []string
	process           *exec.Cmd
}

func startServer(t testing.TB, settings string, env ...string) *server {
	return startProgram(t, "berth", settings, env...)
}

func startProgram(t testing.TB, program, settings string, env ...string) *server {
	t.Helper()
	address := "127.0.0.1:" + realpart.FreePort(t)
	s := &server{t: t, program: program, dir: t.TempDir(), url: "http://" + address}
	s.Client = client.New(s.url, testToken)
	s.env = append([]string{"BERTH_URL=" + s.url, "BERTH_TOKEN=" + testToken, "BERTH_ADMIN_TOKEN=" + testToken,
		"DOCKER_HOST=unix://" + s.path("no-engine")}, env...)
	if !strings.Contains("\n"+settings, "\ndatabase:") {
		s.database = realpart.DefaultDatabase(t)
		settings = "database: '" + s.database + "'\n" + settings
	}
	must(t, os.WriteFile(s.path("berth.yaml"), fmt.Appendf(nil, "listen: %s\nstate_dir: ./state\n%s", address, strings.NewReplacer("ADDRESS", address, "FOLDER", s.dir).Replace(settings)), 0o600))
	t.Cleanup(s.cleanUp)
	s.start()
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *server) path(name string) string { return filepath.Join(s.dir, name) }

// openDatabase connects to the database of a server whose settings name none.
func (s *server) openDatabase() *sql.DB {
	driver, source := "postgres", s.database
	if source == "" {
		driver, source = "sqlite", "file:"+s.path("state/berth.db")+"?_pragma=busy_timeout(5000)&_pragma=synchronous(FULL)"
	}
	db, err := sql.Open(driver, source)
	must(s.t, err)
	s.t.Cleanup(func() { must(s.t, db.Close()) })
	return db
}

func (s *server) command(args ...string) *exec.Cmd {
	command := exec.CommandContext(context.Background(), s.program, args...)
	command.Dir, command.Env = s.dir, append(os.Environ(), s.env...)
	return command
}

func (s *server) start() {
	s.t.Helper()
	log, err := os.OpenFile(s.path("log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	must(s.t, err)
	defer log.Close()
	s.process = s.command("serve", "--config", "berth.yaml")
	s.process.Stderr = log
	must(s.t, s.process.Start())
	realpart.Eventually(s.t, func() error {
		_, err := s.Status(s.t.Context())
		if lines := strings.Split(strings.TrimSpace(read(s.path("log"))), "\n"); err != nil && strings.HasPrefix(lines[len(lines)-1], "berth: ") {
			s.t.Fatal(lines[len(lines)-1])
		}
		return err
	})
}

func (s *server) stop(signal syscall.Signal) error {
	_ = s.process.Process.Signal(signal) // Wait tells how it went
	return s.process.Wait()
}

func (s *server) cleanUp() {
	if s.process.ProcessState == nil {
		if err := s.stop(syscall.SIGTERM); err != nil {
			s.t.Errorf("the dispatcher stopped with %v", err)
		}
	}
	nodes, _ := filepath.Glob(s.path("state/nodes/*/agent"))
	for _, dir := range nodes {
		if output, err := s.command("agent", "--state-dir", dir, "--shut-down").CombinedOutput(); err != nil {
			s.t.Errorf("shutting down a node: %v: %s", err, output)
		}
	}
	logs, _ := filepath.Glob(s.path("state/nodes/*/agent.log"))
	for _, path := range append(logs, s.path("log")) {
		if text := read(path); s.t.Failed() || strings.Contains(text, "DATA RACE") || strings.Contains(text, testToken) {
			s.t.Errorf("%s:\n%s", path, text[max(0, len(text)-8000):])
		}
	}
}

func read(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

// shell submits a script that runs in the server's folder.
func (s *server) shell(count int, script string) []container.ID {
	s.t.Helper()
	submitted, err := s.Submit(s.t.Context(), container.Request{Command: []string{"sh", "-c", script}, Count: count, Workdir: s.dir})
	must(s.t, err)
	return submitted.IDs
}

func (s *server) awaitStatus(ok func(api.Status) bool) {
	s.t.Helper()
	realpart.Eventually(s.t, func() error {
		if status, err := s.Status(s.t.Context()); err != nil || !ok(status) {
			return fmt.Errorf("the status is %+v (%w)", status, err)
		}
		return nil
	})
}

func (s *server) await(n int, state container.State) {
	s.t.Helper()
	s.awaitStatus(func(status api.Status) bool { return status.Containers[state] == n })
}

func (s *server) awaitFile(name string, lines int) []string {
	s.t.Helper()
	realpart.Eventually(s.t, func() error {
		if text := read(s.path(name)); strings.Count(text, "\n") < lines {
			return fmt.Errorf("%s holds %q, want %d lines", name, text, lines)
		}
		return nil
	})
	return strings.Fields(read(s.path(name)))
}

func (s *server) touch(name string) { must(s.t, os.WriteFile(s.path(name), nil, 0o600)) }

func (s *server) output(id container.ID) string {
	s.t.Helper()
	var text strings.Builder
	must(s.t, s.Logs(s.t.Context(), id, &api.OutputWriter{Text: &text, Notes: &text}))
	return text.String()
}

// scripts runs test scripts as a user's shell would, each against a server of its own.
func scripts(t *testing.T, pattern, settings string, env ...string) {
	files, err := filepath.Glob(pattern)
	if err != nil || len(files) == 0 {
		t.Fatalf("no scripts match %s (%v)", pattern, err)
	}
	for _, file := range files {
		s := startServer(t, settings, env...)
		testscript.Run(t, testscript.Params{Files: []string{file}, RequireExplicitExec: true,
			Setup: func(e *testscript.Env) error {
				e.Vars = append(append(e.Vars, s.env...), "SERVER="+s.dir, "IMAGE="+realpart.Image)
				return nil
			},
			Cmds: map[string]func(*testscript.TestScript, bool, []string){"status": statusIs, "until": until}})
	}
}

// statusIs is "status N COMMAND...", which requires that exit status.
func statusIs(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if got := strings.TrimPrefix(fmt.Sprint(err), "exit status "); got != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// until is "until WORDS COMMAND...", which repeats the command until it prints them.
func until(ts *testscript.TestScript, _ bool, args []string) {
	realpart.Eventually(scriptT{ts: ts}, func() error {
		if err := ts.Exec(args[1], args[2:]...); err != nil || !strings.Contains(ts.ReadFile("stdout"), args[0]) {
			return fmt.Errorf("it does not print %q (%w)", args[0], err)
		}
		return nil
	})
}

type scriptT struct {
	testing.TB
	ts *testscript.TestScript
}

func (scriptT) Helper() {}

func (t scriptT) Fatalf(format string, args ...any) { t.ts.Fatalf(format, args...) }

func TestCommands(t *testing.T) {
	scripts(t, "testdata/*.txtar", twoSlots+`pool: {max_nodes: 1}
containers: {max_output: 64KiB, stop_grace: 1s}
storage: {allow: [FOLDER/work]}
dependencies: {check_interval: 50ms, gates: {listed: [cat, work/open]}}`)
}

func TestInARealEngine(t *testing.T) {
	engine := realpart.StartEngine(t)
	t.Run("scripts", func(t *testing.T) {
		scripts(t, "testdata/engine/*.txtar", "containers: {network: none, stop_grace: 1s}", "DOCKER_HOST="+engine.Host)
	})
	t.Run("a dead agent's container ends before its next attempt", func(t *testing.T) {
		s := startServer(t, twoSlots+"containers: {network: none, stop_grace: 1s}", "DOCKER_HOST="+engine.Host)
		_, err := s.Submit(t.Context(), container.Request{Image: realpart.Image, Command: []string{"sleep", "300"}, Resources: container.Resources{Memory: 32 * container.MiB}})
		must(t, err)
		s.await(1, container.Running)
		must(t, syscall.Kill(s.agentPID(), syscall.SIGKILL))
		s.awaitAttempt(1, 2)
		if names := engine.Containers(t); len(names) != 1 || !strings.HasSuffix(names[0], "c-1.2") {
			t.Errorf("the engine has %v, want the second attempt alone", names)
		}
	})
	if left := engine.Containers(t); len(left) > 0 {
		t.Errorf("the engine still has %v", left)
	}
}
