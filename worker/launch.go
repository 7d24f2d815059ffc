package worker

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
)

// bootListingDelay is how soon a listing follows a new instance, or a launch whose outcome is unknown.
const bootListingDelay = time.Second

// A Launch is one request for nodes.
//
// It is stored before it is sent, and its request has an idempotency token. So
// whenever its outcome is unknown, after a timeout or a crash, the same request
// can be sent again without the risk of a second set of instances.
type Launch struct {
	// Request is what is sent to the cloud. Request.Tags.Launch is the launch's id.
	Request cloud.LaunchRequest

	// Secret lets the agents on the launch's instances join. See [Pool.Admit].
	Secret string

	Created time.Time

	// Doubt is the latest error that left the outcome unknown, or nil.
	Doubt *cloud.Error

	unfilled  []*Node   // the launch's nodes that have no instance yet
	liveNodes int       // how many of its nodes are still in the pool
	calls     int       // how many times the request has been sent
	repeatDue time.Time // when to send it again; zero while a call is in flight
}

// ID returns the launch's id, which its instances are tagged with.
func (l *Launch) ID() int64 { return l.Request.Tags.Launch }

// isPending reports whether the launch is still waiting for at least one instance.
func (l *Launch) isPending() bool { return len(l.unfilled) > 0 }

// hasNoInstances reports whether the launch has not received any instance yet.
func (l *Launch) hasNoInstances() bool { return len(l.unfilled) == l.Request.Count }

// findLaunch returns the launch with the given id, or nil.
func (p *Pool) findLaunch(id int64) *Launch {
	i, found := slices.BinarySearchFunc(p.launches, id, func(l *Launch, id int64) int {
		return cmp.Compare(l.ID(), id)
	})
	if !found {
		return nil
	}
	return p.launches[i]
}

func (p *Pool) addLaunch(l *Launch) {
	p.launches = append(p.launches, l)
	p.pendingLaunches = append(p.pendingLaunches, l)
}

// ReplaceJoin changes the join value of a launch that has not been sent yet.
func (p *Pool) ReplaceJoin(launch int64, join string) {
	if l := p.findLaunch(launch); l != nil {
		l.Request.Join = join
	}
}

// LaunchOf returns the launch that asked for a node, or nil if it is not known.
func (p *Pool) LaunchOf(n *Node) *Launch { return p.findLaunch(n.Launch) }

// LaunchError returns the error that has left the outcome of a node's launch unknown, or nil.
func (p *Pool) LaunchError(n *Node) *cloud.Error {
	if l := p.findLaunch(n.Launch); l != nil {
		return l.Doubt
	}
	return nil
}

// Launch adds a launching node for each instance that req asks for. The caller
// must store the pool's changes and only then send the Request of the returned
// launch, which is req with its tags set.
func (p *Pool) Launch(now time.Time, req cloud.LaunchRequest, secret string) *Launch {
	p.lastLaunch++
	req.Tags = cloud.Tags{Cluster: p.cluster, Identity: p.identity, Launch: p.lastLaunch}
	l := &Launch{Request: req, Secret: secret, Created: now, liveNodes: req.Count, calls: 1}
	p.newLaunches = append(p.newLaunches, *l)

	for range req.Count {
		n := p.addNode(now, Record{Launch: l.ID(), Offering: req.Offering, State: Launching})
		l.unfilled = append(l.unfilled, n)
	}
	p.addLaunch(l)
	return l
}

// Repeats returns the launch requests to send again now, because their outcome
// is unknown. It calls pay to take the rate-limit tokens for each one, and
// postpones it if pay returns false. next is when to call Repeats again, or
// zero for never.
func (p *Pool) Repeats(now time.Time, pay func(instances int) bool) (repeats []cloud.LaunchRequest, next time.Time) {
	for _, l := range p.pendingLaunches {
		if !l.isPending() || l.repeatDue.IsZero() {
			continue
		}
		if now.Before(l.repeatDue) {
			next = earliest(next, l.repeatDue)
			continue
		}

		paid := pay(l.Request.Count)
		if !paid {
			l.repeatDue = now.Add(minRetryDelay)
			next = earliest(next, l.repeatDue)
			continue
		}
		l.calls++
		l.repeatDue = time.Time{}
		repeats = append(repeats, l.Request)
	}
	return repeats, next
}

