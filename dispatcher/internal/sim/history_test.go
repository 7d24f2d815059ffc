package sim_test

// These tests check that the stored history is true, repeatable and small.

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// The limits are tight, so that containers wait for many different reasons.
const stormSettings = twoTypes + `
cloud: {max_ops_per_second: 2, call_timeout: 5s}
pool: {max_nodes: 6, max_cpus: 30, min_idle: 0, idle_timeout: 1m, boot_timeout: 2m, lost_timeout: 30s}
owners: {bob: {max_cpus: 10}}
`

// A snapshot is what the database said about every container at one moment.
type snapshot struct {
	at         time.Time
	containers []api.Container
}

func (c *cluster) snapshot() snapshot {
	c.t.Helper()
	// The extra microsecond makes a query of the history include what was committed at this very moment.
	return snapshot{at: c.Now().Add(time.Microsecond), containers: c.storedContainers()}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// playStorm mixes work, changes and faults at random, and takes a snapshot
// after each. It then stops the faults and requires that everything ends.
func playStorm(t *testing.T, database string, seed uint64) (*cluster, []snapshot) {
	random := rand.New(rand.NewPCG(seed, 0))
	faultsOn := true
	failOneCallInFive := func(fake.Call) error {
		if !faultsOn || random.IntN(5) > 0 {
			return nil
		}
		return pick[error](random, soldOut(), errors.New("connection reset"), &cloud.Error{Class: cloud.Throttled})
	}
	c := newClusterOn(t, database, stormSettings, withQuota(24), withFaults(failOneCallInFive), func(o *sim.Options) {
		o.Seed = seed
		o.Cloud.PageSize = 4
	})

	var snapshots []snapshot
	for range 60 {
		c.doSomethingRandom(random)
		c.RunFor(time.Duration(1+random.IntN(20000)) * time.Millisecond)
		snapshots = append(snapshots, c.snapshot())
		c.RunFor(time.Millisecond) // The next action must come after the snapshot's time.
	}

	faultsOn = false
	c.change(model.Release)
	c.awaitEmpty(5 * time.Hour)
	return c, append(snapshots, c.snapshot())
}

func (c *cluster) doSomethingRandom(random *rand.Rand) {
	selector := randomSelector(random)
	switch random.IntN(12) {
	case 0, 1, 2:
		verb := pick(random, model.Cancel, model.Hold, model.Release, model.Prioritize)
		c.Do(model.Change{Verb: verb, Match: selector, Priority: random.IntN(3)})
	case 3:
		c.restart()
	case 4, 5:
		c.breakRecentMachine(random)
	default:
		count := 1 + random.IntN(5)
		cpus := pick(random, 1, 2, 4, 8)
		duration := time.Duration(1+random.IntN(90)) * time.Second
		owner := pick(random, "ann", "bob")
		c.submit(work(count, cpus, duration, ownedBy(owner), priority(random.IntN(2))))
	}
}

// randomSelector selects two containers or one group, which need not exist.
func randomSelector(random *rand.Rand) model.Selector {
	ids := []container.ID{container.ID(1 + random.IntN(60)), container.ID(1 + random.IntN(60))}
	if random.IntN(2) == 0 {
		return model.Selector{Groups: []container.GroupID{container.GroupID(1 + random.IntN(20))}}
	}
	return model.Selector{IDs: ids}
}

// breakRecentMachine kills or cuts off one of the last four machines to be launched.
func (c *cluster) breakRecentMachine(random *rand.Rand) {
	machines := c.Cloud.Machines()
	if len(machines) == 0 {
		return
	}
	fromEnd := random.IntN(min(4, len(machines)))
	id := machines[len(machines)-1-fromEnd].ID
	if random.IntN(2) == 0 {
		c.Kill(id)
	} else {
		c.CutOff(id, time.Duration(random.IntN(90))*time.Second)
	}
}

// findRun returns the run of a container's attempt, or nil if no machine started it.
func findRun(runs []*sim.Run, id container.ID, attempt int) *sim.Run {
	i := slices.IndexFunc(runs, func(r *sim.Run) bool { return r.Container == id && r.Number == attempt })
	if i < 0 {
		return nil
	}
	return runs[i]
}

func TestStormsEndWithNothingLostAndNoMachineLeft(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c, snapshots := playStorm(t, sqlite, seed)
			for _, found := range snapshots[len(snapshots)-1].containers {
				if found.State == container.Complete && findRun(c.Runs, found.ID, found.Attempts) == nil {
					t.Errorf("%s is complete, but its last attempt never ran", found.ID)
				}
			}
		})
	}
}

