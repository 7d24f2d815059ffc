package sim_test

// The tests in this directory are transcripts: each sets up a cluster, plays an
// incident on virtual time, and says what must be true along the way. This file
// has the cluster and its assertions. options_test.go has the settings and
// faults, and requests_test.go the work.
//
// Ids are given out in order, so a test can name them: the first container,
// group and node are each 1, and the first machine is fake-000001.

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/loop/purge"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// sqlite is the database argument that selects SQLite, in the test's own directory.
const sqlite = ""

// A cluster is a world with a real store, and the assertions that tests make about it.
type cluster struct {
	*sim.World
	t         *testing.T
	config    *config.Config // the dispatcher shares it, so a test can change a setting
	store     *store.Store
	dir       string           // holds the SQLite files
	decisions []model.Decision // all that were stored, unless an option replaced AfterStep
}

func newCluster(t *testing.T, settings string, options ...option) *cluster {
	t.Helper()
	return newClusterOn(t, sqlite, settings, options...)
}

func newClusterOn(t *testing.T, database, settings string, options ...option) *cluster {
	t.Helper()
	parsed, err := config.Parse([]byte("advertise_url: http://dispatcher\ndefaults: {arch: amd64}\n" + settings))
	must(t, err)
	c := &cluster{t: t, config: &parsed, dir: t.TempDir()}
	if database == sqlite {
		files, err := emptyDatabase()
		must(t, err)
		must(t, os.CopyFS(c.dir, files))
	}
	c.store, err = store.Open(t.Context(), database, c.dir)
	must(t, err)
	t.Cleanup(func() { must(t, c.store.Close()) })

	worldOptions := sim.Options{
		Config:    c.config,
		Store:     c.store,
		CallTime:  300 * time.Millisecond,
		Cloud:     fake.Options{ListDelay: 3 * time.Second, ShutdownTime: 20 * time.Second},
		BootTime:  func(fake.Machine) time.Duration { return bootTime },
		AfterStep: c.recordAndCheckStep,
	}
	for _, apply := range options {
		apply(&worldOptions)
	}
	c.World = sim.New(t.Context(), worldOptions)
	t.Cleanup(func() { must(t, c.Err()) })
	return c
}

// emptyDatabase returns the files of a migrated SQLite database. Tests copy
// them, because running the migrations takes longer than most tests do.
var emptyDatabase = sync.OnceValues(func() (files fstest.MapFS, err error) {
	dir, err := os.MkdirTemp("", "berth-sim")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	db, err := store.Open(context.Background(), sqlite, dir)
	if err != nil {
		return nil, err
	}
	if err := db.Close(); err != nil {
		return nil, err
	}
	files = fstest.MapFS{}
	for _, name := range []string{"berth.db", "output.db"} {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return nil, err
		}
		files[name] = &fstest.MapFile{Data: data}
	}
	return files, nil
})

func (c *cluster) recordAndCheckStep(out *model.Output) error {
	c.decisions = append(c.decisions, out.Changes.Decisions...)
	for _, d := range out.Changes.Decisions {
		if !slices.Contains(model.Actions(), d.Action) {
			return fmt.Errorf("the action %q is missing from model.Actions", d.Action)
		}
	}
	return checkEveryWaitHasAReason(out.Summary)
}

