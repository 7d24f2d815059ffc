package main

import (
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// The child needs longer than the ten seconds that an idle agent gets to exit.
func TestShuttingDownANodeKeepsALongGracePeriod(t *testing.T) {
	t.Parallel()
	s := startServer(t, plainProcesses+"containers: {stop_grace: 2m}\n")
	s.submitShell(1, `sh -c 'trap "sleep 11; echo cleaned > progress; exit" TERM; sleep 600 & echo ready > progress; wait' & wait`)
	s.awaitFile("progress", 1)

	// Without this, the container would start again on a new node.
	s.cancelAll()
	s.mustRun("agent --shut-down --state-dir " + s.agentDirs()[0])
	assertEqual(t, readFile(s.path("progress")), "cleaned\n")
}

func TestACompleteContainerShowsWhatWentWrong(t *testing.T) {
	t.Parallel()
	engine := realpart.StartEngine(t)
	s := startServer(t, twoSlots+"containers: {network: none}\ndefaults: {memory: 64MiB}\n", "DOCKER_HOST="+engine.Host)
	const (
		wrapper     = "tail /dev/zero; exit 0"
		childKilled = "it exited with status 0, but one of its processes ran out of memory at its limit of 64MiB"
	)

	ignored := s.createTask(t, `{"executors": [{IMAGE, "command": ["sh", "-c", "exit 3"], "ignore_error": true}]}`)
	wrapped := s.createTask(t, `{"executors": [{IMAGE, "command": ["sh", "-c", "`+wrapper+`"]}]}`)
	native := s.mustSubmit(container.Request{Image: realpart.Image, Command: []string{"sh", "-c", wrapper}})

	tests := []struct {
		id, message string
		exitCode    int
	}{
		{ignored, "it exited with status 3; ignore_error is set", 3},
		{wrapped, childKilled, 0},
		{native.IDs[0].String(), childKilled, 0},
	}
	for _, test := range tests {
		task := s.awaitTask(t, test.id, "COMPLETE")
		assertEqual(t, task.exitCodes(), []int{test.exitCode})
		assertContains(t, strings.Join(task.Logs[0].SystemLogs, "\n"), test.message)
		assertContains(t, s.mustRun("ps "+test.id), "complete", test.message)
		assertContains(t, s.mustRun("why "+test.id), test.message, "(64MiB requested)")
		if test.message == childKilled {
			assertEqual(t, task.Logs[0].Metadata["peak_memory_bytes"], "67108864")
			assertEqual(t, task.Logs[0].Metadata["requested_memory_bytes"], "67108864")
		}
	}
}
