package loop

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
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

// A rig is a loop on a real store, with a hand on each commit that stores a submission.
type rig struct {
	*store.Store
	t       *testing.T
	loop    *Loop
	cloud   *fake.Cloud
	around  func(changes *model.Changes, commit func() error) error
	hangUps atomic.Int32
}

func (r *rig) Commit(ctx context.Context, changes *model.Changes) error {
	commit := func() error { return r.Store.Commit(ctx, changes) }
	if len(changes.Groups) == 0 {
		return commit()
	}
	return r.around(changes, commit)
}

func (*rig) Send(model.Order) {}

func (r *rig) HangUpAll() { r.hangUps.Add(1) }

func newRig(t *testing.T, around func(*model.Changes, func() error) error) *rig {
	c, err := config.Parse([]byte("instance_types: [{name: a, cpus: 1, memory: 1GiB}]"))
	store, openErr := store.Open(t.Context(), "", t.TempDir())
	if err := errors.Join(err, openErr, store.Lead(t.Context(), time.Now())); err != nil {
		t.Fatal(err)
	}
	r := &rig{Store: store, t: t, around: around, cloud: fake.New(fake.Options{Now: time.Now})}
	r.loop, err = New(t.Context(), Parts{Core: core.New(&c, cloud.Catalog{Offerings: cloud.Offerings(c.InstanceTypes)}, wire.Join{URL: c.AdvertiseURL}, [32]byte{}), Store: r, Driver: r.cloud,
		CallTimeout: time.Minute, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	stopped := make(chan error)
	go func() { stopped <- r.loop.Run(t.Context(), r) }()
	t.Cleanup(func() {
		if err := errors.Join(<-stopped, store.Close()); err != nil {
			t.Error(err)
		}
	})
	return r
}

func (r *rig) submit(name string) error {
	_, err := r.loop.Ask(r.t.Context(), model.Submit{Requests: []container.Request{{Name: name, Command: []string{"true"}, Count: 1,
		Resources: container.Resources{CPUs: container.CPU}}}})
	return err
}

func (r *rig) stored() (names []string) {
	all, err := r.Containers(r.t.Context(), api.Filter{}, 0, 1000)
	if err != nil {
		r.t.Fatal(err)
	}
	for _, c := range all {
		names = append(names, c.Name)
	}
	slices.Sort(names)
	return names
}

// duringOneCommit submits the names while the commit of another submission is
// held up, and returns the error of each.
func duringOneCommit(t *testing.T, names []string, around func(*model.Changes, func() error) error) (*rig, []error) {
	entered, proceed := make(chan struct{}), make(chan struct{})
	r := newRig(t, func(changes *model.Changes, commit func() error) error {
		if changes.Groups[0].Request.Name == "first" {
			close(entered)
			<-proceed
			return commit()
		}
		return around(changes, commit)
	})
	var callers sync.WaitGroup
	errs := make([]error, len(names)+1)
	callers.Go(func() { errs[len(names)] = r.submit("first") })
	<-entered
	if calls := r.cloud.Calls(cloud.OpLaunch); len(calls) > 0 || r.loop.Summary().Containers[container.Locked] > 0 {
		t.Errorf("before its commit, a step made the calls %v, or showed in the summary", calls)
	}
	for i, name := range names {
		callers.Go(func() { errs[i] = r.submit(name) })
	}
	realpart.Eventually(t, func() error {
		if n := r.loop.callers(); n < len(names) {
			return fmt.Errorf("%d have arrived", n)
		}
		return nil
	})
	close(proceed)
	callers.Wait()
	return r, errs
}

func TestAllThatArrivesDuringOneCommitSharesTheNext(t *testing.T) {
	var sizes []int
	r, errs := duringOneCommit(t, slices.Repeat([]string{"later"}, 50), func(changes *model.Changes, commit func() error) error {
		sizes = append(sizes, len(changes.Groups))
		return commit()
	})
	if err := errors.Join(errs...); err != nil || !slices.Equal(sizes, []int{50}) || len(r.stored()) != 51 {
		t.Errorf("commits of %v submissions, %d stored, %v; want one commit of 50", sizes, len(r.stored()), err)
	}
}

func TestABadEventFailsAlone(t *testing.T) {
	r, errs := duringOneCommit(t, []string{"a", "bad", "b"}, func(changes *model.Changes, commit func() error) error {
		if slices.ContainsFunc(changes.Groups, func(g model.Group) bool { return g.Request.Name == "bad" }) {
			return errors.New("a constraint is broken")
		}
		return commit()
	})
	if errs[0] != nil || !errors.Is(errs[1], ErrUnavailable) || errs[2] != nil || !slices.Equal(r.stored(), []string{"a", "b", "first"}) {
		t.Errorf("got %v, and stored %v", errs, r.stored())
	}
	if r.hangUps.Load() == 0 {
		t.Error("the agents were not made to report to the reloaded core")
	}
}

func TestACommitWhoseReplyIsLostIsNotMadeTwice(t *testing.T) {
	r, errs := duringOneCommit(t, []string{"a", "b"}, func(_ *model.Changes, commit func() error) error {
		return errors.Join(commit(), errors.New("the connection broke"))
	})
	if err := errors.Join(errs...); err != nil || !slices.Equal(r.stored(), []string{"a", "b", "first"}) {
		t.Errorf("got %v, and stored %v", err, r.stored())
	}
	realpart.Eventually(t, func() error {
		if n := len(r.cloud.Machines()); n != 3 {
			return fmt.Errorf("%d machines, want 3", n)
		}
		return nil
	})
}
