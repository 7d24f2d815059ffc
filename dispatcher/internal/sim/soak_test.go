package sim_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

var (
	soakFor   = flag.Duration("soak", 0, "run long seeds for this long")
	soakSeeds = flag.Int64("seeds", 20, "how many short seeds to run")
	soakSeed  = flag.Int64("seed", -1, "run only this seed, or with -soak begin at it")
)

// Seeds below shortSeeds are short, and the rest long.
const (
	shortSeeds = 300
	shortTurns = 8
	longTurns  = 80
)

// One container in so many has its history read back.
const explainEvery = 4

// TestSoak plays seeded trials, as many at once as there are cores.
func TestSoak(t *testing.T) {
	first, more := int64(0), func(seed int64) bool { return seed < min(*soakSeeds, shortSeeds) }
	switch end := time.Now().Add(*soakFor); {
	case *soakFor > 0:
		first, more = max(shortSeeds, *soakSeed), func(int64) bool { return time.Now().Before(end) }
	case *soakSeed >= 0:
		first, more = *soakSeed, func(seed int64) bool { return seed == *soakSeed }
	}
	var taken, played, steps atomic.Int64
	next := func() int64 { return first + taken.Add(1) - 1 }
	var players sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		players.Go(func() {
			for seed := next(); more(seed) && !t.Failed(); seed = next() {
				t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { steps.Add(play(t, seed)) })
				played.Add(1)
			}
		})
	}
	players.Wait()
	t.Logf("%d seeds from %d, with the promises checked after each of %d steps", played.Load(), first, steps.Load())
}

// play runs one trial, and returns how many steps it checked.
func play(t *testing.T, seed int64) int64 {
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("to repeat: go test ./dispatcher/internal/sim -run='^TestSoak$' -seed=%d", seed)
		}
	})
	turns := shortTurns
	if seed >= shortSeeds {
		turns = longTurns
	}
	r := newTrial(t, uint64(seed))
	r.submitWork()
	for range turns {
		r.takeTurn()
		r.RunFor(r.upTo(pick(r, time.Second, 10*time.Second, time.Minute)))
	}
	r.heal()
	r.requireDrained()
	return r.steps
}

// A trial is a cluster whose settings, work and faults all come from one seed.
type trial struct {
	*cluster
	ledger *ledger
	random *rand.Rand
	groups []model.Span
	steps  int64

	stormy bool
	outage struct { // calls of one kind all fail for a time
		op    cloud.Op
		err   error
		until time.Time
	}
}

func pick[T any](r *trial, choices ...T) T { return choices[r.random.IntN(len(choices))] }

func (r *trial) upTo(d time.Duration) time.Duration {
	return time.Duration(1+r.random.Int64N(d.Milliseconds())) * time.Millisecond
}

// mishap reports whether something goes wrong that, until the trial heals, does once in so many times.
func (r *trial) mishap(oneIn int) bool { return r.stormy && r.random.IntN(oneIn) == 0 }

func newTrial(t *testing.T, seed uint64) *trial {
	r := &trial{ledger: newLedger(), random: rand.New(rand.NewPCG(seed, 0))}
	settings := fmt.Sprintf(`
instance_types:
  - {name: c2, arch: amd64, cpus: 2, memory: 8GiB, price: 0.1, spot_price: 0.04}
  - {name: c8, arch: amd64, cpus: 8, memory: 32GiB, price: 0.5, spot_price: 0.2}
cloud: {max_ops_per_second: %g, call_timeout: 5s, rate_limits: {launch: {rate: %g, burst: 2}}}
pool: {max_nodes: %d, max_cpus: %d, idle_timeout: %s, boot_timeout: 2m, lost_timeout: 30s}
owners: {bob: {max_cpus: 10}, cy: {weight: 3}}`,
		pick(r, 0.5, 2, 50), pick(r, 0.1, 5), pick(r, 1, 3, 10), pick(r, 12, 100), pick(r, "5s", "1m"))
	r.cluster = newCluster(t, settings, func(o *sim.Options) {
		r.ledger.fillBuckets(o.Config.Cloud)
		r.arrangeFaults(o)
		o.Seed, o.AfterStep = seed, r.afterStep
	})
	_, err := r.Cloud.Launch(t.Context(), cloud.LaunchRequest{Token: "foreign", Count: 1,
		Offering: cloud.Offering{Type: "x1", Family: "X", Size: container.Resources{CPUs: container.CPU}},
		Tags:     cloud.Tags{Cluster: r.config.Cluster, Identity: foreignIdentity, Launch: 1}})
	must(t, err)
	r.stormy = true
	return r
}

