package sim_test

import (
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

const storm = twoTypes + `
cloud: {max_ops_per_second: 2, call_timeout: 5s}
pool: {max_nodes: 6, max_cpus: 30, min_idle: 0, idle_timeout: 1m, boot_timeout: 2m, lost_timeout: 30s}
owners: {bob: {max_cpus: 10}}
`

// A sighting is what the database said of every container at one moment.
type sighting struct {
	at         time.Time
	containers []api.Container
}

// playStorm mixes work, changes and faults at random, then heals the cloud and
// requires that everything ends.
func playStorm(t *testing.T, database string, seed uint64) (*cluster, []sighting) {
	random, stormy := rand.New(rand.NewPCG(seed, 0)), true
	c := newClusterOn(t, database, storm, quota(24), func(o *sim.Options) { o.Seed, o.Cloud.PageSize = seed, 4 }, faults(func(fake.Call) error {
		if !stormy || random.IntN(5) > 0 {
			return nil
		}
		return []error{soldOut(), fmt.Errorf("connection reset"), &cloud.Error{Class: cloud.Throttled}}[random.IntN(3)]
	}))
	var sightings []sighting
	for range 60 {
		c.disturb(random)
		c.RunFor(time.Duration(1+random.IntN(20000)) * time.Millisecond)
		sightings = append(sightings, c.sight())
		c.RunFor(time.Millisecond)
	}
	stormy = false
	c.Do(model.Change{Verb: model.Release})
	c.awaitEmpty(5 * time.Hour)
	return c, append(sightings, c.sight())
}

func (c *cluster) disturb(random *rand.Rand) {
	some := model.Selector{IDs: []container.ID{container.ID(1 + random.IntN(60)), container.ID(1 + random.IntN(60))}}
	if random.IntN(2) == 0 {
		some = model.Selector{Groups: []container.GroupID{container.GroupID(1 + random.IntN(20))}}
	}
	switch machines := c.Cloud.Machines(); random.IntN(12) {
	case 0, 1, 2:
		verb := []model.Verb{model.Cancel, model.Hold, model.Release, model.Prioritize}[random.IntN(4)]
		c.Do(model.Change{Verb: verb, Match: some, Priority: random.IntN(3)})
	case 3:
		c.Crash()
		c.Start()
	case 4, 5:
		if len(machines) > 0 {
			if victim := machines[len(machines)-1-random.IntN(min(4, len(machines)))].ID; random.IntN(2) == 0 {
				c.Kill(victim)
			} else {
				c.CutOff(victim, time.Duration(random.IntN(90))*time.Second)
			}
		}
	default:
		r := work(1+random.IntN(5), 1<<random.IntN(4), time.Duration(1+random.IntN(90))*time.Second)
		r.Owner, r.Priority = []string{"ann", "bob"}[random.IntN(2)], random.IntN(2)
		c.submit(r)
	}
}

// sight also holds the database to what the core has in memory.
func (c *cluster) sight() sighting {
	c.t.Helper()
	all, err := c.store.Containers(c.t.Context(), api.Filter{}, 0, 1000)
	must(c.t, err)
	stored := model.Summary{Containers: map[container.State]int{}, Reasons: map[container.ReasonCode]int{}}
	for _, state := range container.States() {
		stored.Containers[state] = 0
	}
	for _, found := range all {
		if stored.Containers[found.State]++; found.State != container.Running && !found.State.Ended() {
			stored.Reasons[found.Reason.Code]++
		}
	}
	if diff := cmp.Diff(stored, model.Summary{Containers: c.Summary().Containers, Reasons: c.Summary().Reasons}); diff != "" {
		c.t.Fatalf("the database (-) and the core (+) differ:\n%s", diff)
	}
	nodes, err := c.store.Nodes(c.t.Context())
	must(c.t, err)
	for _, n := range nodes {
		if !n.Size.Holds(n.Used) {
			c.t.Fatalf("%s has %s on it, and only %s", n.ID, n.Used, n.Size)
		}
	}
	return sighting{c.Now().Add(time.Microsecond), all}
}

func TestStormsEndWithNothingLostAndNoMachineLeft(t *testing.T) {
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c, sightings := playStorm(t, "", seed)
			for _, found := range sightings[len(sightings)-1].containers {
				ran := slices.ContainsFunc(c.Runs, func(r *sim.Run) bool { return r.Container == found.ID && r.Number == found.Attempts })
				if found.State == container.Complete && !ran {
					t.Errorf("%s is complete, and its last attempt never ran", found.ID)
				}
			}
		})
	}
}

const seeds = 12

func TestHistoryTellsWhatWasTrueAtEveryMoment(t *testing.T) {
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		c, sightings := playStorm(t, newDatabase(t), 1)
		codes := map[container.ReasonCode]bool{}
		for i, s := range sightings {
			for j := i % 5; j < len(s.containers); j += 5 {
				then := s.containers[j]
				why, err := c.timeline(then.ID, s.at)
				must(t, err)
				if codes[then.Reason.Code] = true; why.Reason.Code == container.DispatcherDown {
					continue // the last commit before a crash is all that history has
				}
				if why.State != then.State || why.Reason.Reason != then.Reason {
					t.Fatalf("%s at %s was %s, %+v; history says %s, %+v", then.ID, s.at, then.State, then.Reason, why.State, why.Reason)
				}
			}
		}
		if len(codes) < 7 {
			t.Errorf("the storm met only the reasons %v", codes)
		}
	})
}

func TestTheSameSeedGivesTheSameHistory(t *testing.T) {
	first, _ := playStorm(t, "", 7)
	second, _ := playStorm(t, "", 7)
	if diff := cmp.Diff(first.decisions, second.decisions); diff != "" || len(first.decisions) < 100 {
		t.Errorf("of %d decisions, these differ:\n%s", len(first.decisions), diff)
	}
}

func TestALongStallOfManyContainersWritesFewRows(t *testing.T) {
	rows := 0
	c := newCluster(t, oneType+"pool: {max_nodes: 10}", faults(func(call fake.Call) error {
		if call.Op == cloud.OpLaunch {
			return soldOut()
		}
		return nil
	}), func(o *sim.Options) {
		o.AfterStep = func(out *model.Output) error {
			rows += len(out.Changes.Decisions) + len(out.Changes.Transitions)
			for _, w := range out.Changes.Waits {
				rows += len(w.Ranges)
			}
			return nil
		}
	})
	began := c.Now()
	c.submit(work(20_000, 1, time.Minute))
	c.RunFor(time.Hour)
	if rows > 1000 {
		t.Errorf("an hour's stall wrote %d rows of history", rows)
	}
	for id, want := range map[container.ID]container.ReasonCode{40: container.CloudCapacity, 41: container.MaxNodes, 20_000: container.MaxNodes} {
		why, err := c.timeline(id, began.Add(30*time.Minute))
		must(t, err)
		equal(t, fmt.Sprint("the reason of ", id), why.Reason.Code, want)
	}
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

	why, err := c.timeline(1, time.Time{})
	must(t, err)
	var story []string
	for _, m := range why.Timeline {
		story = append(story, fmt.Sprintf("%s %s %s", m.At.Sub(began).Round(time.Second), m.State, m.Reason))
	}
	want := []string{"0s queued ", "0s locked launching", "0s locked node_booting", "0s locked dispatcher_down",
		"1h0m10s locked ", "1h0m10s locked node_booting", "1h0m11s locked starting", "1h0m11s running ", "1h0m12s complete "}
	if diff := cmp.Diff(want, story); diff != "" {
		t.Error(diff)
	}
}
