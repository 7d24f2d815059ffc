package config

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
	"github.com/berth-dispatch/berth/lib/wire"
)

// Check returns the first thing that is wrong with the settings, or nil.
func (c *Config) Check() error {
	if problem := c.check(); problem != nil {
		return problem
	}
	return nil
}

func (c *Config) check() *document.Error {
	return cmp.Or(
		require(c.Cluster != "", "cluster", "must not be empty"),
		container.CheckName("cluster", c.Cluster),
		oneOf("auth", c.Auth, AuthToken, AuthNone),
		oneOf("runtime", c.Runtime, wire.Auto, wire.Docker, wire.Process),
		c.checkListen(),
		checkHosts(c.Hosts),
		c.TLS.check(),
		checkURL("advertise_url", c.AdvertiseURL, "https://10.0.0.5:9280", "http", "https"),
		require(!strings.HasPrefix(c.StateDir, "$"), "state_dir", "variables are not expanded; write the path out, or begin it with ~/"),
		checkDatabase(c.Database),
		positive("stall_after", c.StallAfter),
		checkURL("stall_webhook", c.StallWebhook, "https://hooks.example.com/berth", "http", "https"),
		positive("retention", c.Retention),
		positive("fair_share.half_life", c.FairShare.HalfLife),
		c.Dependencies.check(),
		c.Storage.check(),
		c.Cloud.check(),
		c.Pool.check(),
		require(c.Containers.MaxOutput >= container.KiB, "containers.max_output", "must be at least 1KiB"),
		positive("containers.stop_grace", c.Containers.StopGrace),
		checkEach("registries", c.Registries, checkRegistry),
		c.checkInstanceTypes(),
		c.checkEC2(),
		c.Defaults.Arch.Check("defaults.arch"),
		checkEach("owners", c.Owners, func(_ string, o Owner) *document.Error {
			return cmp.Or(notNegative("weight", o.Weight), o.Defaults.Arch.Check("defaults.arch"))
		}),
	)
}

func (c *Config) checkListen() *document.Error {
	host, port, err := net.SplitHostPort(c.Listen)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return document.Errorf("listen", "%q is not an address and a port; write one such as 127.0.0.1:9280", c.Listen)
	}
	return require(c.Auth != AuthNone || IsLoopback(host), "auth",
		fmt.Sprintf("none is allowed on loopback only, and listen is %s; use token, or listen on 127.0.0.1", c.Listen))
}

func checkHosts(hosts []string) *document.Error {
	for i, name := range hosts {
		if _, err := netip.ParseAddr(name); err != nil && (name == "" || strings.ContainsAny(name, ":/*, ")) {
			return document.Errorf(fmt.Sprintf("hosts[%d]", i), "%q is not a host's name; write one such as berth.example.com, with no scheme, port or wildcard", name)
		}
	}
	return nil
}

// IsLoopback reports whether a host, given without a port, is this machine to itself alone.
func IsLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}

// checkURL never repeats the value, which may hold a password.
func checkURL(field, value, example string, schemes ...string) *document.Error {
	u, err := url.Parse(value)
	return require(value == "" || err == nil && slices.Contains(schemes, u.Scheme) && strings.HasPrefix(value[len(u.Scheme):], "://"),
		field, "must be empty, or a URL such as "+example)
}

func checkDatabase(value string) *document.Error {
	if u, err := url.Parse(value); err != nil || u.Host != "" && strings.Contains(u.EscapedPath()+u.EscapedFragment(), "@") {
		return document.Errorf("database", "cannot be read as a URL; in a password, write # / ? %% and a space as %%23 %%2F %%3F %%25 and %%20; "+
			"hosts, or a socket's folder, can also be given as in postgres:///berth?host=db1,db2&port=5432")
	}
	return checkURL("database", value, "postgres://berth@localhost/berth", "postgres", "postgresql")
}

func (d Dependencies) check() *document.Error {
	return cmp.Or(
		positive("dependencies.check_interval", d.CheckInterval),
		positive("dependencies.check_timeout", d.CheckTimeout),
		checkEach("dependencies.gates", d.Gates, func(_ string, command []string) *document.Error {
			return require(len(command) > 0 && command[0] != "", "", "give the program and its arguments, as in [/usr/local/bin/ready, --quiet]")
		}),
	)
}

func (s Storage) check() *document.Error {
	for i, entry := range s.Allow {
		scheme, rest, isURL := strings.Cut(entry, "://")
		ok := strings.HasPrefix(entry, "/") || isURL && scheme == "file" && strings.HasPrefix(rest, "/") ||
			isURL && slices.Contains([]string{"s3", "http", "https"}, scheme) && rest != "" && rest[0] != '/'
		if !ok {
			return document.Errorf(fmt.Sprintf("storage.allow[%d]", i), "%q is neither an absolute path nor a URL such as s3://bucket/prefix, with its scheme in lower case", entry)
		}
		if strings.ContainsAny(strings.ReplaceAll(entry, "{owner}", ""), "{}*") {
			return document.Errorf(fmt.Sprintf("storage.allow[%d]", i), "%q has a wildcard; the only one is {owner}, in lower case, and an entry allows all that is within it", entry)
		}
	}
	for i, entry := range s.Shared {
		if !strings.HasPrefix(strings.TrimPrefix(entry, "file://"), "/") {
			return document.Errorf(fmt.Sprintf("storage.shared[%d]", i), "%q is not an absolute path; name a folder that nodes mount too", entry)
		}
	}
	return nil
}