func (r *trial) arrangeFaults(o *sim.Options) {
	o.Cloud = fake.Options{Fault: r.serve, Quota: pick[container.CPUs](r, 0, 8, 24) * container.CPU, PageSize: pick(r, 0, 5),
		ListDelay: r.upTo(20 * time.Second), ShutdownTime: r.upTo(30 * time.Second),
		TrimToQuota: pick(r, false, true), EndingIsFree: pick(r, false, true)}
	o.BootTime = func(m fake.Machine) time.Duration {
		if isForeign(m) || r.mishap(15) {
			return never
		}
		return r.upTo(bootTime)
	}
	o.Broken = func(fake.Machine) bool { return r.mishap(30) }
	o.Lateness = func() time.Duration {
		if r.mishap(8) {
			return r.upTo(pick(r, 4*time.Second, 40*time.Second))
		}
		return 0
	}
	o.FailCommit = func() (fails, stored bool) {
		if fails = r.mishap(25); fails {
			r.ledger.cut[everyMachine] = r.Now()
		}
		return fails, pick(r, false, true)
	}
}

// serve is the cloud's side of each call.
func (r *trial) serve(call fake.Call) error {
	if call.Offering.Type != "x1" {
		r.ledger.pay(call)
	}
	switch {
	case r.stormy && call.Op == r.outage.op && call.At.Before(r.outage.until):
		return r.outage.err
	case r.mishap(6):
		return r.cloudError()
	default:
		return nil
	}
}

func (r *trial) cloudError() error {
	scope := pick(r, cloud.ScopeOffering, cloud.ScopeFamily, cloud.ScopeMarket, cloud.ScopeAll)
	return pick[error](r, soldOut(), errors.New("connection reset"), context.DeadlineExceeded,
		&cloud.Error{Class: cloud.Throttled, Code: "RequestLimitExceeded"},
		&cloud.Error{Class: cloud.Quota, Scope: scope, Code: "VcpuLimitExceeded"},
		&cloud.Error{Class: cloud.Misconfigured, Scope: scope, Code: "UnauthorizedOperation"})
}

func (r *trial) afterStep(out *model.Output) error {
	r.ledger.record(out)
	if r.cluster == nil { // the world is still being made, and is empty
		return nil
	}
	r.steps++
	if err := (audit{r.ledger, out, r.Cloud.Machines(), r.Runs}).checkPromises(); err != nil {
		return fmt.Errorf("at %s: %w", r.Now().Format(time.StampMilli), err)
	}
	return nil
}

func (r *trial) takeTurn() {
	pick(r, r.submitWork, r.submitWork, r.submitWork, r.changeWork, r.changeWork,
		r.harmMachine, r.harmMachine, r.commandNode, r.beginOutage, r.restart)()
}

func (r *trial) submitWork() {
	request := work(pick(r, 1, 1, 2, 5), pick(r, 1, 1, 2, 4, 8), time.Duration(1+r.random.IntN(90))*time.Second)
	request.Owner, request.Priority = pick(r, "ann", "bob", "cy"), r.random.IntN(2)
	request.Resources.Memory = pick[container.Bytes](r, 1, 1, 6, 20) * container.GiB
	request.Spot, request.Hold = new(r.random.IntN(3) == 0), r.random.IntN(8) == 0
	var parents model.Span
	if len(r.groups) > 0 && r.random.IntN(3) == 0 {
		parents = pick(r, r.groups[max(0, len(r.groups)-4):]...)
		request.Owner = r.container(parents.First).Owner
		if pick(r, false, true) {
			request.After = []string{parents.Group.String()}
		} else {
			request.AfterEach, request.Count = parents.Group.String(), parents.Count
		}
	}
	answer := r.Submit(request)
	if !r.acknowledged(answer) {
		return
	}
	r.groups = append(r.groups, answer.Groups[0])
	for i, id := range idsOf(answer.Groups[0]) {
		e := r.ledger.entry(id)
		if e.parents = idsOf(parents); request.AfterEach != "" {
			e.parents = e.parents[i : i+1]
		}
	}
}

func idsOf(span model.Span) (ids []container.ID) {
	for i := range container.ID(span.Count) {
		ids = append(ids, span.First+i)
	}
	return ids
}

// acknowledged allows a request to fail only with its commit.
func (r *trial) acknowledged(answer model.Answer) bool {
	must(r.t, r.Err())
	if !errors.Is(answer.Err, sim.ErrCommit) {
		must(r.t, answer.Err)
	}
	return answer.Err == nil
}

func (r *trial) changeWork() {
	if len(r.groups) == 0 {
		return
	}
	ids := idsOf(pick(r, r.groups[max(0, len(r.groups)-6):]...))
	r.apply(pick(r, model.Cancel, model.Hold, model.Release, model.Prioritize), ids[r.random.IntN(len(ids)):])
}

