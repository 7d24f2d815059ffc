package main

import (
	"errors"
	"slices"
	"strings"
	"syscall"

	ps "github.com/shirou/gopsutil/v4/process"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// A fault breaks something, waits until berth has had to deal with that, and
// repairs it. It returns false if it found no victim. The container that it is
// given keeps running until it returns.
type fault func(running container.ID) (injected bool)

// faults returns the faults that apply to this cluster, by name.
func (c *chaos) faults() map[string]fault {
	faults := map[string]fault{
		"leader killed": c.killLeader,
		"agent killed":  c.killAgent,
		"agent cut off": c.cutOffAgent,
		"network cut":   c.cutNetwork,
	}
	if c.postgres != nil {
		faults["follower killed"] = c.killFollower
		faults["leader frozen"] = c.freezeLeader
		faults["PostgreSQL crashed"] = c.crashPostgres
	}
	return faults
}

func (c *chaos) killLeader(container.ID) bool {
	victim := c.awaitLeader(nil)
	c.kill(victim)

	// Usually another dispatcher gets time to become the leader. One time in
	// three, the victim is back before its lease has expired.
	waitForFailover := c.postgres != nil && c.random.IntN(3) > 0
	if waitForFailover {
		c.awaitLeader(victim)
	}
	victim.start()
	return true
}

func (c *chaos) killFollower(container.ID) bool {
	leader := slices.Index(c.dispatchers, c.awaitLeader(nil))
	offset := 1 + c.random.IntN(len(c.dispatchers)-1)
	victim := c.dispatchers[(leader+offset)%len(c.dispatchers)]
	c.kill(victim)
	victim.start()
	return true
}

func (c *chaos) freezeLeader(container.ID) bool {
	victim := c.awaitLeader(nil)
	must(c.t, victim.process.Process.Signal(syscall.SIGSTOP))
	defer func() { _ = victim.process.Process.Signal(syscall.SIGCONT) }() // If it has died, a later step fails.

	c.awaitLeader(victim)
	sleepUpTo(c.random, 1000)
	return true
}

func (c *chaos) crashPostgres(container.ID) bool {
	c.postgres.Crash(c.t)
	sleepUpTo(c.random, 4000) // The outage can be shorter or longer than a lease.
	c.postgres.Start(c.t)
	return true
}

func (c *chaos) killAgent(running container.ID) bool {
	start, alive := c.findAgent(running)
	if !alive {
		return false
	}
	if err := syscall.Kill(start.agentPID, syscall.SIGKILL); err != nil {
		return false
	}
	c.awaitStartAfter(running, start.attempt)
	return true
}

// cutOffAgent leaves an agent and its containers running but unreachable, until
// their work has started elsewhere.
func (c *chaos) cutOffAgent(running container.ID) bool {
	start, alive := c.findAgent(running)
	if !alive {
		return false
	}
	partition := c.network.partition(func(port int) bool { return dialsFrom(start.agentPID, port) })
	defer c.network.heal()

	c.awaitStartAfter(running, start.attempt)
	return partition.silenced.Load() > 0
}

// cutNetwork separates all agents and dispatchers, until one of them gives up on a connection.
func (c *chaos) cutNetwork(container.ID) bool {
	partition := c.network.partition(func(int) bool { return true })
	defer c.network.heal()

	realpart.Eventually(c.t, func() error {
		if partition.abandoned.Load() == 0 {
			return errors.New("nobody has noticed that the network is cut")
		}
		return nil
	})
	return true
}

// awaitLeader waits until a dispatcher is the leader. It does not ask except,
// which may be unable to answer.
func (c *chaos) awaitLeader(except *server) (leader *server) {
	c.t.Helper()
	realpart.Eventually(c.t, func() error {
		for _, s := range c.dispatchers {
			if s == except {
				continue
			}
			if status, err := s.Status(c.t.Context()); err == nil && status.Leader {
				leader = s
				return nil
			}
		}
		return errors.New("no dispatcher is the leader")
	})
	return leader
}

// kill kills a dispatcher, and fails the test if it had already exited by itself.
func (c *chaos) kill(s *server) {
	_ = s.stop(syscall.SIGKILL)
	status, _ := s.process.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signal() != syscall.SIGKILL {
		c.t.Fatalf("a dispatcher had exited by itself: %s", s.process.ProcessState)
	}
}

// findAgent returns the start of a container's latest attempt, and whether that
// attempt's agent is alive. If it is not, findAgent first waits for the next
// attempt, so that the caller can try again.
func (c *chaos) findAgent(id container.ID) (start journalEntry, alive bool) {
	start = c.awaitStartAfter(id, 0)
	alive = slices.Contains(c.agentPIDs(), start.agentPID)
	if !alive {
		c.awaitStartAfter(id, start.attempt)
	}
	return start, alive
}

// agentPIDs returns the processes whose command line names the directory of one of this cluster's nodes.
func (c *chaos) agentPIDs() []int {
	processes, err := ps.Processes()
	must(c.t, err)

	var pids []int
	for _, process := range processes {
		commandLine, _ := process.Cmdline() // The process may have exited.
		owns := func(s *server) bool { return strings.Contains(commandLine, s.path("state/nodes")) }
		if slices.ContainsFunc(c.dispatchers, owns) {
			pids = append(pids, int(process.Pid))
		}
	}
	return pids
}