func (t TLS) check() *document.Error {
	return cmp.Or(
		require((t.CertFile == "") == (t.KeyFile == ""), "tls", "give both cert_file and key_file, or neither"),
		require(!t.Disabled || t.CertFile == "", "tls.disabled", "a certificate is given too; remove one or the other"),
	)
}

func checkRegistry(host string, r Registry) *document.Error {
	return cmp.Or(
		require(host != "" && !strings.ContainsAny(host, "/ "), "", "write the registry's host alone, as an image's name begins: ghcr.io, or docker.io"),
		require(r.Username != "", "username", "required"),
		require((r.Password == "") != (r.PasswordFile == ""), "", "give either password or password_file"),
	)
}

func (c Cloud) check() *document.Error {
	return cmp.Or(
		oneOf("cloud.driver", c.Driver, DriverLocal, DriverEC2),
		notNegative("cloud.max_launch_batch", c.MaxLaunchBatch),
		notNegative("cloud.max_ops_per_second", c.MaxOpsPerSecond),
		c.RateLimits.Launch.check("launch"),
		c.RateLimits.LaunchInstances.check("launch_instances"),
		c.RateLimits.Terminate.check("terminate"),
		c.RateLimits.TerminateInstances.check("terminate_instances"),
		c.RateLimits.List.check("list"),
		positive("cloud.call_timeout", c.CallTimeout),
		positive("cloud.sync_interval", c.SyncInterval),
	)
}

func (b Bucket) check(name string) *document.Error {
	field := "cloud.rate_limits." + name
	return cmp.Or(positive(field+".rate", b.Rate), positive(field+".burst", b.Burst))
}

func (p Pool) check() *document.Error {
	return cmp.Or(
		notNegative("pool.max_nodes", p.MaxNodes),
		notNegative("pool.min_idle", p.MinIdle),
		require(p.MinIdle <= p.MaxNodes || p.MaxNodes == 0, "pool.min_idle", fmt.Sprintf("must not be over pool.max_nodes, which is %d", p.MaxNodes)),
		notNegative("pool.max_cost_per_hour", p.MaxCostPerHour),
		notNegative("pool.max_containers_per_node", p.MaxContainersPerNode),
		require(p.MaxPriceFactor >= 1, "pool.max_price_factor", "must be 1 or more"),
		require(p.MemoryOverhead >= 0 && p.MemoryOverhead < 1, "pool.memory_overhead", "must be a fraction from 0 to under 1, such as 0.075"),
		positive("pool.idle_timeout", p.IdleTimeout),
		positive("pool.boot_timeout", p.BootTimeout),
		positive("pool.lost_timeout", p.LostTimeout),
	)
}

func (c *Config) checkInstanceTypes() *document.Error {
	named, lookedUp := map[string]bool{}, c.Cloud.Driver == DriverEC2
	for i, t := range c.InstanceTypes {
		problem := cmp.Or(
			require(t.Name != "", "name", "required"),
			container.CheckName("name", t.Name),
			require(!named[t.Name], "name", fmt.Sprintf("%q is given twice; give each type a name of its own", t.Name)),
			t.Arch.Check("arch"),
			require(t.CPUs > 0 || lookedUp, "cpus", "required; give a number such as 4"),
			require(t.Memory > 0 || lookedUp, "memory", "required; give a size such as 16GiB"),
			notNegative("gpus", t.GPUs),
			notNegative("price", t.Price),
			notNegative("spot_price", t.SpotPrice),
		)
		if problem != nil {
			return problem.Under(fmt.Sprintf("instance_types[%d]", i))
		}
		named[t.Name] = true
	}
	return nil
}

func require(ok bool, field, problem string) *document.Error {
	if ok {
		return nil
	}
	return &document.Error{Field: field, Problem: problem}
}

func positive[T ~int | ~int64 | ~float64](field string, value T) *document.Error {
	return require(value > 0, field, "must be more than 0")
}

func notNegative[T ~int | ~float64](field string, value T) *document.Error {
	return require(value >= 0, field, "must be 0 or more")
}

func oneOf[T ~string](field string, value T, known ...T) *document.Error {
	words := make([]string, len(known))
	for i, word := range known {
		words[i] = string(word)
	}
	return require(slices.Contains(known, value), field, fmt.Sprintf("%q is not known; write %s", value, strings.Join(words, " or ")))
}