func checkEveryWaitHasAReason(s model.Summary) error {
	waiting := s.Containers[container.Pending] + s.Containers[container.Queued] + s.Containers[container.Locked]
	explained := 0
	for _, n := range s.Reasons {
		explained += n
	}
	if waiting != explained {
		return fmt.Errorf("%d containers are waiting, but the reasons are %v", waiting, s.Reasons)
	}
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func equalSlices[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func errorIs(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got the error %v, want %v", what, got, want)
	}
}

// What a test does to the cluster.

// submit submits the requests together, and returns the ids of the first one's containers.
func (c *cluster) submit(requests ...container.Request) model.Span {
	c.t.Helper()
	answer := c.Submit(requests...)
	must(c.t, answer.Err)
	return answer.Groups[0]
}

// change applies a verb to the given containers, or to all if none is given. It returns how many changed.
func (c *cluster) change(verb model.Verb, ids ...container.ID) int {
	return c.Do(model.Change{Verb: verb, Match: model.Selector{IDs: ids}}).Count
}

// commandNode is what an operator does with "berth nodes".
func (c *cluster) commandNode(node container.NodeID, verb model.NodeVerb) error {
	return c.Do(model.NodeCommand{Node: node, Verb: verb, By: "olga"}).Err
}

func (c *cluster) restart() {
	c.Crash()
	c.Start()
}

// warmUp leaves the cluster with n more idle nodes of four CPUs. No work may have completed before.
// Its containers have a kind of their own, so that they teach berth nothing about the test's work.
func (c *cluster) warmUp(n int) {
	c.t.Helper()
	c.submit(work(n, 4, time.Second, ofKind("warm-up")))
	c.await(n, container.Complete, 2*bootTime)
}

// purger returns the real purger, connected to the simulated dispatcher.
func (c *cluster) purger(retention time.Duration) *purge.Purger {
	return &purge.Purger{
		Store:     c.store,
		Retention: retention,
		Log:       slog.Default(),
		Ask:       func(_ context.Context, e model.Event) (model.Answer, error) { return c.Do(e), nil },
	}
}

// What a test waits for.

// await lets time pass until exactly n containers are in a state.
func (c *cluster) await(n int, state container.State, within time.Duration) {
	c.t.Helper()
	if !c.RunUntil(within, func() bool { return c.count(state) == n }) {
		c.t.Fatalf("want %d %s within %s; have %+v (%v)", n, state, within, c.Summary(), c.Err())
	}
}

// awaitEmpty lets time pass until all work has ended and no node or machine is left.
func (c *cluster) awaitEmpty(within time.Duration) {
	c.t.Helper()
	if !c.RunUntil(within, c.isEmpty) {
		c.t.Fatalf("the cluster is not empty after %s: %+v (%v)", within, c.Summary(), c.Err())
	}
}

func (c *cluster) isEmpty() bool {
	if len(c.Summary().Reasons) > 0 || c.count(container.Running) > 0 {
		return false
	}
	for _, n := range c.Summary().Nodes {
		if n > 0 {
			return false
		}
	}
	return !slices.ContainsFunc(c.Cloud.Machines(), c.isAlive)
}

// What a test asks about.

func (c *cluster) count(state container.State) int { return c.Summary().Containers[state] }

func (c *cluster) nodeCount(state worker.State) int { return c.Summary().Nodes[state] }

// machineCount counts the machines that were ever launched, including those that are gone.
func (c *cluster) machineCount() int { return len(c.Cloud.Machines()) }

func (c *cluster) launchCalls() int { return len(c.Cloud.Calls(cloud.OpLaunch)) }

func (c *cluster) terminateCalls() int { return len(c.Cloud.Calls(cloud.OpTerminate)) }

// throttledCalls counts the calls that the cloud refused because of its rate limits.
func (c *cluster) throttledCalls() int {
	n := 0
	for _, op := range []cloud.Op{cloud.OpLaunch, cloud.OpTerminate, cloud.OpList} {
		for _, call := range c.Cloud.Calls(op) {
			if call.Err != nil && cloud.Classify(call.Err).Class == cloud.Throttled {
				n++
			}
		}
	}
	return n
}

// wasTerminated reports whether a machine has been told to terminate. It may still be shutting down.
func wasTerminated(m fake.Machine) bool { return !m.Ends.IsZero() }

func (c *cluster) isAlive(m fake.Machine) bool { return !wasTerminated(m) || m.Ends.After(c.Now()) }

// decided returns the decisions with one action, oldest first.
func (c *cluster) decided(action string) []model.Decision {
	return slices.DeleteFunc(slices.Clone(c.decisions), func(d model.Decision) bool { return d.Action != action })
}

// container reads a container from the database.
func (c *cluster) container(id container.ID) api.Container {
	c.t.Helper()
	found, err := c.store.Container(c.t.Context(), id)
	must(c.t, err)
	return found
}

// expect checks a container's stored state and reason, and that the message
// of its reason or outcome contains each of the phrases.
func (c *cluster) expect(id container.ID, state container.State, code container.ReasonCode, phrases ...string) {
	c.t.Helper()
	got := c.container(id)
	message := got.Reason.Message + got.Outcome.Message
	missing := func(phrase string) bool { return !strings.Contains(message, phrase) }
	if got.State != state || got.Reason.Code != code || slices.ContainsFunc(phrases, missing) {
		c.t.Errorf("%s is %s, %+v, %+v; want %s, %q, saying %q", id, got.State, got.Reason, got.Outcome, state, code, phrases)
	}
}

// storedContainers reads the containers from the database. It also checks that
// the database agrees with the core's memory, and that no node is overfilled.
func (c *cluster) storedContainers() []api.Container {
	c.t.Helper()
	all, err := c.store.Containers(c.t.Context(), api.Filter{}, 0, 1000)
	must(c.t, err)
	inMemory := model.Summary{Containers: c.Summary().Containers, Reasons: c.Summary().Reasons}
	if diff := cmp.Diff(summarize(all), inMemory); diff != "" {
		c.t.Fatalf("the database (-) and the core (+) differ:\n%s", diff)
	}

	nodes, err := c.store.Nodes(c.t.Context())
	must(c.t, err)
	for _, n := range nodes {
		if !n.Size.Holds(n.Used) {
			c.t.Fatalf("%s has %s on it, but its size is only %s", n.ID, n.Used, n.Size)
		}
	}
	return all
}

func summarize(containers []api.Container) model.Summary {
	summary := model.Summary{Containers: map[container.State]int{}, Reasons: map[container.ReasonCode]int{}}
	for _, state := range container.States() {
		summary.Containers[state] = 0
	}
	for _, found := range containers {
		summary.Containers[found.State]++
		if isWaiting(found.State) {
			summary.Reasons[found.Reason.Code]++
		}
	}
	return summary
}

func isWaiting(state container.State) bool { return state != container.Running && !state.Ended() }

// timeline returns a container's stored history up to a time, or all of it if at is zero.
func (c *cluster) timeline(id container.ID, at time.Time) api.Why {
	c.t.Helper()
	history, err := c.store.ContainerHistory(c.t.Context(), id, at)
	must(c.t, err)
	return explain.Timeline(history)
}

// why returns what "berth why" says about a container at a time.
func (c *cluster) why(found api.Container, at time.Time) api.Why {
	c.t.Helper()
	history, err := c.store.ContainerHistory(c.t.Context(), found.ID, at)
	must(c.t, err)
	return explain.Container(history, &found, c.Now())
}
