package main

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	ps "github.com/shirou/gopsutil/v4/process"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/host"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
)

// gated notes its start, and ends when the file "go" appears.
const gated = `echo $BERTH_CONTAINER_ID >> starts; echo before; until [ -e go ]; do sleep 0.05; done; echo after; echo $BERTH_CONTAINER_ID >> ends`

// agentPID returns the agent of the one node that there is.
func (s *server) agentPID() int {
	s.t.Helper()
	pool, err := s.Nodes(s.t.Context())
	must(s.t, err)
	_, err = host.LockDir(s.path(filepath.Join("state/nodes", pool.Nodes[0].InstanceID, "agent")))
	holder, ok := errors.AsType[*host.LockedError](err)
	if !ok || holder.PID <= 0 {
		s.t.Fatalf("no agent holds its folder: %v", err)
	}
	return holder.PID
}

func (s *server) awaitAttempt(id container.ID, number int) {
	s.t.Helper()
	realpart.Eventually(s.t, func() error {
		if c, err := s.Container(s.t.Context(), id); err != nil || c.Attempts != number || c.State != container.Running {
			return fmt.Errorf("it is %+v (%w)", c, err)
		}
		return nil
	})
}

// expectEachOnce requires that the containers, and no others, noted their start exactly once.
func (s *server) expectEachOnce(ids []container.ID) {
	s.t.Helper()
	var want []string
	for _, id := range ids {
		want = append(want, id.String())
	}
	if got := strings.Fields(read(s.path("starts"))); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		s.t.Errorf("these started: %v; want each of %v once", got, want)
	}
}

func TestContainersRunOnThroughAKilledDispatcher(t *testing.T) {
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		s := startServer(t, twoSlots+fmt.Sprintf("database: %q\npool: {max_nodes: 2, idle_timeout: 200ms}", newDatabase(t)))
		ids := s.shell(10, gated)
		var followed strings.Builder
		var follower sync.WaitGroup
		follower.Go(func() {
			if err := s.Follow(t.Context(), ids[0], &api.OutputWriter{Text: &followed, Notes: &followed}); err != nil {
				t.Error(err)
			}
		})
		s.awaitFile("starts", 4)
		_ = s.stop(syscall.SIGKILL)
		s.start()
		s.await(4, container.Running)

		_ = s.stop(syscall.SIGKILL)
		s.touch("go")
		s.awaitFile("ends", 4) // with no dispatcher
		s.start()
		s.await(10, container.Complete)
		s.expectEachOnce(ids)

		s.awaitStatus(poolIsEmpty)
		if follower.Wait(); followed.String() != "before\nafter\n" || s.output(ids[3]) != "before\nafter\n" {
			t.Errorf("followed %q, and stored %q", &followed, s.output(ids[3]))
		}
		if nodes, _ := os.ReadDir(s.path("state/nodes")); len(nodes) != 2 {
			t.Errorf("%d nodes were launched, want 2", len(nodes))
		}
	})
}

func TestKillsAtOddMomentsLoseNothingAndRepeatNothing(t *testing.T) {
	s := startServer(t, twoSlots+"pool: {max_nodes: 3, idle_timeout: 20ms}")
	var ids []container.ID
	for round := range 10 {
		ids = append(ids, s.shell(15, `echo $BERTH_CONTAINER_ID >> starts; echo said`)...)
		s.awaitFile("starts", len(ids)-15+round*5%16) // from before the first start to after the last
		dying := s.process
		must(t, dying.Process.Kill())
		s.start() // while the last one may still hold the folder and the port
		_ = dying.Wait()
	}
	s.await(len(ids), container.Complete)
	s.expectEachOnce(ids)
	s.awaitStatus(poolIsEmpty)
	if left, _ := filepath.Glob(s.path("state/nodes/*/agent")); len(left) > 0 {
		t.Errorf("these nodes have not ended: %v", left)
	}
}

func TestALostNodesWorkEndsBeforeItRunsAgain(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP, "told to stop": syscall.SIGTERM} {
		t.Run(name, func(t *testing.T) {
			s := startServer(t, twoSlots+"pool: {lost_timeout: 1s}")
			id := s.shell(1, `echo attempt $BERTH_ATTEMPT; env -i sleep 300 & echo $! >> children; wait`)[0]
			child, _ := strconv.Atoi(s.awaitFile("children", 1)[0])
			must(t, syscall.Kill(s.agentPID(), signal))
			s.awaitAttempt(id, 2)
			if state, err := (&ps.Process{Pid: int32(child)}).Status(); err == nil && !slices.Contains(state, ps.Zombie) {
				t.Errorf("a child of the first attempt is still there: %v", state)
			}
		})
	}
}

