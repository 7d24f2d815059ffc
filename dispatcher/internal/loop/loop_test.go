package loop

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/core"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
)

// A commitHook is called in place of each commit that stores a submission. It
// calls commit to let the real one go ahead.
type commitHook func(changes *model.Changes, commit func() error) error

// A fixture is a running loop with a real database and a fake cloud. It is also
// the loop's Store and Agents, so that a test can interfere with commits.
type fixture struct {
	*store.Store
	t       *testing.T
	loop    *Loop
	cloud   *fake.Cloud
	hook    commitHook
	hangUps atomic.Int32
}

func (f *fixture) Commit(ctx context.Context, changes *model.Changes) error {
	commit := func() error { return f.Store.Commit(ctx, changes) }
	if len(changes.Groups) == 0 {
		return commit()
	}
	return f.hook(changes, commit)
}

func (*fixture) Send(model.Order) {}

func (f *fixture) HangUpAll() { f.hangUps.Add(1) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFixture(t *testing.T, hook commitHook) *fixture {
	settings, err := config.Parse([]byte("instance_types: [{name: a, cpus: 1, memory: 1GiB}]"))
	must(t, err)
	db, err := store.Open(t.Context(), "", t.TempDir())
	must(t, err)
	must(t, db.Lead(t.Context(), time.Now()))

	f := &fixture{Store: db, t: t, hook: hook, cloud: fake.New(fake.Options{Now: time.Now})}
	catalog := cloud.Catalog{Offerings: cloud.Offerings(settings.InstanceTypes)}
	f.loop, err = New(t.Context(), Parts{
		Core:        core.New(&settings, catalog, wire.Join{URL: settings.AdvertiseURL}, [32]byte{}),
		Store:       f,
		Log:         slog.New(slog.DiscardHandler),
		Driver:      f.cloud,
		CallTimeout: time.Minute,
	})
	must(t, err)

	stopped := make(chan error)
	go func() { stopped <- f.loop.Run(t.Context(), f) }()
	t.Cleanup(func() {
		runErr := <-stopped
		must(t, errors.Join(runErr, db.Close()))
	})
	return f
}

// submit submits one container that needs a whole node.
func (f *fixture) submit(name string) error {
	request := container.Request{
		Name:      name,
		Command:   []string{"true"},
		Count:     1,
		Resources: container.Resources{CPUs: container.CPU},
	}
	_, err := f.loop.Ask(f.t.Context(), model.Submit{Requests: []container.Request{request}})
	return err
}

// storedNames returns the names of the containers in the database, sorted.
func (f *fixture) storedNames() []string {
	containers, err := f.Containers(f.t.Context(), api.Filter{}, 0, 1000)
	must(f.t, err)
	var names []string
	for _, c := range containers {
		names = append(names, c.Name)
	}
	slices.Sort(names)
	return names
}

// submitAsOneBatch makes the named submissions reach the loop together. It
// submits a container called "first", and blocks that commit until the others
// are all in the inbox. The hook sees only the later commits.
//
// It returns the error of each submission in order, and then that of "first".
func submitAsOneBatch(t *testing.T, names []string, hook commitHook) (*fixture, []error) {
	blocked := make(chan struct{})
	unblock := make(chan struct{})
	f := newFixture(t, func(changes *model.Changes, commit func() error) error {
		if changes.Groups[0].Request.Name != "first" {
			return hook(changes, commit)
		}
		close(blocked)
		<-unblock
		return commit()
	})

	var callers sync.WaitGroup
	errs := make([]error, len(names)+1)
	callers.Go(func() { errs[len(names)] = f.submit("first") })
	<-blocked

	// The step has decided to launch a node, but nobody may see that before the commit.
	if calls := f.cloud.Calls(cloud.OpLaunch); len(calls) > 0 {
		t.Errorf("a step called the cloud before its commit: %v", calls)
	}
	if f.loop.Summary().Containers[container.Locked] > 0 {
		t.Error("a step showed in the summary before its commit")
	}

	for i, name := range names {
		callers.Go(func() { errs[i] = f.submit(name) })
	}
	realpart.Eventually(t, func() error {
		if arrived := f.loop.inbox.callers(); arrived < len(names) {
			return fmt.Errorf("only %d submissions have arrived", arrived)
		}
		return nil
	})
	close(unblock)
	callers.Wait()
	return f, errs
}

func TestEventsThatArriveDuringOneCommitShareTheNext(t *testing.T) {
	var batchSizes []int
	names := slices.Repeat([]string{"later"}, 50)
	f, errs := submitAsOneBatch(t, names, func(changes *model.Changes, commit func() error) error {
		batchSizes = append(batchSizes, len(changes.Groups))
		return commit()
	})

	must(t, errors.Join(errs...))
	if !slices.Equal(batchSizes, []int{50}) {
		t.Errorf("the commits had %v submissions; want one commit of 50", batchSizes)
	}
	if stored := len(f.storedNames()); stored != 51 {
		t.Errorf("%d containers are stored; want 51", stored)
	}
}

func TestABadEventFailsAlone(t *testing.T) {
	isBad := func(g model.Group) bool { return g.Request.Name == "bad" }
	f, errs := submitAsOneBatch(t, []string{"a", "bad", "b"}, func(changes *model.Changes, commit func() error) error {
		if slices.ContainsFunc(changes.Groups, isBad) {
			return errors.New("a constraint is violated")
		}
		return commit()
	})

	if errs[0] != nil || !errors.Is(errs[1], ErrUnavailable) || errs[2] != nil {
		t.Errorf("got the errors %v; want only the second to be ErrUnavailable", errs)
	}
	if stored := f.storedNames(); !slices.Equal(stored, []string{"a", "b", "first"}) {
		t.Errorf("stored %v; want all but the bad one", stored)
	}
	if f.hangUps.Load() == 0 {
		t.Error("the agents were not made to reconnect to the reloaded core")
	}
}

// The commit succeeds, but the loop gets an error. It must neither store the
// submissions twice, nor lose the launches that it decided on in that step.
func TestACommitWhoseReplyIsLostIsNotMadeTwice(t *testing.T) {
	f, errs := submitAsOneBatch(t, []string{"a", "b"}, func(_ *model.Changes, commit func() error) error {
		return errors.Join(commit(), errors.New("the connection broke"))
	})

	must(t, errors.Join(errs...))
	if stored := f.storedNames(); !slices.Equal(stored, []string{"a", "b", "first"}) {
		t.Errorf("stored %v; want each submission once", stored)
	}
	realpart.Eventually(t, func() error {
		if machines := len(f.cloud.Machines()); machines != 3 {
			return fmt.Errorf("the cloud has %d machines; want 3", machines)
		}
		return nil
	})
}

func TestALoggedDecisionSaysWhenTheNextTryIs(t *testing.T) {
	var log strings.Builder
	l := &Loop{parts: Parts{Log: slog.New(slog.NewTextHandler(&log, nil))}}
	l.logDecision(t.Context(), model.Decision{
		Action:  model.ActionWait,
		Message: "no capacity",
		NextTry: time.Date(2026, 1, 31, 9, 30, 0, 0, time.UTC),
	})

	const want = `message="no capacity; next try at 2026-01-31T09:30:00Z"`
	if !strings.Contains(log.String(), want) {
		t.Errorf("logged %s; want it to contain %s", log.String(), want)
	}
}
