// Package dispatcher assembles a berth server from its parts.
package dispatcher

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/drivers"
	"github.com/berth-dispatch/berth/dispatcher/internal/face/metrics"
	"github.com/berth-dispatch/berth/dispatcher/internal/loop/leader"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/host"
	"github.com/berth-dispatch/berth/lib/wire"
)

const inheritPatience = 2 * time.Second

// Options is what a server needs besides its settings.
type Options struct {
	Executable string           // the berth program, which each node runs as its agent
	AdminToken string           // empty: the one in admin.token, which the first start writes
	Log        *slog.Logger     // nil: none
	Ready      func(url string) // if set, it is called once requests are served
	// WrapDriver, if set, returns the driver that the pool calls in place of the configured one.
	WrapDriver func(cloud.Driver) cloud.Driver
	// Listener, if set, takes the place of the listen setting.
	Listener net.Listener
	// Reloads, if set, brings ways to read new settings. If those are wrong, the old ones stay.
	Reloads <-chan func() (config.Config, error)
}

// A server is one dispatcher, whether or not it leads.
type server struct {
	Options
	join      wire.Join
	self      store.Dispatcher
	inherited []string // see inheritedFile
	store     *store.Store
	seat      *leader.Seat
	metrics   *metrics.Metrics
	setup     atomic.Pointer[setup]
	begin     func() // lets requests in, once it leads or follows
}

// Serve runs a dispatcher until ctx ends. Nodes, and the containers on them, outlive it.
func Serve(ctx context.Context, settings config.Config, options Options) error {
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	given := settings
	if options.Listener != nil {
		settings.Listen = options.Listener.Addr().String()
	}
	c, err := Resolve(ctx, settings)
	if err != nil {
		return err
	}
	lock, err := lockState(ctx, c.StateDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	s := &server{Options: options, seat: &leader.Seat{}, inherited: inheritedNodes(c.StateDir)}
	s.metrics = metrics.New(host.Version(), s.seat.Leading)
	if err := s.listen(ctx, &c); err != nil {
		return err
	}
	defer s.Listener.Close()
	if s.store, err = store.OpenAs(ctx, c.Database, c.StateDir, s.self.ID); err != nil {
		return err
	}
	defer s.store.Close()
	if err := s.adopt(ctx, c, nil); err != nil {
		return err
	}
	defer func() { s.setup.Load().retire() }()
	return s.run(ctx, given)
}

func lockState(ctx context.Context, dir string) (io.Closer, error) {
	lock, err := inherit(ctx, func() (io.Closer, error) { return host.LockDir(dir) })
	if _, held := errors.AsType[*host.LockedError](err); held {
		return nil, fmt.Errorf("another dispatcher is running: %w; stop it, or set another state_dir (only on PostgreSQL can two share their work)", err)
	}
	if err != nil {
		return nil, fmt.Errorf("state_dir: %w", err)
	}
	return lock, nil
}

// listen opens the port, and settles how clients, nodes and peers reach it.
func (s *server) listen(ctx context.Context, c *config.Config) (err error) {
	plain := s.Listener
	if plain == nil {
		if plain, err = inherit(ctx, func() (net.Listener, error) { return new(net.ListenConfig).Listen(ctx, "tcp", c.Listen) }); err != nil {
			return fmt.Errorf("%w; free that address, or set another with listen", err)
		}
	}
	if s.AdminToken, err = publish(c, localURL(c, plain.Addr()), s.AdminToken); err == nil {
		s.Listener, s.join, err = secure(c, plain)
	}
	if err != nil {
		return errors.Join(err, plain.Close())
	}
	machine, _ := os.Hostname() // the rest tells most apart
	id := sha256.Sum256([]byte(machine + "\n" + c.StateDir + "\n" + s.join.URL))
	s.self = store.Dispatcher{ID: hex.EncodeToString(id[:8]), Peer: s.join.Peer(), Nodes: nodeFolder(c)}
	return nil
}

// inherit takes something that a dispatcher which has just been killed may hold for a moment longer.
func inherit[T any](ctx context.Context, take func() (T, error)) (T, error) {
	for deadline := time.Now().Add(inheritPatience); ; time.Sleep(inheritPatience / 100) {
		if taken, err := take(); err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return taken, err
		}
	}
}

// run stops leading only once its last request is answered.
func (s *server) run(stopping context.Context, given config.Config) error {
	tasks, ctx := errgroup.WithContext(stopping)
	leading, resign := context.WithCancel(context.WithoutCancel(ctx))
	begun := make(chan struct{})
	s.begin = sync.OnceFunc(func() { close(begun) })
	tasks.Go(func() error {
		campaign := leader.Campaign{Seat: s.seat, Store: s.store, Self: s.self, Log: s.Log, Lead: s.lead, Following: s.begin}
		if err := campaign.Run(leading, func(err error) bool { return errors.Is(err, errBadTypes) }); leading.Err() == nil {
			return err
		}
		return nil
	})
	tasks.Go(func() error { s.handleReloads(ctx, given); return nil })
	tasks.Go(func() error {
		defer resign()
		select {
		case <-ctx.Done():
			return nil
		case <-begun:
		}
		c := s.setup.Load().config
		announce(c, localURL(c, s.Listener.Addr()), s.join, s.Options)
		return serveHTTP(ctx, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.setup.Load().routes.ServeHTTP(w, r) }), s.Listener, s.Log)
	})
	return tasks.Wait()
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
	if !drivers.Named(c.Cloud.Driver).SameMachine && config.IsLoopback(advertised(c, c.Listen).Hostname()) {
		log.Warn("advertise_url is loopback, which no cloud's nodes can reach; see berth cloud check")
	}
	if options.Ready != nil {
		options.Ready(url)
	}
}
