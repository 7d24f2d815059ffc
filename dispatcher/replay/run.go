package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/ec2"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/container"
)

// patience is how long a run goes on, boots apart, once nothing runs and the scenario has nothing more to bring.
const patience = 6 * time.Hour

// A run is one playing of a scenario. Its times count from its start.
type run struct {
	Scenario
	world     *sim.World
	offerings []cloud.Offering
	random    *rand.Rand
	err       error

	work    work
	waits   waits
	points  []point
	commits int
	horizon time.Duration // the last moment at which something is known to happen

	broken   map[string]bool // by machine
	outages  int             // of the dispatcher, that have begun and not ended
	deferred []func()        // what clients have asked during them
}

// Run plays the scenario until its work has ended and the pool has shrunk, or
// until it is plain that it never will. The same seed gives the same report.
func (s *Scenario) Run(ctx context.Context, seed uint64) (*Report, error) {
	if boot, limit := s.cloud.BootTime, s.settings.Pool.BootTimeout; boot >= limit {
		return nil, fmt.Errorf("no node could ever join: the boot time is %s, and pool.boot_timeout is %s; give a shorter --boot-time, or raise that", boot, limit)
	}
	r := &run{Scenario: *s, random: rand.New(rand.NewPCG(seed, 0)), waits: newWaits(), broken: map[string]bool{}}
	r.furnish()
	options, err := r.options(ctx, seed)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(s.faults, func(f fault) bool { return f.Kind == dispatcherDown }) { // only a restart reads the database
		dir, err := os.MkdirTemp("", "berth-simulate-")
		if err != nil {
			return nil, err
		}
		defer func() { _ = os.RemoveAll(dir) }() // it is scratch
		if options.Store, err = store.Open(ctx, "", dir); err != nil {
			return nil, err
		}
		defer options.Store.Close()
	}
	r.world = sim.New(ctx, options)
	for i := range r.faults {
		f := &r.faults[i]
		r.at(time.Duration(f.At), func() { r.befall(f) })
		r.horizon = max(r.horizon, time.Duration(f.At+f.For))
	}
	r.plan()
	if err := r.play(); err != nil {
		return nil, err
	}
	return r.report()
}

// furnish fills in what a real start would take from its machine or its cloud.
func (r *run) furnish() {
	c := &r.settings
	c.AdvertiseURL, c.Defaults.Arch = "http://dispatcher", cmp.Or(c.Defaults.Arch, container.AMD64)
	if c.Cloud.Driver == config.DriverEC2 {
		r.offerings = ec2.Offerings(c)
		return
	}
	r.offerings = cloud.Offerings(c.InstanceTypes)
	for i := range r.offerings {
		o := &r.offerings[i]
		if o.Arch = cmp.Or(o.Arch, c.Defaults.Arch); strings.Contains(o.Type, ".") { // it is named as EC2's are
			o.Family = ec2.FamilyOf(o.Type)
		}
	}
}

func (r *run) options(ctx context.Context, seed uint64) (sim.Options, error) {
	options := sim.Options{Config: &r.settings, Offerings: r.offerings, Seed: seed, CallTime: time.Duration(r.cloud.CallTime),
		Cloud: fake.Options{Quota: r.cloud.Quota, Limits: r.cloud.limiter(), Fault: r.refusal,
			ListDelay: time.Duration(r.cloud.ListDelay), ShutdownTime: time.Duration(r.cloud.ShutdownTime)},
		BootTime: r.bootTime,
		Broken:   func(m fake.Machine) bool { return r.broken[m.ID] },
		AfterStep: func(out *model.Output) error {
			r.observe(out)
			return cmp.Or(r.err, ctx.Err())
		}}
	for i, s := range r.pool {
		at := slices.IndexFunc(r.offerings, func(o cloud.Offering) bool { return o.Type == s.Type && o.Spot == s.Spot })
		if at < 0 {
			return options, fmt.Errorf("pool[%d]: %s is not on offer; it must be in instance_types, with a spot_price for spot", i, s.Type)
		}
		options.Pool = append(options.Pool, sim.Standing{Offering: r.offerings[at], Count: cmp.Or(s.Count, 1)})
	}
	return options, nil
}

// limiter returns the cloud's own buckets.
func (m cloudModel) limiter() *cloud.Limiter {
	const plenty = math.MaxInt32 / 2
	for _, b := range bucketsOf(&m.RateLimits) {
		*b.Bucket = cmp.Or(*b.Bucket, config.Bucket{Rate: plenty, Burst: plenty})
	}
	return cloud.NewLimiter(config.Cloud{MaxOpsPerSecond: m.MaxOpsPerSecond, RateLimits: m.RateLimits})
}

func (r *run) now() time.Duration {
	if r.world == nil { // it takes its first step as it is made
		return 0
	}
	return r.world.Now().Sub(sim.Epoch())
}

func (r *run) at(t time.Duration, do func()) {
	r.horizon = max(r.horizon, t)
	r.world.At(sim.Epoch().Add(t), do)
}

// ask does what a client does, at a moment or as soon afterwards as a dispatcher runs.
func (r *run) ask(t time.Duration, do func()) {
	r.at(t, func() {
		if r.outages > 0 {
			r.deferred = append(r.deferred, do)
		} else {
			do()
		}
	})
}

func (r *run) play() error {
	pool := r.settings.Pool
	grace := patience + time.Duration(r.cloud.BootTime+r.cloud.BootJitter+r.cloud.ShutdownTime)
	ended := func() bool { return r.work.unfinished == 0 || r.err != nil }
	for !ended() && r.world.Err() == nil && r.now() < r.horizon+grace {
		r.world.RunUntil(r.horizon+grace-r.now(), ended)
	}
	if r.work.unfinished == 0 {
		shrunk := func() bool { return r.points[len(r.points)-1].nodes <= pool.MinIdle }
		r.world.RunUntil(time.Duration(min(pool.IdleTimeout, longest))+grace, shrunk)
	}
	if err := r.world.Err(); err != nil && r.err == nil && !errors.Is(err, context.Canceled) {
		return fmt.Errorf("the simulation broke down after %s: %w", r.now(), err)
	}
	return cmp.Or(r.err, r.world.Err())
}

func (r *run) observe(out *model.Output) {
	now := r.now()
	if !out.Changes.Empty() {
		r.commits++
	}
	r.waits.observe(now, out)
	for i := range out.Changes.Transitions {
		r.follow(now, &out.Changes.Transitions[i])
	}
	r.plot(now, &out.Summary)
}
