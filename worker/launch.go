package worker

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
)

// A Launch is one request for nodes. It is stored before it is sent, so that
// it can be repeated unchanged whenever its outcome is unknown.
type Launch struct {
	Request cloud.LaunchRequest // Request.Tags.Launch is its id
	Secret  string              // lets its instances join
	Created time.Time
	Doubt   *cloud.Error // the error that left its outcome unknown, if one has

	unfilled  []*Node // its nodes that have no instance yet
	alive     int     // its nodes that are not gone
	calls     int
	repeatDue time.Time // zero while a call is in flight
}

// ID returns the number that the launch's instances are tagged with.
func (l *Launch) ID() int64 { return l.Request.Tags.Launch }

func (p *Pool) launch(id int64) *Launch {
	if i, ok := slices.BinarySearchFunc(p.launches, id, func(l *Launch, id int64) int { return cmp.Compare(l.ID(), id) }); ok {
		return p.launches[i]
	}
	return nil
}

// LaunchError returns the error that keeps a launching node without an instance, or nil.
func (p *Pool) LaunchError(n *Node) *cloud.Error {
	if l := p.launch(n.Launch); l != nil {
		return l.Doubt
	}
	return nil
}

// Launch adds launching nodes for req, whose tags it sets. The caller sends the request.
func (p *Pool) Launch(now time.Time, req cloud.LaunchRequest, secret string) *Launch {
	p.lastLaunch++
	req.Tags = cloud.Tags{Cluster: p.cluster, Identity: p.identity, Launch: p.lastLaunch}
	l := &Launch{Request: req, Secret: secret, Created: now, alive: req.Count, calls: 1}
	p.changes.Launches = append(p.changes.Launches, *l)
	for range req.Count {
		l.unfilled = append(l.unfilled, p.add(now, Record{Launch: l.ID(), Offering: req.Offering, State: Launching}))
	}
	p.launches, p.open = append(p.launches, l), append(p.open, l)
	return l
}

// Repeats returns the requests that are due to be sent again, and that pay
// accepts. It also returns when the next will be due; zero for never.
func (p *Pool) Repeats(now time.Time, pay func(instances int) bool) (repeats []cloud.LaunchRequest, next time.Time) {
	for _, l := range p.open {
		if len(l.unfilled) == 0 || l.repeatDue.IsZero() {
			continue
		}
		switch {
		case now.Before(l.repeatDue):
		case pay(l.Request.Count):
			l.calls++
			l.repeatDue, repeats = time.Time{}, append(repeats, l.Request)
		default:
			l.repeatDue = now.Add(backoff(1))
		}
		next = earliest(next, l.repeatDue)
	}
	return repeats, next
}

// launchDeadline is when a launch whose outcome is unknown stops covering
// demand. Instances that turn up later are strays.
func (p *Pool) launchDeadline(l *Launch) time.Time {
	call := time.Duration(p.cloud.CallTimeout)
	return p.counted(l.Created).Add(call + min(2*time.Second+2*call, 20*time.Second))
}

// Launched takes the reply to a launch.
func (p *Pool) Launched(now time.Time, id int64, instances []cloud.Instance, err *cloud.Error) {
	l := p.launch(id)
	open := l != nil && len(l.unfilled) > 0
	for i := range instances {
		p.observe(now, &instances[i])
	}
	switch {
	case !open:
	case err == nil && len(instances) == 0:
		p.fail(now, l, &cloud.Error{Class: cloud.NoCapacity, Message: "the cloud accepted the launch, and gave no instance"})
	case err == nil:
		p.close(now, l)
	case err.Class == cloud.OutcomeUnknown, l.calls > 1 && (err.Class == cloud.Throttled || err.Class == cloud.Misconfigured):
		// A repeat that is turned away at the door says nothing of the first call.
		l.Doubt, l.repeatDue = err, now.Add(backoff(l.calls))
		p.expect(now, backoff(1))
	default:
		p.fail(now, l, err)
	}
	p.forget()
}

// fill gives the next launching node of l its instance.
func (p *Pool) fill(now time.Time, l *Launch, instance string) *Node {
	if len(l.unfilled) == l.Request.Count {
		p.notify(Notice{Kind: LaunchDelivered, Launch: l})
	}
	n := l.unfilled[0]
	l.unfilled, n.Instance, p.byInstance[instance] = l.unfilled[1:], instance, n
	p.setState(now, n, Booting)
	p.expect(now, time.Second)
	return n
}

func (p *Pool) fail(now time.Time, l *Launch, err *cloud.Error) {
	if len(l.unfilled) == l.Request.Count {
		p.notify(Notice{Kind: LaunchFailed, Launch: l, Err: err})
	}
	p.close(now, l)
}

// close drops the nodes that the launch did not deliver.
func (p *Pool) close(now time.Time, l *Launch) {
	for _, n := range l.unfilled {
		p.setState(now, n, Terminated)
	}
	l.unfilled = nil
	p.forget()
}