func TestWithTheDatabaseDownCallersGet503AndContainersRunOn(t *testing.T) {
	database := realpart.StartPostgres(t)
	s := startServer(t, twoSlots+fmt.Sprintf("database: %q\npool: {max_nodes: 1, lost_timeout: 1s}", database.NewDatabase(t)))
	ids := s.shell(3, gated)
	s.await(2, container.Running)
	database.Crash(t)
	_, err := s.Submit(t.Context(), container.Request{Command: []string{"true"}})
	if problem, ok := errors.AsType[*api.Problem](err); !ok || problem.Status != http.StatusServiceUnavailable {
		t.Errorf("got %v, want a 503", err)
	}
	s.touch("go")
	s.awaitFile("ends", 2)
	database.Start(t)
	s.await(3, container.Complete)
	s.expectEachOnce(ids)
	if got := s.output(ids[0]); got != "before\nafter\n" {
		t.Errorf("its output is %q", got)
	}
}

func TestADamagedRequestIsSetAsideAndTheRestGoesOn(t *testing.T) {
	s := startServer(t, twoSlots)
	_, err := s.Submit(t.Context(), container.Request{Command: []string{"true"}, Hold: true})
	must(t, err)
	_, err = s.openDatabase().ExecContext(t.Context(), `UPDATE container_groups SET request = '{'`)
	must(t, err)
	_, err = s.Release(t.Context(), api.Change{All: true})
	must(t, err)
	s.shell(1, "true")
	s.awaitStatus(func(status api.Status) bool {
		return status.Containers[container.Complete] == 1 && status.Reasons[container.SetAside] == 1
	})
}

func TestAnAgentThatNobodyAcceptsGivesUp(t *testing.T) {
	s := startServer(t, twoSlots)
	agent := s.command("agent", "--instance-id", "stranger", "--state-dir", "stranger", "--orphan-timeout", "300ms")
	agent.Env = append(agent.Env, wire.JoinVariable+"="+wire.Join{URL: s.url, Secret: "a guess"}.Encode())
	if output, _ := agent.CombinedOutput(); agent.ProcessState.ExitCode() != statusOrphaned || !strings.Contains(string(output), "no dispatcher has accepted") {
		t.Errorf("%s: %s", agent.ProcessState, output)
	}
}

func TestAnInterruptedRunWithNoDispatcherSaysWhatIsLeft(t *testing.T) {
	s := startServer(t, twoSlots)
	var said strings.Builder
	run := s.command("run", "--", "sleep", "300")
	run.Stderr = &said
	must(t, run.Start())
	s.await(1, container.Running)
	_ = s.stop(syscall.SIGKILL)
	must(t, run.Process.Signal(syscall.SIGINT))
	if _ = run.Wait(); run.ProcessState.ExitCode() != statusNotRun || !strings.Contains(said.String(), "berth cancel c-1") {
		t.Errorf("%s: %s", run.ProcessState, &said)
	}
}

// newDemo returns the command, and checks at the end of the test that it has left nothing behind.
func newDemo(t *testing.T) *exec.Cmd {
	scratch := t.TempDir()
	t.Cleanup(func() {
		all, err := ps.Processes()
		must(t, err)
		for _, p := range all {
			if line, _ := p.Cmdline(); strings.Contains(line, scratch) {
				t.Errorf("%s still runs", line)
			}
		}
		if files, _ := os.ReadDir(scratch); len(files) > 0 {
			t.Errorf("%v is left", files)
		}
	})
	demo := exec.CommandContext(t.Context(), "berth", "demo")
	demo.Env = append(os.Environ(), "TMPDIR="+scratch)
	return demo
}

func TestTheDemoLeavesNothingBehind(t *testing.T) {
	output, err := newDemo(t).CombinedOutput()
	for _, want := range []string{"3 nodes launched", "0 nodes launched", "primes from", "nodes: none",
		"/#token=", "stalled (cloud_quota)", "VcpuLimitExceeded", "The stall is over", "48 containers ran on 6 nodes"} {
		if err != nil || !strings.Contains(string(output), want) {
			t.Fatalf("the demo does not say %q (%v):\n%s", want, err, output)
		}
	}
}

func TestAKeptDemoServesUntilItIsInterrupted(t *testing.T) {
	demo := newDemo(t)
	demo.Args = append(demo.Args, "--keep")
	said := startLogged(t, demo)
	said.await("stays open")
	link := regexp.MustCompile(`(http://\S+)/#token=(\w+)`).FindStringSubmatch(said.text())
	status, err := client.New(link[1], link[2]).Status(t.Context())
	if err != nil || status.Containers[container.Complete] != 48 {
		t.Errorf("the link leads to %+v (%v)", status, err)
	}
	must(t, errors.Join(demo.Process.Signal(syscall.SIGINT), demo.Wait()))
}

func TestNorDoesADemoThatIsCutShort(t *testing.T) {
	demo := newDemo(t)
	output, err := demo.StdoutPipe()
	must(t, errors.Join(err, demo.Start()))
	for lines := bufio.NewScanner(output); lines.Scan() && !strings.Contains(lines.Text(), "busy"); {
	}
	must(t, errors.Join(output.Close(), demo.Process.Signal(syscall.SIGHUP), demo.Process.Signal(syscall.SIGINT)))
	if _ = demo.Wait(); demo.ProcessState.ExitCode() != statusFailed {
		t.Errorf("it ended with %s", demo.ProcessState)
	}
}
