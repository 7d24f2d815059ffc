package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	ps "github.com/shirou/gopsutil/v4/process"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
)

func TestContainersKeepRunningWhenTheDispatcherIsKilled(t *testing.T) {
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		s := startServer(t, twoSlots+fmt.Sprintf("database: %q\npool: {max_nodes: 2, idle_timeout: 200ms}", newDatabase(t)))
		ids := s.submitShell(10, logIDUntilGo)

		// A client follows the first container's output through both restarts.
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

		// This time the containers end while there is no dispatcher.
		_ = s.stop(syscall.SIGKILL)
		s.touch("go")
		s.awaitFile("ends", 4)
		s.start()
		s.await(10, container.Complete)
		s.assertEachStartedOnce(ids)

		s.awaitStatus(poolIsEmpty)
		follower.Wait()
		assertEqual(t, followed.String(), "before\nafter\n")
		assertEqual(t, s.output(ids[3]), "before\nafter\n")
		if nodes, _ := os.ReadDir(s.path("state/nodes")); len(nodes) != 2 {
			t.Errorf("%d nodes were launched, want 2", len(nodes))
		}
	})
}

func TestKillsAtOddMomentsLoseNothingAndRepeatNothing(t *testing.T) {
	const perRound = 15
	s := startServer(t, twoSlots+"pool: {max_nodes: 3, idle_timeout: 20ms}")

	var ids []container.ID
	for round := range 10 {
		// The moment of the kill varies from before a round's first start to after its last.
		killAfterStarts := len(ids) + round*5%(perRound+1)
		ids = append(ids, s.submitShell(perRound, `echo $BERTH_CONTAINER_ID >> starts; echo said`)...)
		s.awaitFile("starts", killAfterStarts)

		// The new dispatcher starts while the old one may still hold the directory and the port.
		old := s.process
		must(t, old.Process.Kill())
		s.start()
		_ = old.Wait()
	}

	s.await(len(ids), container.Complete)
	s.assertEachStartedOnce(ids)
	s.awaitStatus(poolIsEmpty)
	if left := s.agentDirs(); len(left) > 0 {
		t.Errorf("these nodes have not been terminated: %v", left)
	}
}

func TestALostNodesWorkEndsBeforeItRunsAgain(t *testing.T) {
	signals := map[string]syscall.Signal{
		"killed":       syscall.SIGKILL,
		"frozen":       syscall.SIGSTOP,
		"told to stop": syscall.SIGTERM,
	}
	for name, signal := range signals {
		t.Run(name, func(t *testing.T) {
			s := startServer(t, twoSlots+"pool: {lost_timeout: 1s}")
			id := s.submitShell(1, `echo attempt $BERTH_ATTEMPT; env -i sleep 300 & echo $! >> children; wait`)[0]
			childPID, _ := strconv.Atoi(s.awaitFile("children", 1)[0])

			must(t, syscall.Kill(s.agentPID(), signal))
			s.awaitAttempt(id, 2)

			child := &ps.Process{Pid: int32(childPID)}
			if state, err := child.Status(); err == nil && !slices.Contains(state, ps.Zombie) {
				t.Errorf("a child of the first attempt is still there: %v", state)
			}
		})
	}
}

func TestWithTheDatabaseDownCallersGet503AndContainersKeepRunning(t *testing.T) {
	postgres := realpart.StartPostgres(t)
	s := startServer(t, twoSlots+fmt.Sprintf(`database: %q
pool: {max_nodes: 1, lost_timeout: 1s}`, postgres.NewDatabase(t)))
	ids := s.submitShell(3, logIDUntilGo)
	s.await(2, container.Running)

	postgres.Crash(t)
	_, err := s.Submit(t.Context(), container.Request{Command: trueCommand})
	if problem, ok := errors.AsType[*api.Problem](err); !ok || problem.Status != http.StatusServiceUnavailable {
		t.Errorf("got %v, want a 503", err)
	}
	s.touch("go")
	s.awaitFile("ends", 2)

	postgres.Start(t)
	s.await(3, container.Complete)
	s.assertEachStartedOnce(ids)
	assertEqual(t, s.output(ids[0]), "before\nafter\n")
}

func TestADamagedRequestIsQuarantinedAndOtherWorkRuns(t *testing.T) {
	s := startServer(t, twoSlots)
	s.mustSubmit(container.Request{Command: trueCommand, Hold: true})
	_, err := s.openDatabase().ExecContext(t.Context(), `UPDATE container_groups SET request = '{'`)
	must(t, err)

	_, err = s.Release(t.Context(), api.Change{All: true})
	must(t, err)
	s.submitShell(1, "true")
	s.awaitStatus(func(status api.Status) bool {
		return status.Containers[container.Complete] == 1 && status.Reasons[container.Quarantined] == 1
	})
}

func TestAnAgentThatNobodyAcceptsGivesUp(t *testing.T) {
	s := startServer(t, twoSlots)
	join := wire.Join{URL: s.url, Secret: "a wrong secret"}
	agent := s.command("agent", "--instance-id", "stranger", "--state-dir", "stranger", "--orphan-timeout", "300ms")
	agent.Env = append(agent.Env, wire.JoinVariable+"="+join.Encode())

	output, _ := agent.CombinedOutput()
	assertEqual(t, agent.ProcessState.ExitCode(), statusOrphaned)
	assertContains(t, string(output), "no dispatcher has accepted")
}

func TestAnInterruptedRunWithNoDispatcherSaysHowToCancel(t *testing.T) {
	s := startServer(t, twoSlots)
	var stderr strings.Builder
	run := s.command("run", "--", "sleep", "300")
	run.Stderr = &stderr
	must(t, run.Start())
	s.await(1, container.Running)

	_ = s.stop(syscall.SIGKILL)
	must(t, run.Process.Signal(syscall.SIGINT))
	_ = run.Wait()
	assertEqual(t, run.ProcessState.ExitCode(), statusNotRun)
	assertContains(t, stderr.String(), "berth cancel c-1")
}
