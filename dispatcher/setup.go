package dispatcher

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/drivers"
	"github.com/berth-dispatch/berth/dispatcher/internal/face/native"
	"github.com/berth-dispatch/berth/dispatcher/internal/nodes"
	"github.com/berth-dispatch/berth/lib/host"
	"github.com/berth-dispatch/berth/lib/storage"
	"github.com/berth-dispatch/berth/lib/wire"
)

const reloadRefused = "the new settings are wrong; the old ones stay"

// A setup is all that follows from the settings, until they are read again.
type setup struct {
	config   *config.Config
	fallback *config.Config // the last settings that are known to be good, or else the first; nil for those
	proven   atomic.Bool    // the cloud knows their types
	provider *provider
	logins   map[string]wire.Login
	storage  *storage.Access
	routes   http.Handler

	current context.Context // ends when it is replaced
	replace context.CancelFunc
}

func (u *setup) retire() {
	u.replace()
	u.provider.close()
}

// adopt puts resolved settings in force, or fails and changes nothing.
func (s *server) adopt(ctx context.Context, c config.Config, fallback *config.Config) (err error) {
	next := &setup{config: &c, fallback: fallback, storage: storage.New(c.Storage.Allow, c.Cloud.EC2.Region, c.StateDir)}
	if next.logins, err = readLogins(&c); err != nil {
		return err
	}
	if next.provider, err = openProvider(ctx, &c, s.join, s.Options, s.nodeFolders); err != nil {
		return err
	}
	next.routes = native.NewHandler(native.Parts{Config: &c, Driver: drivers.Named(c.Cloud.Driver).Capabilities, Seat: s.seat, Store: s.store, Relay: &nodes.Relay{Store: s.store, Storage: next.storage},
		Programs: next.provider.programs, Metrics: s.metrics, Storage: next.storage, AdminToken: s.AdminToken, Version: host.Version(),
		Log: s.Log, CheckEngine: next.provider.checkEngine})
	next.current, next.replace = context.WithCancel(context.Background())
	if last := s.setup.Swap(next); last != nil {
		last.retire()
	}
	return nil
}

// nodeFolders returns where the local nodes are that other dispatchers have launched, or one that this has taken over from.
func (s *server) nodeFolders() []string {
	folders := slices.Clone(s.inherited)
	for _, d := range s.seat.Dispatchers() {
		if d.Nodes != "" && d.Nodes != s.self.Nodes && !slices.Contains(folders, d.Nodes) {
			folders = append(folders, d.Nodes)
		}
	}
	return folders
}

// heedReloads takes new settings until ctx ends. given is the first, as they were before they were resolved.
func (s *server) heedReloads(ctx context.Context, given config.Config) {
	for {
		select {
		case <-ctx.Done():
			return
		case read := <-s.Reloads:
			if err := s.reload(ctx, given, read); err != nil {
				s.Log.Error(reloadRefused, "error", err)
			} else {
				s.Log.Info("the settings are reloaded")
			}
		}
	}
}

func (s *server) reload(ctx context.Context, given config.Config, read func() (config.Config, error)) error {
	next, err := read()
	if err != nil {
		return err
	}
	current := s.setup.Load()
	inForce, fallback := current.config, current.fallback
	if fallback == nil || current.proven.Load() {
		fallback = inForce
	}
	if !reflect.DeepEqual(withFixed(next, &given), next) {
		s.Log.Warn("cluster, listen, advertise_url, state_dir, database, auth, tls and cloud.driver change only at a restart")
	}
	if next, err = Resolve(ctx, withFixed(next, inForce)); err != nil {
		return err
	}
	return s.adopt(ctx, next, fallback)
}

// withFixed returns c with the settings of from that a reload does not change.
func withFixed(c config.Config, from *config.Config) config.Config {
	c.Cluster, c.Listen, c.AdvertiseURL, c.StateDir, c.Database = from.Cluster, from.Listen, from.AdvertiseURL, from.StateDir, from.Database
	c.Auth, c.TLS, c.Cloud.Driver = from.Auth, from.TLS, from.Cloud.Driver
	return c
}

// readLogins returns the registries' credentials as nodes are given them.
func readLogins(c *config.Config) (map[string]wire.Login, error) {
	logins := map[string]wire.Login{}
	for name, r := range c.Registries {
		if r.PasswordFile != "" {
			text, err := os.ReadFile(r.PasswordFile)
			if err != nil {
				return nil, fmt.Errorf("registries.%s.password_file: %w", name, err)
			}
			r.Password = strings.TrimRight(string(text), "\r\n")
		}
		host := strings.ToLower(name)
		if host == "index.docker.io" || host == "registry-1.docker.io" {
			host = "docker.io"
		}
		logins[host] = wire.Login{Username: r.Username, Password: r.Password}
	}
	return logins, nil
}
