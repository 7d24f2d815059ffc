package sim_test

// TestDiagnosis measures whether berth names the right cause. Each seed draws a
// production-sized pool, a workload, and up to two faults, which it lifts again
// after a while. diagnosis_checks_test.go says what berth must report.

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/lib/container"
)

var (
	diagnosisSeeds = flag.Uint64("diagnosis.seeds", 100, "how many seeds TestDiagnosis runs")
	diagnosisFirst = flag.Uint64("diagnosis.first", 0, "the first of those seeds")
)

func TestDiagnosis(t *testing.T) {
	for seed := *diagnosisFirst; seed < *diagnosisFirst+*diagnosisSeeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { checkDiagnosis(t, seed) })
	}
}

// These seeds draw cases that are too rare for the first hundred to include.
func TestDiagnosisOfRareCases(t *testing.T) {
	seeds := map[string]uint64{
		"a brief refusal during a stall of boots":           565,
		"a bad image while spot is sold out":                1551,
		"the only good image is first tried in a bad zone":  2620,
		"the only good market is first tried in a bad zone": 7787,
	}
	for name, seed := range seeds {
		t.Run(name, func(t *testing.T) { checkDiagnosis(t, seed) })
	}
}

func checkDiagnosis(t *testing.T, seed uint64) {
	t.Parallel()
	r := newFaultRun(t, seed)
	r.play()
	if err := r.check(); err != nil {
		const repeat = "-run='TestDiagnosis$' -v -diagnosis.seeds=1 -diagnosis.first="
		t.Errorf("seed %d (%s): %v\nrepeat it with %s%d", seed, r, err, repeat, seed)
	}
}

// A faultRun is one seed of TestDiagnosis.
type faultRun struct {
	t         *testing.T
	random    *rand.Rand
	settings  config.Config
	offerings []cloud.Offering
	world     *sim.World

	bootTime, bootJitter time.Duration
	spot                 bool
	warmedUp             bool // nodes have booted before the faults begin

	blocking  *injectedFault // nil if the work can get round every fault
	faults    []*injectedFault
	beginning time.Time // of the faults; zero until then
	lifting   time.Time

	submitted int
	observations
}

func (r *faultRun) String() string {
	text := fmt.Sprintf("boot %s+%s, warm %t, spot %t, %s, max_nodes %d",
		r.bootTime, r.bootJitter, r.warmedUp, r.spot, r.settings.Pool.Strategy, r.settings.Pool.MaxNodes)
	for _, f := range r.faults {
		text += "; " + f.name
	}
	return text
}

func newFaultRun(t *testing.T, seed uint64) *faultRun {
	random := rand.New(rand.NewPCG(seed, 15))
	r := &faultRun{
		t:        t,
		random:   random,
		settings: config.DefaultEC2(),
		bootTime: pick(random, 20*time.Second, time.Minute, time.Minute, 2*time.Minute, 4*time.Minute),
		spot:     random.IntN(3) == 0,
		warmedUp: random.IntN(2) == 0,
	}
	r.bootJitter = pick(random, 0, r.bootTime/4, r.bootTime)
	r.settings.AdvertiseURL = "http://dispatcher"
	r.settings.Pool.Strategy = pick(random, strategies()...)
	r.settings.Pool.MaxNodes = pick(random, 30, 100, 500)
	r.drawOfferings()
	r.drawFaults()

	r.world = sim.New(t.Context(), sim.Options{
		Config:    &r.settings,
		Offerings: r.offerings,
		Seed:      seed,
		CallTime:  300 * time.Millisecond,
		Cloud:     fake.Options{Fault: r.onCall, ListDelay: 3 * time.Second, ShutdownTime: 20 * time.Second},
		BootTime:  r.onBoot,
		Broken:    func(m fake.Machine) bool { return r.faultOn(&m.Request.Offering, m.Launched, breaksNode) != nil },
		AfterStep: r.observe,
	})
	return r
}

// drawOfferings makes 25 to 40 types in 3 or 4 zones, on both markets. The last
// series has a quota family and an image of its own, and one zone may have two subnets.
func (r *faultRun) drawOfferings() {
	zones := []string{"zone-a", "zone-b", "zone-c"}
	zones = append(zones, pick(r.random, nil, []string{"zone-d"}, []string{"zone-a"})...)
	seriesCount := 5 + r.random.IntN(4)
	for series := range seriesCount {
		family, image := "Standard", "ami-usual"
		if series == seriesCount-1 {
			family, image = "Other", "ami-own"
		}
		for _, cpus := range []int{2, 4, 8, 16, 64} {
			for subnet, zone := range zones {
				o := cloud.Offering{
					Type:   fmt.Sprintf("s%d.%dcpu", series, cpus),
					Zone:   zone,
					Subnet: fmt.Sprint("subnet-", subnet),
					Family: family,
					Arch:   container.AMD64,
					Size:   container.Resources{CPUs: container.CPUs(cpus) * container.CPU, Memory: container.Bytes(cpus) * 4 * container.GiB},
					Price:  float64(cpus) * (0.04 + 0.004*float64(series)),
					Image:  cloud.Image{ID: image},
				}
				r.offerings = append(r.offerings, o)
				o.Spot = true
				o.Price *= 0.4
				r.offerings = append(r.offerings, o)
			}
		}
	}
}

