package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	ps "github.com/shirou/gopsutil/v4/process"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

var (
	chaosSeed       = flag.Uint64("chaos.seed", 1, "draws the faults, their victims and their timing; 0 takes a new seed")
	chaosContainers = flag.Int("chaos.containers", 300, "how many containers to run on each database")
	chaosRepeats    = flag.Int("chaos.repeats", 1, "how often each kind of fault strikes")
)

// witness keeps notes in a file of its container's own, which it holds locked for as long as any process of the attempt lives.
const witness = `exec 9>> notes/$BERTH_CONTAINER_ID
flock -n 9 || echo overlap $BERTH_ATTEMPT $PPID >&9
echo start $BERTH_ATTEMPT $PPID >&9
while [ -e "$WHILE" ]; do sleep 0.1; done
echo $BERTH_CONTAINER_ID
echo end $BERTH_ATTEMPT $PPID >&9`

// A note is one line that a witness wrote.
type note struct {
	what           string
	attempt, agent int
}

// A fault strikes, lasts until berth has had to deal with it, and heals. It reports false if it found no victim.
// The container that it is given runs until then.
type fault func(running container.ID) (struck bool)

// A chaos is one cluster under load and faults.
type chaos struct {
	t           *testing.T
	dir         string
	random      *rand.Rand
	postgres    *realpart.Postgres // nil on SQLite
	dispatchers []*server
	network     network

	mu           sync.Mutex
	acknowledged []container.ID
	requests     int
	repeats      int // of requests that got no answer
}

func TestChaos(t *testing.T) {
	realpart.Need(t, "flock")
	seed := *chaosSeed
	if seed == 0 {
		seed = rand.Uint64N(1e6) + 1
	}
	for name, dispatchers := range map[string]int{"sqlite": 1, "postgres": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			t.Logf("seed %d", seed)
			c := startChaos(t, seed, dispatchers)
			c.strikeUnderLoad()
			c.awaitTheEnd()
			c.checkNotes()
			c.checkNothingIsLeft()
		})
	}
}

func startChaos(t *testing.T, seed uint64, dispatchers int) *chaos {
	c := &chaos{t: t, dir: t.TempDir(), random: rand.New(rand.NewPCG(seed, 0))}
	must(t, os.Mkdir(filepath.Join(c.dir, "notes"), 0o700))
	database := ""
	if dispatchers > 1 {
		c.postgres = realpart.StartPostgres(t)
		database = c.postgres.NewDatabase(t)
	}
	for range dispatchers {
		front := listenOnLoopback(t)
		s := startServer(t, inPlainProcesses+fmt.Sprintf(`database: %q
advertise_url: http://%s
pool: {max_nodes: 4, idle_timeout: 2s, lost_timeout: 4s}
defaults: {max_attempts: 100}`, database, front.Addr()))
		go c.network.carry(t.Context(), front, strings.TrimPrefix(s.url, "http://"))
		c.dispatchers = append(c.dispatchers, s)
	}
	return c
}

func (c *chaos) faults() map[string]fault {
	faults := map[string]fault{"leader killed": c.killLeader, "agent killed": c.killAgent, "agent cut off": c.cutOffAgent, "network cut": c.cutNetwork}
	if c.postgres != nil {
		maps.Copy(faults, map[string]fault{"follower killed": c.killFollower, "leader frozen": c.freezeLeader, "PostgreSQL crashed": c.crashPostgres})
	}
	return faults
}

// strikeUnderLoad gives each fault an equal share of the containers, which are submitted while it strikes.
func (c *chaos) strikeUnderLoad() {
	faults, struck := c.faults(), map[string]int{}
	kinds := slices.Sorted(maps.Keys(faults))
	plan := slices.Repeat(kinds, *chaosRepeats)
	c.random.Shuffle(len(plan), func(i, j int) { plan[i], plan[j] = plan[j], plan[i] })
	for round, kind := range plan {
		share := (*chaosContainers - len(c.acknowledged)) / (len(plan) - round)
		began := time.Now()
		if c.round(round, share, faults[kind]) {
			struck[kind]++
		}
		c.t.Logf("%s: %.1fs", kind, time.Since(began).Seconds())
	}
	for _, kind := range kinds {
		if c.t.Logf("%s: struck %d times", kind, struck[kind]); struck[kind] == 0 {
			c.t.Errorf("the fault %q never struck", kind)
		}
	}
}