// launchDeadline returns when to give up on a launch whose outcome is unknown,
// so that the scheduler can launch something else for its work. That leaves time
// for the first call and about two repeats. An instance that appears later is
// terminated as an orphan.
func (p *Pool) launchDeadline(l *Launch) time.Time {
	const (
		repeats           = 2
		maxTimeForRepeats = 20 * time.Second
	)
	callTimeout := time.Duration(p.cloudConfig.CallTimeout)
	timeForRepeats := min(repeats*(minRetryDelay+callTimeout), maxTimeForRepeats)
	return p.timeoutStart(l.Created).Add(callTimeout + timeForRepeats)
}

// Launched handles the cloud's reply to the launch with the given id.
func (p *Pool) Launched(now time.Time, id int64, instances []cloud.Instance, err *cloud.Error) {
	// A listing or the deadline may have finished the launch before this reply
	// came. Its instances have to be accounted for even so.
	l := p.findLaunch(id)
	wasPending := l != nil && l.isPending()
	for i := range instances {
		p.observeInstance(now, &instances[i])
	}

	if wasPending {
		p.applyLaunchOutcome(now, l, len(instances), err)
	}
	p.removeTerminatedNodes()
}

// applyLaunchOutcome finishes a launch after a reply that named the given
// number of instances, or else schedules a repeat.
func (p *Pool) applyLaunchOutcome(now time.Time, l *Launch, instances int, err *cloud.Error) {
	switch {
	case err == nil && instances > 0:
		p.finishLaunch(now, l)
	case err == nil:
		p.failLaunch(now, l, &cloud.Error{
			Class:   cloud.NoCapacity,
			Message: "the cloud accepted the launch, and gave no instance",
		})
	case l.outcomeIsUnknownAfter(err):
		l.Doubt = err
		l.repeatDue = now.Add(retryDelay(l.calls))
		p.expectChange(now, bootListingDelay)
	default:
		p.failLaunch(now, l, err)
	}
}

// outcomeIsUnknownAfter reports whether the launch may have created instances in spite of err.
func (l *Launch) outcomeIsUnknownAfter(err *cloud.Error) bool {
	if err.Class == cloud.OutcomeUnknown {
		return true
	}
	// The cloud can reject a repeat in these ways before it looks at the
	// idempotency token. That says nothing of what the first call did.
	isRepeat := l.calls > 1
	return isRepeat && (err.Class == cloud.Throttled || err.Class == cloud.Misconfigured)
}

// attachInstance gives an instance to the next node of a pending launch, and returns that node.
func (p *Pool) attachInstance(now time.Time, l *Launch, instance string) *Node {
	if l.hasNoInstances() {
		p.notify(Notice{Kind: LaunchDelivered, Launch: l})
	}
	n := l.unfilled[0]
	l.unfilled = l.unfilled[1:]

	n.Instance = instance
	p.byInstance[instance] = n
	p.setState(now, n, Booting)
	p.expectChange(now, bootListingDelay)
	return n
}

// failLaunch finishes a launch after an error. It counts as a failure only if it gave no instance at all.
func (p *Pool) failLaunch(now time.Time, l *Launch, err *cloud.Error) {
	if l.hasNoInstances() {
		p.notify(Notice{Kind: LaunchFailed, Launch: l, Err: err})
	}
	p.finishLaunch(now, l)
}

// finishLaunch drops the nodes of a launch that did not get an instance.
func (p *Pool) finishLaunch(now time.Time, l *Launch) {
	for _, n := range l.unfilled {
		p.setState(now, n, Terminated)
	}
	l.unfilled = nil
	p.removeTerminatedNodes()
}
