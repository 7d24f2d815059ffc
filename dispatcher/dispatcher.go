// Package dispatcher assembles a berth server from its parts.
package dispatcher

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/api"
	"github.com/berth-dispatch/berth/dispatcher/internal/eventlog"
	"github.com/berth-dispatch/berth/dispatcher/internal/link"
	"github.com/berth-dispatch/berth/dispatcher/internal/metrics"
	"github.com/berth-dispatch/berth/dispatcher/internal/probe"
	"github.com/berth-dispatch/berth/dispatcher/internal/purge"
	"github.com/berth-dispatch/berth/dispatcher/internal/queue"
	"github.com/berth-dispatch/berth/dispatcher/internal/reconcile"
	"github.com/berth-dispatch/berth/dispatcher/internal/relay"
	"github.com/berth-dispatch/berth/dispatcher/internal/sampler"
	"github.com/berth-dispatch/berth/dispatcher/internal/step"
	"github.com/berth-dispatch/berth/dispatcher/internal/webhook"
	"github.com/berth-dispatch/berth/lib/host"
	"github.com/berth-dispatch/berth/lib/storage"
	"github.com/berth-dispatch/berth/lib/wire"
)

const (
	shutdownPatience = 5 * time.Second
	inheritPatience  = 2 * time.Second
)

// Options is what a server needs besides its settings.
type Options struct {
	Executable string           // the berth program, which each node runs as its agent
	AdminToken string           // empty: the one in admin.token, which the first start writes
	Log        *slog.Logger     // nil: none
	Ready      func(url string) // if set, it is called once requests are served
	// WrapDriver, if set, returns the driver that the pool calls in place of the configured one.
	WrapDriver func(cloud.Driver) cloud.Driver
}

// Serve runs a dispatcher until ctx ends. Nodes, and the containers on them, outlive it.
func Serve(ctx context.Context, settings config.Config, options Options) error {
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	c, err := Resolve(ctx, settings)
	if err != nil {
		return err
	}
	lock, err := inherit(ctx, func() (io.Closer, error) { return host.LockDir(c.StateDir) })
	if _, held := errors.AsType[*host.LockedError](err); held {
		return fmt.Errorf("another dispatcher is running: %w; stop it, or set another state_dir", err)
	}
	if err != nil {
		return fmt.Errorf("state_dir: %w", err)
	}
	defer lock.Close()

	listener, err := inherit(ctx, func() (net.Listener, error) { return new(net.ListenConfig).Listen(ctx, "tcp", c.Listen) })
	if err != nil {
		return fmt.Errorf("%w; free that address, or set another with listen", err)
	}
	defer listener.Close()
	if options.AdminToken, err = publish(&c, localURL(&c, listener.Addr()), options.AdminToken); err != nil {
		return err
	}
	listener, join, err := secure(&c, listener)
	if err != nil {
		return err
	}
	p, err := openProvider(ctx, &c, join, options)
	if err != nil {
		return err
	}
	defer p.close()
	store, err := queue.Open(ctx, c.Database, c.StateDir)
	if err != nil {
		return err
	}
	defer store.Close()
	if err := store.Lead(ctx, time.Now()); err != nil {
		return err
	}
	return run(ctx, &c, store, listener, p, join, options)
}

// inherit takes something that a dispatcher which has just been killed may hold for a moment longer.
func inherit[T any](ctx context.Context, take func() (T, error)) (T, error) {
	for deadline := time.Now().Add(inheritPatience); ; time.Sleep(inheritPatience / 100) {
		if taken, err := take(); err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return taken, err
		}
	}
}

func run(ctx context.Context, c *config.Config, store *queue.Store, listener net.Listener, p *provider, join wire.Join, options Options) error {
	logins, err := readLogins(c)
	if err != nil {
		return err
	}
	var seed [32]byte
	_, _ = rand.Read(seed[:]) // it never fails

	files := storage.New(c.Storage.Allow, c.Cloud.EC2.Region, c.StateDir)
	prober := &probe.Prober{Settings: c.Dependencies, Storage: files, Request: store.Request}
	hook := webhook.New(c.StallWebhook, c.Cluster, options.Log)

	meters, samples := metrics.New(host.Version()), &sampler.Sampler{Store: store, Log: options.Log}

	tasks, ctx := errgroup.WithContext(ctx)
	loop, err := reconcile.New(ctx, reconcile.Parts{Core: step.New(c, p.catalog, join, seed),
		Store: store, Driver: p.driver, Surveyor: p.surveyor, Check: prober.Check, Tell: hook.Tell, Observers: []func(reconcile.Turn){meters.Observe, samples.Observe},
		CallTimeout: time.Duration(c.Cloud.CallTimeout), Log: options.Log})
	if err != nil {
		return err
	}
	agents := link.NewHub(c, logins, loop, store, options.Log)
	logs := &eventlog.Writer{Store: store, Storage: files, Ask: loop.Ask, Log: options.Log}
	purger := &purge.Purger{Store: store, Retention: time.Duration(c.Retention), Ask: loop.Ask, Log: options.Log}
	server := &http.Server{
		Handler: api.NewHandler(api.Parts{Config: c, Loop: loop, Store: store, Agents: agents, Relay: &relay.Relay{Store: store, Storage: files}, Programs: p.programs,
			Metrics: meters, Storage: files, Warners: []api.Warner{logs, prober}, AdminToken: options.AdminToken, Version: host.Version(), Log: options.Log, CheckEngine: p.checkEngine}),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(options.Log.Handler(), slog.LevelWarn),
	}
	tasks.Go(func() error { return loop.Run(ctx, agents) })
	for _, run := range []func(context.Context){logs.Run, purger.Run, hook.Run, samples.Run} {
		tasks.Go(func() error { run(ctx); return nil })
	}
	tasks.Go(func() error {
		if err := p.checkTypes(ctx); err != nil {
			return err
		}
		announce(c, localURL(c, listener.Addr()), join, options)
		return serveHTTP(ctx, server, listener)
	})
	return tasks.Wait()
}

func serveHTTP(ctx context.Context, server *http.Server, listener net.Listener) error {
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownPatience)
	defer cancel()
	_ = server.Shutdown(patience) // whatever outstays it is cut off next
	return server.Close()
}

func announce(c *config.Config, url string, join wire.Join, options Options) {
	log := options.Log
	log.Info("serving", "url", url, "advertise_url", join.URL, "cluster", c.Cluster, "state_dir", c.StateDir, "driver", c.Cloud.Driver, "runtime", c.Runtime)
	if c.Runtime == wire.Process {
		log.Warn("runtime: process isolates nothing: images are ignored, and every command runs as the agent's user, with no limits")
	}
	if c.TLS.Disabled && !listensOnLoopback(c) {
		log.Warn("tls.disabled: tokens cross the network in the clear unless a proxy encrypts them")
	}
	if c.Cloud.Driver != config.DriverLocal && config.IsLoopback(advertised(c, c.Listen).Hostname()) {
		log.Warn("advertise_url is loopback, which no cloud's nodes can reach; see berth cloud check")
	}
	if options.Ready != nil {
		options.Ready(url)
	}
}