func (r *faultRun) drawFaults() {
	kind := r.random.IntN(10)
	if kind < 5 {
		r.blocking = drawBlockingFault(r.random)
		r.faults = append(r.faults, r.blocking)
	}
	// These give: 3 in 10 one blocking fault, 2 that and an avoidable one, 2 one avoidable, 1 two, and 2 none.
	for range map[int]int{3: 1, 4: 1, 5: 1, 6: 1, 7: 2}[kind] {
		cheap := r.offerings[r.random.IntN(2)*len(r.offerings)/40*2]
		r.faults = append(r.faults, drawAvoidableFault(r.random, &cheap))
	}
	if r.blocking != nil && r.blocking.effect == slowsLaunches {
		r.settings.Cloud.RateLimits.LaunchInstances = config.Bucket{Rate: 0.0005, Burst: 1}
		r.faults = r.faults[:1] // With one launch in half an hour, any other fault would rightly get the blame.
		r.warmedUp = true       // The warm-up takes the only token.
	}
}

// faultOn returns a fault with the given effect that was in force for an offering at some time, or nil.
func (r *faultRun) faultOn(o *cloud.Offering, at time.Time, e effect) *injectedFault {
	if r.beginning.IsZero() || at.Before(r.beginning) || !at.Before(r.lifting) {
		return nil
	}
	i := slices.IndexFunc(r.faults, func(f *injectedFault) bool { return f.effect == e && f.hits(o) })
	if i < 0 {
		return nil
	}
	return r.faults[i]
}

func (r *faultRun) recordHit(f *injectedFault) {
	if f.firstHit.IsZero() {
		f.firstHit = r.world.Now()
	}
	f.nodesHit++
}

func (r *faultRun) onCall(call fake.Call) error {
	f := r.faultOn(&call.Offering, call.At, refusesLaunch)
	if call.Op != cloud.OpLaunch || f == nil {
		return nil
	}
	r.recordHit(f)
	return f.err
}

func (r *faultRun) onBoot(m fake.Machine) time.Duration {
	bootTime := r.bootTime + time.Duration(r.random.Int64N(int64(r.bootJitter)+1))
	for _, e := range []effect{diesAtBoot, neverBoots, cannotJoin, breaksNode} {
		f := r.faultOn(&m.Request.Offering, m.Launched, e)
		if f == nil {
			continue
		}
		r.recordHit(f)
		switch e {
		case diesAtBoot:
			r.world.At(m.Launched.Add(bootTime/2), func() { r.world.Kill(m.ID) })
			return never
		case neverBoots:
			return never
		case cannotJoin:
			return max(bootTime, r.lifting.Sub(m.Launched))
		default:
			return bootTime
		}
	}
	return bootTime
}

func (r *faultRun) submit(count int, runtime time.Duration) {
	cpus := pick(r.random, 1, 1, 2, 4, 8)
	request := work(count, cpus, runtime)
	request.Kind = runtime.String()
	request.Spot = &r.spot
	request.MaxAttempts = 1000 // so that broken nodes make the work wait, and not fail
	must(r.t, r.world.Submit(request).Err)
	r.submitted += count
}

// submitWave submits long work, one container at a time or in a few bursts.
func (r *faultRun) submitWave() {
	interval := pick(r.random, 0, time.Second, 5*time.Second)
	count := pick(r.random, 1, 1, 10)
	for range (20 + r.random.IntN(30)) / count {
		r.submit(count, 24*time.Hour)
		r.world.RunFor(interval)
	}
}

func (r *faultRun) play() {
	if r.warmedUp {
		r.submit(1, time.Minute)
		r.world.RunFor(r.slowestBoot() + 7*time.Minute)
	}

	r.beginning = r.world.Now()
	r.lifting = r.beginning.Add(r.faultLength())
	if r.blocking != nil && errors.Is(r.blocking.err, context.DeadlineExceeded) {
		r.world.Cloud.SetQuota(1) // A call that times out takes effect, unless this stops it.
		r.world.At(r.lifting.Add(-time.Nanosecond), func() { r.world.Cloud.SetQuota(0) })
	}
	r.submitWave()
	r.world.RunFor(r.lifting.Sub(r.world.Now()))
	r.atLifting = r.world.Summary()

	if r.blocking != nil && r.blocking.effect == slowsLaunches {
		// A setting cannot heal, so the operator gives up on the work.
		r.world.Do(model.Change{Verb: model.Cancel})
		return
	}
	r.world.RunFor(r.recoveryTime())
	r.afterRecovery = r.world.Summary()

	// Nothing shows that a fault has passed until a launch meets it, or it is forgotten.
	r.submitWave()
	r.world.RunFor(r.slowestBoot() + time.Minute)
	if len(r.faults) > 0 {
		r.world.RunUntil(time.Hour, func() bool { return len(r.world.Summary().Warnings) == 0 })
	}
}
