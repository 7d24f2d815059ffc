package scheduler_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func randomSnapshot(seed uint64) scheduler.Snapshot {
	r, s := rand.New(rand.NewPCG(seed, 0)), emptySnapshot()
	s.Pool.MaxNodes, s.Pool.MinIdle, s.Pool.MaxContainersPerNode = pick(r, 0, 3, 8, 100), pick(r, 0, 0, 2), pick(r, 0, 0, 2)
	s.Pool.MaxCPUs, s.Pool.MaxCostPerHour = pick(r, 0, 0, 40*container.CPU), pick(r, 0, 0, 2.5)
	s.Budget.Calls, s.Budget.Instances = pick(r, 0, 1, 100), pick(r, 2, 1000)
	s.Owners = map[string]config.Owner{"bob": {MaxCPUs: pick(r, 0, 10*container.CPU), Weight: 2}}
	resources := func(cpus container.CPUs) container.Resources {
		return container.Resources{CPUs: cpus, Memory: container.Bytes(cpus) * pick[container.Bytes](r, 1, 2, 4) * container.MiB, GPUs: pick(r, 0, 0, 0, 1)}
	}
	for i := range 1 + r.IntN(5) {
		size := resources(container.CPU << r.IntN(6))
		o := scheduler.Offer{Usable: size, Offering: cloud.Offering{Type: fmt.Sprint("t", i), Arch: container.AMD64, Spot: r.IntN(5) == 0,
			Size: size, Price: float64(size.CPUs) * pick(r, 0, 2e-5, 5e-5, 1e-4)}}
		if r.IntN(4) == 0 {
			o.Bar = &scheduler.Backoff{Reason: container.Reason{Code: container.CloudQuota, Message: "used up"}, Allow: r.IntN(3), Failed: pick(r, time.Time{}, s.Now)}
		}
		s.Offers = append(s.Offers, o)
	}
	for i := range r.IntN(7) {
		o := pick(r, s.Offers...)
		n := scheduler.Node{ID: container.NodeID(i + 1), Offering: o.Offering, Size: o.Usable, IdleSince: s.Now.Add(-pick(r, 0, time.Hour)),
			Phase:   pick(r, scheduler.Ready, scheduler.Ready, scheduler.Ready, scheduler.Coming, scheduler.Closed, scheduler.Leaving),
			Awaited: container.Reason{Code: container.NodeBooting, Message: "booting"}}
		if r.IntN(2) == 0 && n.Phase != scheduler.Coming {
			n.Containers, n.Used = 1, container.Resources{CPUs: n.Size.CPUs / 2, Memory: n.Size.Memory / 4}
		}
		s.Nodes = append(s.Nodes, n)
	}
	for range 1 + r.IntN(6) {
		s.Classes = append(s.Classes, scheduler.Class{Owner: pick(r, "ann", "bob"), Priority: r.IntN(2),
			Needs: container.Needs{Resources: resources(container.CPU / 2 << r.IntN(5)), Arch: container.AMD64, Spot: r.IntN(2) == 0}})
	}
	for id := range container.ID(r.IntN(60)) {
		c := &s.Classes[r.IntN(len(s.Classes))]
		c.Waiting = append(c.Waiting, id+1)
	}
	return s
}

func TestEveryPlanKeepsThePromises(t *testing.T) {
	for seed := range uint64(5000) {
		s := randomSnapshot(seed)
		plan := scheduler.Decide(s)
		if diff := cmp.Diff(plan, scheduler.Decide(s)); diff != "" {
			t.Fatalf("seed %d: a second pass differs:\n%s", seed, diff)
		}
		after, err := applyStarts(s, plan)
		for _, check := range []func(scheduler.Snapshot, scheduler.Plan) error{checkWaits, checkLaunches, checkEnds} {
			if err == nil {
				err = check(after, plan)
			}
		}
		if err != nil {
			t.Fatalf("seed %d: %v\n%s", seed, err, describe(s, plan))
		}
	}
}

func fits(s scheduler.Snapshot, n scheduler.Node, needs container.Needs) bool {
	slot := s.Pool.MaxContainersPerNode == 0 || n.Containers < s.Pool.MaxContainersPerNode
	return slot && n.Phase == scheduler.Ready && n.Offering.Suits(needs) && n.Size.Holds(n.Used.Plus(1, needs.Resources))
}

