package dispatcher

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-dispatch/berth/dispatcher/internal/core"
	"github.com/berth-dispatch/berth/dispatcher/internal/loop"
	"github.com/berth-dispatch/berth/dispatcher/internal/loop/eventlog"
	"github.com/berth-dispatch/berth/dispatcher/internal/loop/leader"
	"github.com/berth-dispatch/berth/dispatcher/internal/loop/probe"
	"github.com/berth-dispatch/berth/dispatcher/internal/loop/purge"
	"github.com/berth-dispatch/berth/dispatcher/internal/loop/sampler"
	"github.com/berth-dispatch/berth/dispatcher/internal/loop/webhook"
	"github.com/berth-dispatch/berth/dispatcher/internal/nodes"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
)

// termPatience is how long a term may take to begin, as when it waits for a lock.
const termPatience = 5 * time.Second

// errBadTypes marks settings whose types the cloud does not know.
var errBadTypes = errors.New("the settings cannot be used")

// lead runs one term. Each change of settings gives it a new loop, which loads what the last one stored.
func (s *server) lead(ctx context.Context) error {
	beginning, cancel := context.WithTimeout(ctx, termPatience)
	defer cancel()
	if err := s.store.Lead(beginning, time.Now()); err != nil {
		return err
	}
	defer s.seat.Leave(false)
	for last := (*core.Core)(nil); ctx.Err() == nil; {
		active := s.setup.Load()
		var seed [32]byte
		_, _ = rand.Read(seed[:]) // it never fails
		join := s.join
		join.Peers = s.seat.Peers()
		core := core.New(active.config, active.provider.catalog, join, seed)
		core.InheritFrom(time.Now(), last)
		switch err := s.runLoop(ctx, active, core); {
		case err == nil || active.current.Err() != nil:
		case errors.Is(err, errBadTypes) && active.fallback != nil:
			s.Log.Error(reloadRefused, "error", err)
			if err := s.adopt(ctx, *active.fallback, nil); err != nil {
				return err
			}
		case last == nil, errors.Is(err, errBadTypes), errors.Is(err, store.ErrDeposed):
			return err
		default: // a reload has met a fault of the database's, which will pass
			s.Log.Error("the database is unavailable; containers run on, and requests are refused", "error", err)
			s.seat.Leave(false)
			time.Sleep(time.Second)
		}
		last = core
	}
	return nil
}

// runLoop returns when ctx ends, when the settings are replaced, or when the term is over.
func (s *server) runLoop(ctx context.Context, active *setup, core *core.Core) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(active.current, stop)()
	c, p := active.config, active.provider
	prober := &probe.Prober{Settings: c.Dependencies, Storage: active.storage, Request: s.store.Request}
	hook, samples := webhook.New(c.StallWebhook, c.Cluster, s.Log), &sampler.Sampler{Store: s.store, Log: s.Log}
	tasks, ctx := errgroup.WithContext(ctx)
	loop, err := loop.New(ctx, loop.Parts{Core: core, Store: s.store, Driver: p.driver, Refresher: p.surveyor, CheckDependencies: prober.Check, OnStall: hook.Notify,
		Observers: []func(loop.Update){s.metrics.Observe, samples.Observe}, CallTimeout: time.Duration(c.Cloud.CallTimeout), Log: s.Log})
	if err != nil {
		return err
	}
	agents := nodes.NewHub(c, active.logins, loop, s.store, s.Log)
	logs := &eventlog.Writer{Store: s.store, Storage: active.storage, Ask: loop.Ask, Log: s.Log}
	purger := &purge.Purger{Store: s.store, Retention: time.Duration(c.Retention), Ask: loop.Ask, Log: s.Log}
	s.seat.Take(&leader.Term{Loop: loop, Agents: agents, Warners: []leader.Warner{s.store, logs, prober}})
	tasks.Go(func() error {
		defer agents.HangUpAll()
		defer func() { s.seat.Leave(active.current.Err() != nil) }()
		return loop.Run(ctx, agents)
	})
	for _, run := range []func(context.Context){logs.Run, purger.Run, hook.Run, samples.Run} {
		tasks.Go(func() error { run(ctx); return nil })
	}
	tasks.Go(func() error {
		if err := p.checkTypes(ctx); err != nil {
			return fmt.Errorf("%w: %w", errBadTypes, err)
		}
		active.proven.Store(ctx.Err() == nil)
		s.begin()
		return nil
	})
	return tasks.Wait()
}
