package main

import (
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// untilGo is a script that notes its start, and ends once the file go exists.
const untilGo = "echo $BERTH_ATTEMPT >> started; echo before; until [ -e go ]; do sleep 0.02; done; echo after"

func leads(status api.Status) bool   { return status.Leader }
func follows(status api.Status) bool { return !status.Leader && status.Following }

// startPair returns a leader, with a container running on its node, and a follower that started after that node had joined.
func startPair(t testing.TB, program, database string) (first, second *server) {
	settings := inPlainProcesses + "pool: {idle_timeout: 1s, lost_timeout: 8s}\ndatabase: " + database
	first = startProgram(t, program, settings)
	first.shell(1, untilGo)
	first.await(1, container.Running)
	second = startProgram(t, program, settings)
	second.awaitStatus(func(status api.Status) bool { return follows(status) && status.Containers[container.Running] == 1 })
	first.awaitPeer(second)
	return first, second
}

func (s *server) awaitPeer(other *server) {
	realpart.Eventually(s.t, func() error {
		nodes, err := s.Nodes(s.t.Context())
		if err == nil && !strings.Contains(read(s.path("state/nodes/"+nodes.Nodes[0].InstanceID+"/agent/peers.json")), other.url) {
			err = fmt.Errorf("the node does not know of %s", other.url)
		}
		return err
	})
}

func poolIsGone(status api.Status) bool { return nodeCounts(status) == noneCounted }

func TestAFollowerServesAndTakesOver(t *testing.T) {
	postgres := realpart.StartPostgres(t)
	t.Run("from a leader that is killed", func(t *testing.T) {
		t.Parallel()
		first, second := startPair(t, "berth", postgres.NewDatabase(t))
		second.shell(1, "echo passed on")
		second.await(1, container.Complete)
		same(t, second.output(2), "passed on\n")

		_ = first.stop(syscall.SIGKILL)
		second.shell(1, "true") // it waits for the handover
		second.await(2, container.Complete)
		first.start()
		first.awaitStatus(follows)
		first.touch("go")
		first.await(3, container.Complete)
		same(t, first.output(1)+read(first.path("started")), "before\nafter\n1\n")
		second.awaitStatus(poolIsGone) // though the other launched it

		must(t, second.stop(syscall.SIGTERM))
		first.awaitStatus(leads)
	})
	t.Run("from a leader that is frozen in a transfer", func(t *testing.T) {
		t.Parallel()
		data := t.TempDir()
		first, second := startPair(t, "berth", postgres.NewDatabase(t)+"\nstorage: {allow: ["+data+"]}")
		id := first.createTask(t, `{"outputs": [{"path": "/out/x", "url": "`+data+`/x"}],
			"executors": [{IMAGE, "command": ["sh", "-c", "until [ -e `+first.path("go")+` ]; do sleep 0.02; done; echo whole > out/x"]}]}`)
		first.awaitTask(t, id, "RUNNING")
		must(t, first.process.Process.Signal(syscall.SIGSTOP))
		defer func() { _ = first.process.Process.Signal(syscall.SIGCONT) }()
		first.touch("go")
		second.awaitTask(t, id, "COMPLETE")
		same(t, read(data+"/x"), "whole\n")
	})
	t.Run("from a leader that is frozen in a commit", func(t *testing.T) {
		t.Parallel()
		database := postgres.NewDatabase(t)
		first, second := startPair(t, "berth", database)
		db, err := sql.Open("postgres", database)
		must(t, err)
		defer db.Close()
		obstacle, err := db.BeginTx(t.Context(), nil)
		must(t, err)
		_, err = obstacle.ExecContext(t.Context(), `SELECT * FROM cluster FOR UPDATE`)
		must(t, err)
		answered := make(chan error)
		go func() {
			_, err := first.Submit(t.Context(), container.Request{Command: trivial, Name: "fenced"})
			answered <- err
		}()
		realpart.Eventually(t, func() error {
			return db.QueryRowContext(t.Context(), `SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`).Scan(new(int))
		})
		must(t, first.process.Process.Signal(syscall.SIGSTOP))
		defer func() { _ = first.process.Process.Signal(syscall.SIGCONT) }()
		_, err = syscall.Wait4(first.process.Process.Pid, nil, syscall.WUNTRACED, nil) // until all of its threads have stopped
		must(t, errors.Join(err, obstacle.Rollback()))

		second.awaitStatus(leads)
		first.touch("go")
		second.await(1, container.Complete)
		must(t, first.process.Process.Signal(syscall.SIGCONT))
		if err := <-answered; err == nil {
			t.Error("the deposed leader acknowledged a submission")
		}
		first.awaitStatus(follows)
		same(t, first.shell(1, "true"), []container.ID{2})
		second.await(2, container.Complete)
		same(t, read(first.path("started")), "1\n")
	})
}

// BenchmarkFailover measures from kill -9 of the leader until a container that is submitted then has run.
func BenchmarkFailover(b *testing.B) {
	leader, follower := startPair(b, realpart.Program(b), realpart.StartPostgres(b).NewDatabase(b))
	var times []time.Duration
	for round := range 5 {
		times = append(times, timed(func() {
			_ = leader.stop(syscall.SIGKILL)
			follower.shell(1, "true")
			follower.await(round+1, container.Complete)
		}))
		leader.start()
		leader, follower = follower, leader
	}
	report(b, "median", percentile(times, 50))
	report(b, "worst", percentile(times, 100))
}