// applyStarts returns the snapshot as the starts leave it.
func applyStarts(s scheduler.Snapshot, plan scheduler.Plan) (scheduler.Snapshot, error) {
	s.Nodes, s.Classes, s.Use = slices.Clone(s.Nodes), slices.Clone(s.Classes), map[string]container.CPUs{}
	for _, start := range plan.Starts {
		n, c := &s.Nodes[start.Node-1], &s.Classes[start.Class]
		s.Use[c.Owner] += c.Needs.CPUs
		if limit := s.Owners[c.Owner].MaxCPUs; !fits(s, *n, c.Needs) || c.Waiting[0] != start.Container || limit > 0 && s.Use[c.Owner] > limit {
			return s, fmt.Errorf("%+v does not fit, is out of turn, or is over its owner's limit", start)
		}
		n.Used, n.Containers, c.Waiting = n.Used.Plus(1, c.Needs.Resources), n.Containers+1, c.Waiting[1:]
	}
	return s, nil
}

func checkWaits(s scheduler.Snapshot, plan scheduler.Plan) error {
	for i, c := range s.Classes {
		explained := 0
		for _, w := range plan.Waits[i] {
			if explained += w.Count; w.Count <= 0 || w.Reason.Message == "" || !truthful(s, c, w.Reason.Code) {
				return fmt.Errorf("class %d has the wait %+v", i+1, w)
			}
		}
		if explained != len(c.Waiting) {
			return fmt.Errorf("class %d has %d waiting, and reasons for %d", i+1, len(c.Waiting), explained)
		}
		for _, n := range s.Nodes {
			excepted := slices.Contains(plan.PassedOver, n.ID) || plan.Reserved != nil && plan.Reserved.Node == n.ID
			if len(c.Waiting) > 0 && s.Owners[c.Owner].MaxCPUs == 0 && fits(s, n, c.Needs) && !excepted {
				return fmt.Errorf("class %d waits, and %s has room for it", i+1, n.ID)
			}
		}
	}
	return nil
}

func truthful(s scheduler.Snapshot, c scheduler.Class, code container.ReasonCode) bool {
	switch code {
	case container.MaxCPUs:
		return s.Pool.MaxCPUs > 0
	case container.MaxCost:
		return s.Pool.MaxCostPerHour > 0
	case container.OwnerLimit:
		return s.Owners[c.Owner].MaxCPUs > 0
	case container.Unsatisfiable:
		return !slices.ContainsFunc(s.Offers, func(o scheduler.Offer) bool { return o.Suits(c.Needs) && o.Usable.Holds(c.Needs.Resources) })
	default:
		return true
	}
}

func checkLaunches(s scheduler.Snapshot, plan scheduler.Plan) error {
	launched, cpus, cost := 0, container.CPUs(0), 0.0
	for _, n := range s.Nodes {
		cpus, cost = cpus+n.Offering.Size.CPUs, cost+n.Offering.Price
	}
	for _, l := range plan.Launches {
		o := s.Offers[slices.IndexFunc(s.Offers, func(o scheduler.Offer) bool { return o.Type == l.Offering.Type })]
		launched, cpus, cost = launched+l.Count, cpus+container.CPUs(l.Count)*o.Size.CPUs, cost+float64(l.Count)*o.Price
		switch {
		case l.Count < 1, o.Bar != nil && l.Count > o.Bar.Allow:
			return fmt.Errorf("%+v is empty or barred", l)
		case len(plan.Launches) > s.Budget.Calls, launched > s.Budget.Instances:
			return fmt.Errorf("%+v is over the budget", l)
		case len(s.Nodes)+launched > s.Pool.MaxNodes, s.Pool.MaxCPUs > 0 && cpus > s.Pool.MaxCPUs,
			o.Price > 0 && s.Pool.MaxCostPerHour > 0 && cost > s.Pool.MaxCostPerHour+1e-6:
			return fmt.Errorf("%+v is over a limit", l)
		}
	}
	return nil
}

func checkEnds(s scheduler.Snapshot, plan scheduler.Plan) error {
	for _, end := range plan.Ends {
		n := s.Nodes[end.Node-1]
		if n.Phase != scheduler.Ready || n.Containers > 0 || end.For == "" && n.IdleSince.Equal(s.Now) {
			return fmt.Errorf("%+v ends a node that is not idle, or has not been for long", end)
		}
	}
	return nil
}