func TestHistoryTellsWhatWasTrueAtEveryMoment(t *testing.T) {
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		c, snapshots := playStorm(t, newDatabase(t), 1)
		reasonsSeen := map[container.ReasonCode]bool{}
		for i, s := range snapshots {
			// To save time, each snapshot has a different fifth of its containers checked.
			for j := i % 5; j < len(s.containers); j += 5 {
				then := s.containers[j]
				reasonsSeen[then.Reason.Code] = true
				history := c.timeline(then.ID, s.at)
				if history.Reason.Code == container.DispatcherDown {
					continue // History takes a dispatcher to be down from its last commit, not from its crash.
				}
				if history.State != then.State || history.Reason.Reason != then.Reason {
					t.Fatalf("%s at %s was %s, %+v; history says %s, %+v",
						then.ID, s.at, then.State, then.Reason, history.State, history.Reason)
				}
			}
		}
		if len(reasonsSeen) < 7 {
			t.Errorf("the storm is too mild: it met only the reasons %v", reasonsSeen)
		}
	})
}

func TestTheSameSeedGivesTheSameHistory(t *testing.T) {
	first, _ := playStorm(t, sqlite, 7)
	second, _ := playStorm(t, sqlite, 7)
	if len(first.decisions) < 100 {
		t.Errorf("the storm is too mild: it led to only %d decisions", len(first.decisions))
	}
	if diff := cmp.Diff(first.decisions, second.decisions); diff != "" {
		t.Errorf("these decisions differ:\n%s", diff)
	}
}

func TestALongStallOfManyContainersWritesFewRows(t *testing.T) {
	rows := 0
	countRows := func(out *model.Output) {
		rows += len(out.Changes.Decisions) + len(out.Changes.Transitions)
		for _, waits := range out.Changes.Waits {
			rows += len(waits.Ranges)
		}
	}
	c := newCluster(t, oneType+"pool: {max_nodes: 10}", failingAlways(cloud.OpLaunch, soldOut()), observingSteps(countRows))
	halfway := c.Now().Add(30 * time.Minute)
	c.submit(work(20_000, 1, time.Minute))
	c.RunFor(time.Hour)
	if rows > 1000 {
		t.Errorf("an hour's stall wrote %d rows of history", rows)
	}

	// Ten nodes would hold only the first 40 containers, but raising max_nodes would help none of the others.
	equal(t, "the reason of c-40", c.timeline(40, halfway).Reason.Code, container.CloudCapacity)
	equal(t, "the reason of c-41", c.timeline(41, halfway).Reason.Code, container.CloudCapacity)
	equal(t, "the reason of c-20000", c.timeline(20_000, halfway).Reason.Code, container.CloudCapacity)
}

func TestHistoryShowsWhenNoDispatcherRan(t *testing.T) {
	c := newCluster(t, oneType)
	began := c.Now()
	c.submit(work(1, 1, time.Second))
	c.RunFor(10 * time.Second)
	c.Crash()
	c.RunFor(time.Hour)
	c.Start()
	c.awaitEmpty(time.Hour)

	var timeline []string
	for _, m := range c.timeline(1, time.Time{}).Timeline {
		timeline = append(timeline, fmt.Sprintf("%s %s %s", m.At.Sub(began).Round(time.Second), m.State, m.Reason))
	}
	want := []string{
		"0s queued ",
		"0s locked launching",
		"0s locked node_booting",
		"0s locked dispatcher_down",
		"1h0m10s locked ",
		"1h0m10s locked node_booting",
		"1h0m11s locked starting",
		"1h0m11s running ",
		"1h0m12s complete ",
	}
	if diff := cmp.Diff(want, timeline); diff != "" {
		t.Error(diff)
	}
}
