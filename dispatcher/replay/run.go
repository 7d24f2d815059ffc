package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/dispatcher/internal/drivers"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
)

// stuckTimeout is how long a run goes on when nothing is running and nothing
// more is due to happen, before it is given up. Boots and shutdowns get extra time.
const stuckTimeout = 6 * time.Hour

// A run is the state of one call of [Scenario.Run].
type run struct {
	// Scenario is a copy, so the run can change its pool and its jobs.
	Scenario

	// hasZones is false if no offering's zone is known. The zones of
	// work from history are then left out, since it did run.
	hasZones bool

	world  *sim.World
	random *rand.Rand

	// err is set if the dispatcher refuses a job, which ends the run.
	err error

	// lastKnownEvent is the latest time at which something has happened or is
	// due to happen. stuckTimeout counts from there.
	lastKnownEvent time.Duration

	// These record what has happened so far.
	work     workState
	waits    waitTracker
	stalls   alertTracker
	warnings alertTracker
	points   []point
	commits  int
	boots    int

	// brokenMachines says, by id, which machines fail every container.
	brokenMachines map[string]bool

	// outages counts the dispatcher_down faults that are in force. They can
	// overlap. deferredCalls holds what clients have tried to do meanwhile.
	outages       int
	deferredCalls []func()
}

// Run simulates the scenario until its work has ended and the pool has shrunk,
// or until it is clear that this will never happen. The same seed always gives
// the same report.
func (s *Scenario) Run(ctx context.Context, seed uint64) (*Report, error) {
	if err := s.checkBootTime(); err != nil {
		return nil, err
	}
	learned, err := s.learn(ctx, seed)
	if err != nil {
		return nil, err
	}
	return newRun(s, seed).play(ctx, seed, learned)
}

func (s *Scenario) checkBootTime() error {
	if s.cloud.BootTime >= s.settings.Pool.BootTimeout {
		return fmt.Errorf("no node could ever join: the boot time is %s, and pool.boot_timeout is %s; "+
			"give a shorter --boot-time, or raise pool.boot_timeout", s.cloud.BootTime, s.settings.Pool.BootTimeout)
	}
	return nil
}

// play simulates the run, with a dispatcher that has already learned something.
func (r *run) play(ctx context.Context, seed uint64, learned model.Learned) (*Report, error) {
	options, err := r.worldOptions(ctx, seed)
	if err != nil {
		return nil, err
	}
	options.Learned = learned

	// Only a restart reads the database, and a run is much faster without one.
	if slices.ContainsFunc(r.faults, func(f fault) bool { return f.Kind == faultDispatcherDown }) {
		dir, err := os.MkdirTemp("", "berth-simulate-")
		if err != nil {
			return nil, err
		}
		defer func() { _ = os.RemoveAll(dir) }() // A leftover scratch folder is not worth failing for.

		options.Store, err = store.Open(ctx, "", dir)
		if err != nil {
			return nil, err
		}
		defer options.Store.Close()
	}

	r.world = sim.New(ctx, options)
	r.scheduleFaults()
	r.scheduleJobs()
	if err := r.runToEnd(); err != nil {
		return nil, err
	}
	return r.report()
}

func newRun(s *Scenario, seed uint64) *run {
	r := &run{
		Scenario:       *s,
		random:         rand.New(rand.NewPCG(seed, 0)),
		waits:          newWaitTracker(),
		brokenMachines: map[string]bool{},
	}
	r.hasZones = slices.ContainsFunc(r.offerings, func(o cloud.Offering) bool { return o.Zone != "" })

	// Other settings than the real run's may not allow all the nodes that it started with.
	if s.history != nil {
		r.pool = slices.DeleteFunc(slices.Clone(s.history.pool), func(n initialNodes) bool { return r.findOffering(n) < 0 })
		r.pool = r.pool[:min(len(r.pool), r.settings.Pool.MaxNodes)]
	}
	return r
}

// findOffering returns the position of the nodes' offering, or -1.
func (r *run) findOffering(nodes initialNodes) int {
	return slices.IndexFunc(r.offerings, func(o cloud.Offering) bool {
		inZone := nodes.zone == "" || o.Zone == "" || o.Zone == nodes.zone
		return o.Type == nodes.Type && o.Spot == nodes.Spot && inZone
	})
}

