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
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

var (
	chaosSeed       = flag.Uint64("chaos.seed", 1, "the seed for the faults, their victims and their timing; 0 picks one")
	chaosContainers = flag.Int("chaos.containers", 300, "how many containers to run on each database")
	chaosRepeats    = flag.Int("chaos.repeats", 1, "how many times to inject each kind of fault")
)

// chaosScript is what every container runs. It records its start and its end in
// a journal of its own, so that the test need not trust what berth says. The
// journal stays locked while any process of the attempt lives, which shows
// whether two attempts overlap. The script runs while the file $WHILE exists.
const chaosScript = `exec 9>> journals/$BERTH_CONTAINER_ID
flock -n 9 || echo overlap $BERTH_ATTEMPT $PPID >&9
echo start $BERTH_ATTEMPT $PPID >&9
while [ -e "$WHILE" ]; do sleep 0.1; done
echo $BERTH_CONTAINER_ID
echo end $BERTH_ATTEMPT $PPID >&9`

// A journalEntry is one line that [chaosScript] wrote.
type journalEntry struct {
	event    string // The event is "start", "end" or "overlap".
	attempt  int
	agentPID int
}

// A chaos is one cluster under load and faults.
type chaos struct {
	t           *testing.T
	dir         string
	random      *rand.Rand
	postgres    *realpart.Postgres // This is nil on SQLite.
	dispatchers []*server
	network     network

	mu           sync.Mutex
	acknowledged []container.ID
	requests     int
	retries      int
}

// TestChaos injects faults into a cluster while work is being submitted. Every
// acknowledged container must complete, no two of its attempts may overlap, and
// no node may be left.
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
			c.injectFaultsUnderLoad()
			c.awaitAllEnded()
			c.checkJournals()
			c.checkNothingIsLeft()
		})
	}
}

func startChaos(t *testing.T, seed uint64, dispatchers int) *chaos {
	c := &chaos{t: t, dir: t.TempDir(), random: rand.New(rand.NewPCG(seed, 0))}
	must(t, os.Mkdir(filepath.Join(c.dir, "journals"), 0o700))
	database := ""
	if dispatchers > 1 {
		c.postgres = realpart.StartPostgres(t)
		database = c.postgres.NewDatabase(t)
	}

	for range dispatchers {
		// Agents and other dispatchers reach this one through the proxy.
		proxy := listenOnLoopback(t)
		s := startServer(t, plainProcesses+fmt.Sprintf(`database: %q
advertise_url: http://%s
pool: {max_nodes: 4, idle_timeout: 2s, lost_timeout: 4s}
defaults: {max_attempts: 100}`, database, proxy.Addr()))
		go c.network.serve(t.Context(), proxy, strings.TrimPrefix(s.url, "http://"))
		c.dispatchers = append(c.dispatchers, s)
	}
	return c
}

// injectFaultsUnderLoad runs one round for each fault, in random order. Each
// round submits an equal share of the containers.
func (c *chaos) injectFaultsUnderLoad() {
	faults := c.faults()
	kinds := slices.Sorted(maps.Keys(faults))
	plan := slices.Repeat(kinds, *chaosRepeats)
	c.random.Shuffle(len(plan), func(i, j int) { plan[i], plan[j] = plan[j], plan[i] })

	timesInjected := map[string]int{}
	for round, kind := range plan {
		share := (*chaosContainers - len(c.acknowledged)) / (len(plan) - round)
		began := time.Now()
		injected := c.runRound(round, share, faults[kind])
		if injected {
			timesInjected[kind]++
		}
		c.t.Logf("%s: %.1fs", kind, time.Since(began).Seconds())
	}

	for _, kind := range kinds {
		c.t.Logf("%s: injected %d times", kind, timesInjected[kind])
		if timesInjected[kind] == 0 {
			c.t.Errorf("the fault %q was never injected", kind)
		}
	}
}

// runRound injects one fault while it submits the given number of containers.
func (c *chaos) runRound(round, containers int, inject fault) (injected bool) {
	ctx, cancel := context.WithTimeout(c.t.Context(), 5*time.Minute)
	var submitter sync.WaitGroup
	defer submitter.Wait()
	defer cancel()

	// One container runs for the whole round, so that the fault has a victim.
	marker := filepath.Join(c.dir, fmt.Sprint("fault", round))
	must(c.t, os.WriteFile(marker, nil, 0o600))
	request := container.Request{Priority: 1, Env: map[string]string{"WHILE": marker}}
	ids := c.submit(ctx, c.random, fmt.Sprint(round), request)
	if len(ids) == 0 {
		c.t.FailNow()
	}
	longRunning := ids[0]
	c.awaitStartAfter(longRunning, 0)

	random := rand.New(rand.NewPCG(c.random.Uint64(), 0))
	submitter.Go(func() {
		for left := containers - 1; left > 0 && ctx.Err() == nil; {
			count := min(left, 1+random.IntN(3+containers/25))
			c.submit(ctx, random, fmt.Sprint(round, "-", left), container.Request{Count: count})
			left -= count
			sleepUpTo(random, 100)
		}
	})

	// On a busy machine a victim can be lost before the fault hits it, so try several times.
	sleepUpTo(c.random, 700)
	for try := 0; try < 5 && !injected; try++ {
		injected = inject(longRunning)
	}
	must(c.t, os.Remove(marker))
	submitter.Wait()
	return injected
}