func (r *trial) apply(verb model.Verb, ids []container.ID) {
	ids = slices.DeleteFunc(ids, func(id container.ID) bool { return r.ledger.entry(id).State.Ended() })
	if len(ids) == 0 {
		return
	}
	for _, id := range ids {
		e := r.ledger.entry(id)
		e.released = e.released || verb == model.Release
	}
	if r.acknowledged(r.Do(model.Change{Verb: verb, Match: model.Selector{IDs: ids}, Priority: r.random.IntN(3)})) && verb == model.Cancel {
		for _, id := range ids {
			r.ledger.entry(id).cancelled = true
		}
	}
}

// ours returns the cluster's machines that have not yet ended.
func (r *trial) ours() []fake.Machine {
	return slices.DeleteFunc(r.Cloud.Machines(), func(m fake.Machine) bool { return isForeign(m) || !m.Ends.IsZero() && !m.Ends.After(r.Now()) })
}

func (r *trial) harmMachine() {
	machines := r.ours()
	if len(machines) == 0 {
		return
	}
	switch m := pick(r, machines...); {
	case pick(r, false, true):
		r.ledger.cut[m.ID] = r.Now()
		r.CutOff(m.ID, r.upTo(pick(r, 20*time.Second, 5*time.Minute)))
	case m.Request.Offering.Spot && pick(r, false, true):
		r.Reclaim(m.ID, r.upTo(2*time.Minute))
	default:
		r.Kill(m.ID)
	}
}

func (r *trial) commandNode() {
	if len(r.ledger.nodes) == 0 {
		return
	}
	verb := pick(r, model.HoldNode, model.ResumeNode, model.DrainNode, model.TerminateNode)
	r.command(pick(r, r.ledger.nodes...).ID, verb)
}

func (r *trial) command(node container.NodeID, verb model.NodeVerb) {
	answer := r.Do(model.NodeCommand{Node: node, Verb: verb, By: "olga"})
	if !errors.Is(answer.Err, model.ErrNodeState) && !errors.Is(answer.Err, model.ErrNoSuchNode) {
		r.acknowledged(answer)
	}
}

func (r *trial) beginOutage() {
	r.outage.op = pick(r, cloud.OpLaunch, cloud.OpTerminate, cloud.OpList)
	r.outage.err, r.outage.until = r.cloudError(), r.Now().Add(r.upTo(5*time.Minute))
}

// restart kills the dispatcher a few steps from now, so that calls and messages are often in flight.
func (r *trial) restart() {
	last := r.steps + r.random.Int64N(6)
	r.RunUntil(time.Minute, func() bool { return r.steps >= last })
	r.Crash()
	r.ledger.cut[everyMachine] = r.Now()
	r.RunFor(r.upTo(pick(r, time.Second, 3*time.Minute)))
	r.ledger.fillBuckets(r.config.Cloud)
	r.Start()
}

// heal ends the faults, and lifts what people have held. It resets nothing.
func (r *trial) heal() {
	r.stormy = false
	for _, e := range r.ledger.entries {
		if e.Reason.Code == container.Held {
			r.apply(model.Release, []container.ID{e.id})
		}
	}
	for _, n := range slices.Clone(r.ledger.nodes) {
		if n.Held {
			r.command(n.ID, model.ResumeNode)
		}
	}
}

// requireDrained requires that all work ends as was committed, and that no machine of ours is left.
func (r *trial) requireDrained() {
	unfinished := func(e *entry) bool { return !e.State.Ended() }
	drained := r.RunUntil(4*time.Hour, func() bool {
		return !slices.ContainsFunc(r.ledger.entries, unfinished) && len(r.ledger.nodes)+len(r.ours()) == 0
	})
	if must(r.t, r.Err()); !drained {
		r.t.Fatal(broken("faults heal unaided", fmt.Errorf("%d machines are left, and %+v", len(r.ours()), r.ledger.summary)))
	}
	stored, err := r.store.Containers(r.t.Context(), api.Filter{}, 0, len(r.ledger.entries)+1)
	must(r.t, err)
	equal(r.t, "containers in the database", len(stored), len(r.ledger.entries))
	for _, found := range stored {
		equal(r.t, fmt.Sprint("the stored state of ", found.ID), found.State, r.ledger.entry(found.ID).State)
	}
	for i := 0; i < len(stored); i += explainEvery {
		r.requireExplained(pick(r, stored...))
	}
}

// requireExplained requires that history gives a reason for every second that a container waited.
func (r *trial) requireExplained(found api.Container) {
	why, err := r.why(found, r.Now().Add(time.Second))
	must(r.t, err)
	unexplained := r.ledger.entry(found.ID).waited
	for _, seconds := range why.Waited {
		unexplained -= time.Duration(seconds * float64(time.Second))
	}
	if unexplained.Abs() > 10*time.Millisecond {
		r.t.Errorf("%s waited %s, and history accounts for %v", found.ID, r.ledger.entry(found.ID).waited, why.Waited)
	}
}