func (c *chaos) round(round, share int, strike fault) bool {
	ctx, cancel := context.WithTimeout(c.t.Context(), 5*time.Minute)
	var submitter sync.WaitGroup
	defer submitter.Wait()
	defer cancel()
	faulty := filepath.Join(c.dir, fmt.Sprint("fault", round))
	must(c.t, os.WriteFile(faulty, nil, 0o600))
	long := c.submit(ctx, c.random, fmt.Sprint(round), container.Request{Priority: 1, Env: map[string]string{"WHILE": faulty}})
	if len(long) == 0 {
		c.t.FailNow()
	}
	c.awaitStartAfter(long[0], 0)

	random := rand.New(rand.NewPCG(c.random.Uint64(), 0))
	submitter.Go(func() {
		for left := share - 1; left > 0 && ctx.Err() == nil; time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond) {
			count := min(left, 1+random.IntN(3+share/25))
			c.submit(ctx, random, fmt.Sprint(round, "-", left), container.Request{Count: count})
			left -= count
		}
	})
	time.Sleep(time.Duration(c.random.IntN(700)) * time.Millisecond)
	struck := false
	for try := 0; try < 5 && !struck; try++ { // on a busy machine, a victim may be lost unaided
		struck = strike(long[0])
	}
	must(c.t, os.Remove(faulty))
	submitter.Wait()
	return struck
}