func sleepUpTo(random *rand.Rand, milliseconds int) {
	time.Sleep(time.Duration(random.IntN(milliseconds)) * time.Millisecond)
}

// submit sends a request to each dispatcher in turn, until one acknowledges it.
func (c *chaos) submit(ctx context.Context, random *rand.Rand, key string, request container.Request) []container.ID {
	request.Command = []string{"sh", "-c", chaosScript}
	request.Workdir = c.dir

	first := random.IntN(len(c.dispatchers))
	for retries := 0; ; retries++ {
		dispatcher := c.dispatchers[(first+retries)%len(c.dispatchers)]
		requestCtx, cancel := context.WithTimeout(ctx, 10*time.Second)
		submitted, err := dispatcher.SubmitOnce(requestCtx, key, request)
		cancel()
		if err == nil {
			c.recordAcknowledged(submitted.IDs, retries)
			return submitted.IDs
		}

		// A fault may cause no answer or a 503, but never any other refusal.
		problem, answered := errors.AsType[*api.Problem](err)
		refused := answered && problem.Status != http.StatusServiceUnavailable
		if refused || ctx.Err() != nil {
			c.t.Errorf("request %s: %v", key, err)
			return nil
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (c *chaos) recordAcknowledged(ids []container.ID, retries int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.acknowledged = append(c.acknowledged, ids...)
	c.requests++
	c.retries += retries
}

// journal returns the complete lines of a container's journal.
func (c *chaos) journal(id container.ID) []journalEntry {
	var entries []journalEntry
	for line := range strings.Lines(readFile(filepath.Join(c.dir, "journals", id.String()))) {
		var entry journalEntry
		_, err := fmt.Sscan(line, &entry.event, &entry.attempt, &entry.agentPID)
		if err == nil && strings.HasSuffix(line, "\n") {
			entries = append(entries, entry)
		}
	}
	return entries
}

// awaitStartAfter waits until a container has started a later attempt than the
// given one, and returns the start of its latest attempt.
func (c *chaos) awaitStartAfter(id container.ID, attempt int) (start journalEntry) {
	c.t.Helper()
	realpart.Eventually(c.t, func() error {
		for _, entry := range slices.Backward(c.journal(id)) {
			if entry.event == "start" && entry.attempt > attempt {
				start = entry
				return nil
			}
		}
		stored, err := c.dispatchers[0].Container(c.t.Context(), id)
		return fmt.Errorf("%s has started no attempt after %d: it is %s, %+v (%w)",
			id, attempt, stored.State, stored.Reason, err)
	})
	return start
}

// awaitAllEnded has no overall timeout: it waits for as long as containers keep ending.
func (c *chaos) awaitAllEnded() {
	s := c.dispatchers[0]
	for ended := 0; ended < len(c.acknowledged); {
		before := ended
		s.awaitStatus(func(status api.Status) bool {
			counts := status.Containers
			ended = counts[container.Complete] + counts[container.Failed] + counts[container.Cancelled]
			return ended > before
		})
		time.Sleep(100 * time.Millisecond) // Leave the processor to the containers.
	}
	s.awaitStatus(poolIsEmpty)
}

// checkJournals compares what the containers wrote with what was acknowledged and what berth has stored.
func (c *chaos) checkJournals() {
	list, err := listContainers(c.t.Context(), c.dispatchers[0].Client, api.Filter{}, noLimit)
	must(c.t, err)
	stored := map[container.ID]api.Container{}
	for _, found := range list.Containers {
		stored[found.ID] = found
	}

	journals, err := os.ReadDir(filepath.Join(c.dir, "journals"))
	must(c.t, err)
	distinct := len(slices.Compact(slices.Sorted(slices.Values(c.acknowledged))))
	if want := *chaosContainers; distinct != want || len(stored) != want || len(journals) != want {
		c.t.Errorf("of %d containers, %d were acknowledged, %d are stored and %d ran",
			want, distinct, len(stored), len(journals))
	}

	extraAttempts := 0
	for _, id := range c.acknowledged {
		extraAttempts += max(0, stored[id].Attempts-1)
		if err := checkAttempts(c.journal(id), stored[id]); err != nil {
			c.t.Errorf("%s: %v; its journal is %v", id, err, c.journal(id))
			continue
		}
		dispatcher := c.dispatchers[int(id)%len(c.dispatchers)]
		if output := dispatcher.output(id); !strings.HasSuffix(output, id.String()+"\n") {
			c.t.Errorf("the output of %s is %q", id, output)
		}
	}
	c.t.Logf("%d containers in %d requests; %d retries of a request; %d further attempts",
		distinct, c.requests, c.retries, extraAttempts)
}

func checkAttempts(journal []journalEntry, stored api.Container) error {
	latest := 0
	for _, entry := range journal {
		if entry.event == "overlap" || entry.attempt < latest {
			return errors.New("two attempts ran at once")
		}
		if entry.event == "start" && entry.attempt == latest {
			return fmt.Errorf("attempt %d started twice", latest)
		}
		latest = entry.attempt
	}

	if len(journal) == 0 || journal[len(journal)-1].event != "end" {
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
			nodes = append(nodes, s.agentDirs()...)
		}
		if agents := c.agentPIDs(); len(agents) > 0 || len(nodes) > 0 {
			return fmt.Errorf("the processes %v and the nodes %v are left", agents, nodes)
		}
		return nil
	})
}