// worldOptions describes the simulated cluster, and connects it to the run's faults and records.
func (r *run) worldOptions(ctx context.Context, seed uint64) (sim.Options, error) {
	pool, err := r.initialPool()
	if err != nil {
		return sim.Options{}, err
	}
	return sim.Options{
		Config:    &r.settings,
		Offerings: r.offerings,
		Advisor:   drivers.Named(r.settings.Cloud.Driver).Advisor(&r.settings, ""),
		Pool:      pool,
		Sizes:     r.reportedSizes(),
		// A dispatcher that had run nothing before had not heard from any node either.
		SizesKnown: r.history == nil || len(r.history.earlierJobs) > 0,
		Seed:       seed,
		CallTime:   time.Duration(r.cloud.CallTime),
		Cloud: fake.Options{
			Quota:        r.cloud.Quota,
			Limits:       r.cloud.limiter(),
			Fault:        r.injectCallFault,
			ListDelay:    time.Duration(r.cloud.ListDelay),
			ShutdownTime: time.Duration(r.cloud.ShutdownTime),
		},
		BootTime: r.bootMachine,
		Broken:   func(m fake.Machine) bool { return r.brokenMachines[m.ID] },
		Pull:     r.pullImage,
		AfterStep: func(out *model.Output) error {
			r.observeStep(out)
			if r.err != nil {
				return r.err
			}
			return ctx.Err()
		},
	}, nil
}

func (r *run) initialPool() ([]sim.InitialNodes, error) {
	var pool []sim.InitialNodes
	for i, nodes := range r.pool {
		found := r.findOffering(nodes)
		if found < 0 {
			return nil, fmt.Errorf("pool[%d]: %s is not on offer; it must be in instance_types, with a spot_price for spot",
				i, nodes.Type)
		}
		pool = append(pool, sim.InitialNodes{
			Offering: r.offerings[found].WithDisk(nodes.disk),
			Count:    cmp.Or(nodes.Count, 1),
			BootTime: time.Duration(r.cloud.BootTime),
		})
	}
	return pool, nil
}

// now returns the virtual time since the start of the run.
func (r *run) now() time.Duration {
	if r.world == nil {
		return 0 // sim.New makes the first step before it returns.
	}
	return r.world.Now().Sub(sim.Epoch())
}

// expectEventAt keeps the run from being given up before t.
func (r *run) expectEventAt(t time.Duration) { r.lastKnownEvent = max(r.lastKnownEvent, t) }

// schedule calls do at the virtual time t, or next if t has passed.
func (r *run) schedule(t time.Duration, do func()) {
	r.expectEventAt(t)
	r.world.At(sim.Epoch().Add(t), do)
}

// scheduleClientCall is like schedule, for something that a client asks of the
// dispatcher. A client keeps trying, so in an outage the call waits for the restart.
func (r *run) scheduleClientCall(t time.Duration, call func()) {
	r.schedule(t, func() {
		if r.outages > 0 {
			r.deferredCalls = append(r.deferredCalls, call)
			return
		}
		call()
	})
}

// runToEnd lets virtual time pass until the work has ended and the pool has shrunk, or the run is stuck.
func (r *run) runToEnd() error {
	timeout := stuckTimeout + time.Duration(r.cloud.BootTime+r.cloud.BootJitter+r.cloud.ShutdownTime)

	// lastKnownEvent moves on as the run makes progress, so the limit has to be set again and again.
	workIsOver := func() bool { return r.work.unfinishedJobs == 0 || r.err != nil }
	for !workIsOver() && r.world.Err() == nil && r.now() < r.lastKnownEvent+timeout {
		r.world.RunUntil(r.lastKnownEvent+timeout-r.now(), workIsOver)
	}

	// The idle nodes are still being paid for, so the run includes their timeout.
	if r.work.unfinishedJobs == 0 {
		idleTimeout := time.Duration(min(r.settings.Pool.IdleTimeout, maxDuration))
		r.world.RunUntil(idleTimeout+timeout, func() bool { return r.surplusNodes() == 0 })
	}

	if r.err != nil {
		return r.err
	}
	err := r.world.Err()
	if err != nil && !errors.Is(err, context.Canceled) {
		return fmt.Errorf("the simulation broke down after %s: %w", r.now(), err)
	}
	return err
}

// surplusNodes returns how many nodes the pool has beyond pool.min_idle.
func (r *run) surplusNodes() int {
	latest := r.points[len(r.points)-1]
	return max(0, latest.nodes-r.settings.Pool.MinIdle)
}

// observeStep records the output of one step of the dispatcher.
func (r *run) observeStep(out *model.Output) {
	now := r.now()
	if !out.Changes.Empty() {
		r.commits++
	}
	r.waits.observeStep(now, out)
	r.observeAlerts(now, &out.Summary)
	for i := range out.Changes.Transitions {
		r.observeTransition(now, &out.Changes.Transitions[i])
	}
	r.points = append(r.points, newPoint(now, &out.Summary))
}