// submit repeats a request, at any dispatcher, until one acknowledges it.
func (c *chaos) submit(ctx context.Context, random *rand.Rand, key string, request container.Request) []container.ID {
	request.Command, request.Workdir = []string{"sh", "-c", witness}, c.dir
	for try, first := 0, random.IntN(len(c.dispatchers)); ; try++ {
		asking, cancel := context.WithTimeout(ctx, 10*time.Second)
		submitted, err := c.dispatchers[(first+try)%len(c.dispatchers)].SubmitOnce(asking, key, request)
		if cancel(); err == nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.acknowledged, c.requests, c.repeats = append(c.acknowledged, submitted.IDs...), c.requests+1, c.repeats+try
			return submitted.IDs
		}
		if problem, ok := errors.AsType[*api.Problem](err); ctx.Err() != nil || ok && problem.Status != http.StatusServiceUnavailable {
			c.t.Errorf("request %s: %v", key, err)
			return nil
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (c *chaos) notes(id container.ID) (notes []note) {
	for line := range strings.Lines(read(filepath.Join(c.dir, "notes", id.String()))) {
		var n note
		if _, err := fmt.Sscan(line, &n.what, &n.attempt, &n.agent); err == nil && strings.HasSuffix(line, "\n") {
			notes = append(notes, n)
		}
	}
	return notes
}

// awaitStartAfter returns the start of a container's latest attempt, once that is later than the one given.
func (c *chaos) awaitStartAfter(id container.ID, attempt int) (start note) {
	c.t.Helper()
	realpart.Eventually(c.t, func() error {
		for _, start = range slices.Backward(c.notes(id)) {
			if start.what == "start" && start.attempt > attempt {
				return nil
			}
		}
		found, err := c.dispatchers[0].Container(c.t.Context(), id)
		return fmt.Errorf("%s has started no attempt after %d: it is %s, %+v (%w)", id, attempt, found.State, found.Reason, err)
	})
	return start
}

// leader waits until a dispatcher leads, and does not ask the one that is given.
func (c *chaos) leader(except *server) (leader *server) {
	c.t.Helper()
	realpart.Eventually(c.t, func() error {
		for _, leader = range c.dispatchers {
			if leader != except {
				if status, err := leader.Status(c.t.Context()); err == nil && status.Leader {
					return nil
				}
			}
		}
		return errors.New("no dispatcher leads")
	})
	return leader
}

func (s *server) kill() {
	_ = s.stop(syscall.SIGKILL)
	status, _ := s.process.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signal() != syscall.SIGKILL {
		s.t.Fatalf("a dispatcher had ended by itself: %s", s.process.ProcessState)
	}
}

func (c *chaos) killLeader(container.ID) bool {
	victim := c.leader(nil)
	victim.kill()
	if c.postgres != nil && c.random.IntN(3) > 0 { // else it is back before its lease has run out
		c.leader(victim)
	}
	victim.start()
	return true
}

func (c *chaos) killFollower(container.ID) bool {
	leader := slices.Index(c.dispatchers, c.leader(nil))
	victim := c.dispatchers[(leader+1+c.random.IntN(len(c.dispatchers)-1))%len(c.dispatchers)]
	victim.kill()
	victim.start()
	return true
}

func (c *chaos) freezeLeader(container.ID) bool {
	victim := c.leader(nil)
	must(c.t, victim.process.Process.Signal(syscall.SIGSTOP))
	defer func() { _ = victim.process.Process.Signal(syscall.SIGCONT) }() // a dead one fails the next step
	c.leader(victim)
	time.Sleep(time.Duration(c.random.IntN(1000)) * time.Millisecond)
	return true
}

func (c *chaos) crashPostgres(container.ID) bool {
	c.postgres.Crash(c.t)
	time.Sleep(time.Duration(c.random.IntN(4000)) * time.Millisecond) // shorter than a lease, or longer
	c.postgres.Start(c.t)
	return true
}

// agentOf returns the start of a container's latest attempt, and whether its agent lives.
func (c *chaos) agentOf(id container.ID) (start note, lives bool) {
	start = c.awaitStartAfter(id, 0)
	if lives = slices.Contains(c.agents(), start.agent); !lives {
		c.awaitStartAfter(id, start.attempt)
	}
	return start, lives
}

// agents returns the processes that name the folder of one of this cluster's nodes.
func (c *chaos) agents() (pids []int) {
	all, err := ps.Processes()
	must(c.t, err)
	for _, p := range all {
		line, _ := p.Cmdline() // it may have ended
		if slices.ContainsFunc(c.dispatchers, func(s *server) bool { return strings.Contains(line, s.path("state/nodes")) }) {
			pids = append(pids, int(p.Pid))
		}
	}
	return pids
}

func (c *chaos) killAgent(running container.ID) bool {
	start, lives := c.agentOf(running)
	if !lives || syscall.Kill(start.agent, syscall.SIGKILL) != nil {
		return false
	}
	c.awaitStartAfter(running, start.attempt)
	return true
}

// cutOffAgent leaves an agent and its containers alive and unheard, until their work has gone elsewhere.
func (c *chaos) cutOffAgent(running container.ID) bool {
	start, lives := c.agentOf(running)
	if !lives {
		return false
	}
	cut := c.network.cut(func(port int) bool { return dialsFrom(start.agent, port) })
	defer c.network.heal()
	c.awaitStartAfter(running, start.attempt)
	return cut.silenced.Load() > 0
}

// cutNetwork parts all agents and dispatchers from each other, until one of them gives up on a connection.
func (c *chaos) cutNetwork(container.ID) bool {
	cut := c.network.cut(func(int) bool { return true })
	defer c.network.heal()
	realpart.Eventually(c.t, func() error {
		if cut.abandoned.Load() == 0 {
			return errors.New("nobody has noticed that the network is cut")
		}
		return nil
	})
	return true
}

// awaitTheEnd is patient for as long as containers go on ending.
func (c *chaos) awaitTheEnd() {
	s := c.dispatchers[0]
	for ended := 0; ended < len(c.acknowledged); {
		before := ended
		s.awaitStatus(func(status api.Status) bool {
			ended = status.Containers[container.Complete] + status.Containers[container.Failed] + status.Containers[container.Cancelled]
			return ended > before
		})
		time.Sleep(100 * time.Millisecond) // the containers have more use for the processor
	}
	s.awaitStatus(poolIsEmpty)
}

// checkNotes holds what the containers wrote to what was acknowledged, and to what berth says of them.
func (c *chaos) checkNotes() {
	stored := map[container.ID]api.Container{}
	for paging := (api.Paging{}); ; {
		page, err := c.dispatchers[0].Containers(c.t.Context(), api.Filter{}, paging)
		must(c.t, err)
		for _, found := range page.Containers {
			stored[found.ID] = found
		}
		if paging.Cursor = page.NextCursor; page.NextCursor == "" {
			break
		}
	}
	files, err := os.ReadDir(filepath.Join(c.dir, "notes"))
	must(c.t, err)
	distinct := len(slices.Compact(slices.Sorted(slices.Values(c.acknowledged))))
	if want := *chaosContainers; distinct != want || len(stored) != want || len(files) != want {
		c.t.Errorf("of %d containers, %d were acknowledged, %d are stored and %d ran", want, distinct, len(stored), len(files))
	}
	again := 0
	for _, id := range c.acknowledged {
		if err := checkAttempts(c.notes(id), stored[id]); err != nil {
			c.t.Errorf("%s: %v; its notes are %v", id, err, c.notes(id))
		} else if output := c.dispatchers[int(id)%len(c.dispatchers)].output(id); !strings.HasSuffix(output, id.String()+"\n") {
			c.t.Errorf("the output of %s is %q", id, output)
		}
		again += max(0, stored[id].Attempts-1)
	}
	c.t.Logf("%d containers in %d requests; %d repeats of a request; %d further attempts", distinct, c.requests, c.repeats, again)
}

func checkAttempts(notes []note, stored api.Container) error {
	latest := 0
	for _, n := range notes {
		switch {
		case n.what == "overlap", n.attempt < latest:
			return errors.New("two attempts ran at once")
		case n.what == "start" && n.attempt == latest:
			return fmt.Errorf("attempt %d started twice", latest)
		}
		latest = n.attempt
	}
	if len(notes) == 0 || notes[len(notes)-1].what != "end" {
		return errors.New("its last attempt did not run to the end")
	}
	if stored.State != container.Complete || stored.Attempts != latest {
		return fmt.Errorf("berth has it %s after %d attempts (%s)", stored.State, stored.Attempts, stored.Outcome.Message)
	}
	return nil
}

func (c *chaos) checkNothingIsLeft() {
	realpart.Eventually(c.t, func() error {
		var nodes []string
		for _, s := range c.dispatchers {
			left, _ := filepath.Glob(s.path("state/nodes/*/agent"))
			nodes = append(nodes, left...)
		}
		if agents := c.agents(); len(agents)+len(nodes) > 0 {
			return fmt.Errorf("the processes %v and the nodes %v are left", agents, nodes)
		}
		return nil
	})
}
