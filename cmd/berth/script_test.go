package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

func TestCommands(t *testing.T) {
	runScripts(t, "testdata/*.txtar", twoSlots+`pool: {max_nodes: 1}
containers: {max_output: 64KiB, stop_grace: 1s}
storage: {allow: [FOLDER/work]}
dependencies: {check_interval: 50ms, gates: {listed: [cat, work/open]}}`)
}

func TestInARealEngine(t *testing.T) {
	const settings = "containers: {network: none, stop_grace: 1s}"
	engine := realpart.StartEngine(t)

	t.Run("scripts", func(t *testing.T) {
		runScripts(t, "testdata/engine/*.txtar", settings, "DOCKER_HOST="+engine.Host)
	})
	t.Run("a secret is written nowhere", func(t *testing.T) { testSecretIsWrittenNowhere(t, engine) })
	t.Run("a dead agent's container ends before its next attempt", func(t *testing.T) {
		s := startServer(t, twoSlots+settings, "DOCKER_HOST="+engine.Host)
		s.mustSubmit(container.Request{
			Image:     realpart.Image,
			Command:   []string{"sleep", "300"},
			Resources: container.Resources{Memory: 32 * container.MiB},
		})
		s.await(1, container.Running)

		must(t, syscall.Kill(s.agentPID(), syscall.SIGKILL))
		s.awaitAttempt(1, 2)
		if names := engine.Containers(t); len(names) != 1 || !strings.HasSuffix(names[0], "c-1.2") {
			t.Errorf("the engine has %v, want only the second attempt", names)
		}
	})

	if left := engine.Containers(t); len(left) > 0 {
		t.Errorf("the engine still has %v", left)
	}
}

// runScripts runs each script that matches the pattern against a server of its
// own. In a script, $SERVER is that server's directory and $IMAGE is the test image.
func runScripts(t *testing.T, pattern, settings string, env ...string) {
	files, err := filepath.Glob(pattern)
	if err != nil || len(files) == 0 {
		t.Fatalf("no scripts match %s (%v)", pattern, err)
	}

	for _, file := range files {
		s := startServer(t, settings, env...)
		testscript.Run(t, testscript.Params{
			Files:               []string{file},
			RequireExplicitExec: true,
			Setup: func(e *testscript.Env) error {
				e.Vars = append(e.Vars, s.env...)
				e.Vars = append(e.Vars, "SERVER="+s.dir, "IMAGE="+realpart.Image)
				return nil
			},
			Cmds: map[string]func(*testscript.TestScript, bool, []string){
				"status": scriptStatus,
				"until":  scriptUntil,
			},
		})
	}
}

// scriptStatus implements "status N COMMAND...", which requires exit status N.
func scriptStatus(ts *testscript.TestScript, _ bool, args []string) {
	want := args[0]
	err := ts.Exec(args[1], args[2:]...)
	if fmt.Sprint(err) != "exit status "+want {
		ts.Fatalf("got %v, want exit status %s", err, want)
	}
}

// scriptUntil implements "until PHRASE COMMAND...", which repeats the command until it prints the phrase.
func scriptUntil(ts *testscript.TestScript, _ bool, args []string) {
	phrase := args[0]
	realpart.Eventually(scriptT{ts: ts}, func() error {
		err := ts.Exec(args[1], args[2:]...)
		if err != nil || !strings.Contains(ts.ReadFile("stdout"), phrase) {
			return fmt.Errorf("the command does not print %q (%w)", phrase, err)
		}
		return nil
	})
}

// A scriptT has the methods of [testing.TB] that [realpart.Eventually] uses, for a script.
type scriptT struct {
	testing.TB
	ts *testscript.TestScript
}

func (scriptT) Helper() {}

func (t scriptT) Fatalf(format string, args ...any) { t.ts.Fatalf(format, args...) }
