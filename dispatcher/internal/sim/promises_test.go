package sim_test

import (
	"errors"
	"fmt"
	"slices"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// An audit holds what the dispatcher has committed to what the cloud and the
// agents saw. It never looks inside the dispatcher.
type audit struct {
	*ledger
	out      *model.Output
	machines []fake.Machine
	runs     []*sim.Run
}

// checkPromises checks all the promises of docs/architecture.md that can be broken in one step.
func (a audit) checkPromises() error {
	return errors.Join(
		broken("every waiting container has a reason", a.reasons()),
		broken("every boot decision is recorded", a.launchesRecorded()),
		broken("free capacity is used first", a.freeCapacity()),
		broken("every request to the cloud takes a token", a.unpaid),
		broken("an acknowledged request is never lost", a.requestsKept()),
		broken("two attempts never run at once", a.attempts()),
		broken("no VM is leaked, and no other is touched", a.machinesKept()),
		broken("states tell the truth", a.states()),
		broken("no node is given more than it holds", a.room()),
		broken("a container runs after its parents", a.order()),
	)
}

func broken(promise string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("broken promise, %q: %w", promise, err)
}

func (a audit) reasons() error {
	counts := map[container.ReasonCode]int{}
	for _, e := range a.entries {
		if e.State.Ended() || e.State == container.Running {
			continue
		}
		reason := a.reasonOf(e)
		if counts[reason.Code]++; reason.Code == "" || reason.Message == "" {
			return fmt.Errorf("%s is %s, and its stored reason is %+v", e.id, e.State, reason)
		}
	}
	for code, stored := range counts {
		if shown := a.out.Summary.Reasons[code]; shown != stored {
			return fmt.Errorf("the summary has %d waiting for %s, and the database %d", shown, code, stored)
		}
	}
	return checkReasons(a.out.Summary)
}

func (a audit) launchesRecorded() error {
	launched := map[string]int{}
	for _, m := range a.machines {
		if launched[m.Request.Token]++; !isForeign(m) && launched[m.Request.Token] > a.launches[m.Request.Token] {
			return fmt.Errorf("no stored launch accounts for %s", m.ID)
		}
	}
	asked, decided := 0, 0
	for _, l := range a.out.Changes.Launches {
		asked += l.Request.Count
	}
	for _, d := range a.out.Changes.Decisions {
		if d.Action == "launch" {
			decided += d.Count
		}
	}
	if asked != decided {
		return fmt.Errorf("%d nodes are asked for, and decisions tell of %d", asked, decided)
	}
	return nil
}

func (a audit) freeCapacity() error {
	used := map[container.NodeID]container.Resources{}
	for _, e := range a.entries {
		if !e.State.Ended() {
			used[e.Node] = used[e.Node].Plus(1, e.needs.Resources)
		}
	}
	for _, n := range a.nodes {
		if !a.takesWork(n) {
			continue
		}
		for _, e := range a.entries {
			code := a.reasonOf(e).Code
			limited := code == container.OwnerLimit || code == container.Reserved
			if e.inLine() && !limited && (e.needs.Spot || !n.Offering.Spot) && n.Size.Holds(used[n.ID].Plus(1, e.needs.Resources)) {
				return fmt.Errorf("%s waits for %s, and %s has room for it", e.id, code, n.ID)
			}
		}
	}
	return nil
}

// takesWork reports whether a node is surely ready, with neither exception recorded for it.
func (a audit) takesWork(n worker.Record) bool {
	open := (n.State == worker.Idle || n.State == worker.Busy) && !n.Held
	return open && a.connected(n) && a.machine(n.Instance).Ends.IsZero() && n.ID != a.reserved && !a.passedOver[n.ID]
}

func (a audit) machine(id string) fake.Machine {
	return a.machines[slices.IndexFunc(a.machines, func(m fake.Machine) bool { return m.ID == id })]
}

func (a audit) requestsKept() error {
	for _, answer := range a.out.Answers {
		for _, span := range answer.Groups {
			if !slices.ContainsFunc(a.out.Changes.Groups, func(g model.Group) bool { return g.Span == span }) {
				return fmt.Errorf("%s is acknowledged, and is not whole in that commit", span.Group)
			}
		}
	}
	counts := map[container.State]int{}
	for _, e := range a.entries {
		if counts[e.State]++; e.cancelled && e.State != container.Cancelled && !e.Cancelling {
			return fmt.Errorf("%s was cancelled, and is %s", e.id, e.State)
		}
	}
	for _, state := range container.States() {
		if known := a.out.Summary.Containers[state]; known != counts[state] {
			return fmt.Errorf("%d %s containers were committed, and the dispatcher knows of %d", counts[state], state, known)
		}
	}
	return nil
}

// attempts is stricter than the agents, which object only to a second start:
// a container must not be let go of while its process lives.
func (a audit) attempts() error {
	for _, run := range a.runs {
		if e := a.entry(run.Container); run.Ended.IsZero() && (e.State.Ended() || e.Node == 0 || e.Attempts != run.Number) {
			return fmt.Errorf("%s still runs on %s, and its container is %s after %d attempts", run.Attempt, run.Machine, e.State, e.Attempts)
		}
	}
	return nil
}

func isForeign(m fake.Machine) bool { return m.Request.Tags.Identity == foreignIdentity }

func (a audit) machinesKept() error {
	for _, m := range a.machines {
		if isForeign(m) && !m.Ends.IsZero() {
			return fmt.Errorf("%s is not ours, and was ended", m.ID)
		}
	}
	for _, n := range a.out.Changes.Nodes {
		if n.State == worker.Terminated && a.machine(n.Instance).Ends.IsZero() {
			return fmt.Errorf("%s is forgotten, and nobody has ended %s", n.ID, n.Instance)
		}
	}
	return nil
}

func (a audit) states() error {
	for _, e := range a.entries {
		if e.State != container.Running && e.State != container.Complete {
			continue
		}
		i := slices.IndexFunc(a.runs, func(r *sim.Run) bool { return r.Container == e.id && r.Number == e.Attempts })
		if i < 0 {
			return fmt.Errorf("%s is %s, and no machine has started attempt %d", e.id, e.State, e.Attempts)
		}
		if run := a.runs[i]; e.State == container.Complete && run.Ended.Sub(run.Started) != e.length {
			return fmt.Errorf("%s is complete, and has not run for its %s", e.id, e.length)
		}
	}
	return nil
}

func (a audit) room() error {
	used := map[string]container.Resources{}
	for _, run := range a.runs {
		if !run.Ended.IsZero() {
			continue
		}
		needs, offering := a.entry(run.Container).needs, a.machine(run.Machine).Request.Offering
		if used[run.Machine] = used[run.Machine].Plus(1, needs.Resources); !offering.Size.Holds(used[run.Machine]) {
			return fmt.Errorf("%s runs %s, and has %s", run.Machine, used[run.Machine], offering.Size)
		}
		if offering.Spot && !needs.Spot {
			return fmt.Errorf("%s may not use spot, and runs on %s", run.Container, offering)
		}
	}
	return nil
}

func (a audit) order() error {
	for _, e := range a.entries {
		if e.Attempts == 0 || e.released {
			continue
		}
		for _, id := range e.parents {
			if parent := a.entry(id); parent.State != container.Complete {
				return fmt.Errorf("%s was placed, and %s is %s", e.id, id, parent.State)
			}
		}
	}
	return nil
}

// pay takes a call's tokens from buckets that share no code with the dispatcher's.
func (l *ledger) pay(call fake.Call) {
	for _, op := range []cloud.Op{call.Op, anyOp} {
		if !l.buckets[op].AllowN(call.At, 1) && l.unpaid == nil {
			l.unpaid = fmt.Errorf("a %s call found the bucket for %s empty", call.Op, op)
		}
	}
}
