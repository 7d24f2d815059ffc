package sim_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

const (
	bootTime = time.Minute
	oneType  = "instance_types: [{name: c4, arch: amd64, cpus: 4, memory: 16GiB, price: 0.2}]\n"
	twoTypes = `instance_types:
  - {name: c2, arch: amd64, cpus: 2, memory: 8GiB, price: 0.1}
  - {name: c8, arch: amd64, cpus: 8, memory: 32GiB, price: 0.5}
`
)

// A cluster is a world, with the questions that tests ask of it.
type cluster struct {
	*sim.World
	t         *testing.T
	config    *config.Config
	store     *store.Store
	dir       string // of the SQLite files
	decisions []model.Decision
}

func newCluster(t *testing.T, settings string, adjust ...func(*sim.Options)) *cluster {
	t.Helper()
	return newClusterOn(t, "", settings, adjust...)
}

func newClusterOn(t *testing.T, database, settings string, adjust ...func(*sim.Options)) *cluster {
	t.Helper()
	parsed, err := config.Parse([]byte("advertise_url: http://dispatcher\ndefaults: {arch: amd64}\n" + settings))
	must(t, err)
	c := &cluster{t: t, config: &parsed, dir: t.TempDir()}
	if database == "" {
		files, err := migrated()
		must(t, err)
		must(t, os.CopyFS(c.dir, files))
	}
	c.store, err = store.Open(t.Context(), database, c.dir)
	must(t, err)
	t.Cleanup(func() { must(t, c.store.Close()) })
	options := sim.Options{Config: c.config, Store: c.store, CallTime: 300 * time.Millisecond,
		Cloud:    fake.Options{ListDelay: 3 * time.Second, ShutdownTime: 20 * time.Second},
		BootTime: func(fake.Machine) time.Duration { return bootTime },
		AfterStep: func(out *model.Output) error {
			c.decisions = append(c.decisions, out.Changes.Decisions...)
			for _, d := range out.Changes.Decisions {
				if !slices.Contains(model.Actions(), d.Action) {
					return errors.New("model.Actions lacks " + d.Action)
				}
			}
			return checkReasons(out.Summary)
		}}
	for _, change := range adjust {
		change(&options)
	}
	c.World = sim.New(t.Context(), options)
	t.Cleanup(func() { must(t, c.Err()) })
	return c
}

// migrated is the files of an empty database. Making them takes longer than most tests.
var migrated = sync.OnceValues(func() (fstest.MapFS, error) {
	dir, err := os.MkdirTemp("", "berth-sim")
	if err != nil {
		return nil, err
	}
	store, err := store.Open(context.Background(), "", dir)
	if err == nil {
		err = store.Close()
	}
	files := fstest.MapFS{}
	for _, name := range []string{"berth.db", "output.db"} {
		data, readErr := os.ReadFile(filepath.Join(dir, name))
		files[name], err = &fstest.MapFile{Data: data}, errors.Join(err, readErr)
	}
	return files, errors.Join(err, os.RemoveAll(dir))
})

func checkReasons(s model.Summary) error {
	explained := 0
	for n := range maps.Values(s.Reasons) {
		explained += n
	}
	if waiting := s.Containers[container.Pending] + s.Containers[container.Queued] + s.Containers[container.Locked]; waiting != explained {
		return fmt.Errorf("%d containers wait, and the reasons are %v", waiting, s.Reasons)
	}
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func faults(fault func(fake.Call) error) func(*sim.Options) {
	return func(o *sim.Options) { o.Cloud.Fault = fault }
}

func work(count, cpus int, length time.Duration) container.Request {
	return container.Request{Owner: "ann", Count: count, Command: []string{"sleep", fmt.Sprint(length.Seconds())},
		Resources: container.Resources{CPUs: container.CPUs(cpus) * container.CPU}}
}

func (c *cluster) submit(r container.Request) model.Span {
	c.t.Helper()
	answer := c.Submit(r)
	must(c.t, answer.Err)
	return answer.Groups[0]
}

func (c *cluster) in(state container.State) int { return c.Summary().Containers[state] }

func (c *cluster) nodes(state worker.State) int { return c.Summary().Nodes[state] }

func (c *cluster) launches() int { return len(c.Cloud.Calls(cloud.OpLaunch)) }

// await lets time pass until so many containers are in a state.
func (c *cluster) await(n int, state container.State, within time.Duration) {
	c.t.Helper()
	if !c.RunUntil(within, func() bool { return c.in(state) == n }) {
		c.t.Fatalf("want %d %s within %s; have %+v (%v)", n, state, within, c.Summary(), c.Err())
	}
}

// awaitEmpty requires that all work ends and that no machine is left.
func (c *cluster) awaitEmpty(within time.Duration) {
	c.t.Helper()
	left := func(m fake.Machine) bool { return m.Ends.IsZero() || m.Ends.After(c.Now()) }
	empty := func() bool {
		nodes := slices.Max(slices.Collect(maps.Values(c.Summary().Nodes)))
		return len(c.Summary().Reasons)+c.in(container.Running)+nodes == 0 && !slices.ContainsFunc(c.Cloud.Machines(), left)
	}
	if !c.RunUntil(within, empty) {
		c.t.Fatalf("not empty within %s: %+v (%v)", within, c.Summary(), c.Err())
	}
}

func (c *cluster) container(id container.ID) api.Container {
	c.t.Helper()
	found, err := c.store.Container(c.t.Context(), id)
	must(c.t, err)
	return found
}

// expect checks a container's stored state and reason, and words of its message.
func (c *cluster) expect(id container.ID, state container.State, code container.ReasonCode, words ...string) {
	c.t.Helper()
	got := c.container(id)
	missing := func(word string) bool { return !strings.Contains(got.Reason.Message+got.Outcome.Message, word) }
	if got.State != state || got.Reason.Code != code || slices.ContainsFunc(words, missing) {
		c.t.Errorf("%s is %s, %+v, %+v; want %s, %q, saying %q", id, got.State, got.Reason, got.Outcome, state, code, words)
	}
}

func (c *cluster) decided(action string) []model.Decision {
	return slices.DeleteFunc(slices.Clone(c.decisions), func(d model.Decision) bool { return d.Action != action })
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// timeline returns what stored history says of a container at a time, or at its end if at is zero.
func (c *cluster) timeline(id container.ID, at time.Time) (api.Why, error) {
	history, err := c.store.ContainerHistory(c.t.Context(), id, at)
	if err != nil {
		return api.Why{}, err
	}
	return explain.Timeline(history), nil
}

// why returns what "berth why" would say of a container at a time.
func (c *cluster) why(found api.Container, at time.Time) (api.Why, error) {
	history, err := c.store.ContainerHistory(c.t.Context(), found.ID, at)
	if err != nil {
		return api.Why{}, err
	}
	return explain.Container(history, &found, c.Now()), nil
}
