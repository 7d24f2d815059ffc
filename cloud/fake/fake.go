// Package fake is a cloud in memory, on a clock that its user supplies. It has
// a real cloud's awkward habits: a quota, rate limits, late and paged listings,
// instances that take time to end, and replies that get lost.
package fake

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
)

// listedAfterEnd is how long a terminated instance stays in listings.
const listedAfterEnd = time.Hour

// Options shape a [Cloud]. With none set but Now, it does as it is asked, at once.
type Options struct {
	Now          func() time.Time
	Quota        container.CPUs // for each family and market; 0 is no limit
	Limits       *cloud.Limiter // the cloud's own buckets; a call that finds them empty is throttled
	ListDelay    time.Duration  // before a new instance is listed
	ShutdownTime time.Duration  // from Terminate to terminated
	PageSize     int            // 0 lists everything on one page

	// EC2 does not say which way it goes in these.
	TrimToQuota  bool // a launch that is over the quota gets what is left of it, and is not refused
	EndingIsFree bool // an instance stops counting against the quota as soon as it begins to end

	// Fault, if set, is asked about each call, and may make it fail. With an
	// error whose outcome is unknown the call takes effect, and its reply is lost.
	Fault func(Call) error
}

// A Call is one request that the cloud received.
type Call struct {
	At       time.Time
	Op       cloud.Op
	Offering cloud.Offering // of a launch
	Count    int            // of instances asked for, or named
	Only     int            // of a listing: how many instances it is limited to
	Err      error          // the refusal by the cloud's buckets, or the injected fault
}

// A Machine is an instance as its inhabitant knows it.
type Machine struct {
	ID       string
	Request  cloud.LaunchRequest
	Launched time.Time
	Ends     time.Time // when it is terminated; zero while nobody has ended it
	Stopped  bool      // it is switched off, and not ended
	Note     string    // why it ended unasked

	number int // its place in the order of launch, from 1
}

// A Cloud is a [cloud.Driver].
type Cloud struct {
	mu       sync.Mutex
	options  Options
	machines []*Machine // in order of launch
	recent   []*Machine // those of them that the last listing did not find too old
	news     []*Machine // those launched or ended since the last call of News
	byID     map[string]*Machine
	byToken  map[string][]*Machine
	calls    []Call
}

// New returns a cloud with no instances.
func New(options Options) *Cloud {
	return &Cloud{options: options, byID: map[string]*Machine{}, byToken: map[string][]*Machine{}}
}

// Launch implements [cloud.Driver].
func (c *Cloud) Launch(ctx context.Context, req cloud.LaunchRequest) ([]cloud.Instance, error) {
	var instances []cloud.Instance
	err := c.serve(ctx, Call{Op: cloud.OpLaunch, Offering: req.Offering, Count: req.Count}, func(now time.Time) error {
		if c.byToken[req.Token] == nil {
			if err := c.create(now, req); err != nil {
				return err
			}
		}
		for _, m := range c.byToken[req.Token] {
			instances = append(instances, m.instance(now))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return instances, nil
}

func (c *Cloud) create(now time.Time, req cloud.LaunchRequest) error {
	if quota := c.options.Quota; quota > 0 {
		left := quota
		for _, m := range c.recent {
			if counts := m.Ends.IsZero() || m.state(now) == cloud.Ending && !c.options.EndingIsFree; counts && m.Request.Offering.SharesQuota(req.Offering) {
				left -= m.Request.Offering.Size.CPUs
			}
		}
		room := int(left / req.Offering.Size.CPUs)
		if room < 1 || room < req.Count && !c.options.TrimToQuota {
			return &cloud.Error{Class: cloud.Quota, Scope: cloud.ScopeFamily, Message: fmt.Sprintf("the limit is %s vCPUs", quota),
				Code: map[bool]string{false: "VcpuLimitExceeded", true: "MaxSpotInstanceCountExceeded"}[req.Offering.Spot]}
		}
		req.Count = min(req.Count, room)
	}
	c.add(now, req)
	return nil
}

func (c *Cloud) add(now time.Time, req cloud.LaunchRequest) {
	for range req.Count {
		number := len(c.machines) + 1
		m := &Machine{ID: fmt.Sprintf("fake-%06d", number), Request: req, Launched: now, number: number}
		c.machines, c.recent, c.news = append(c.machines, m), append(c.recent, m), append(c.news, m)
		c.byID[m.ID], c.byToken[req.Token] = m, append(c.byToken[req.Token], m)
	}
}

// Grant gives the instances of req with no call, and whatever the quota.
func (c *Cloud) Grant(req cloud.LaunchRequest) (instances []cloud.Instance) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.options.Now()
	c.add(now, req)
	for _, m := range c.byToken[req.Token] {
		instances = append(instances, m.instance(now))
	}
	return instances
}

// Terminate implements [cloud.Driver].
func (c *Cloud) Terminate(ctx context.Context, ids []string) error {
	return c.serve(ctx, Call{Op: cloud.OpTerminate, Count: len(ids)}, func(now time.Time) error {
		for _, id := range ids {
			if m := c.byID[id]; m != nil && m.Ends.IsZero() {
				m.Ends, c.news = now.Add(c.options.ShutdownTime), append(c.news, m)
			}
		}
		return nil
	})
}

// List implements [cloud.Driver].
func (c *Cloud) List(ctx context.Context, req cloud.ListRequest) (cloud.Page, error) {
	var page cloud.Page
	err := c.serve(ctx, Call{Op: cloud.OpList, Only: len(req.Only)}, func(now time.Time) error {
		first, _ := strconv.Atoi(req.Page) // the first page has no number
		machines, newest := c.listed(now, req.Only), now.Add(-c.options.ListDelay)
		page.Instances = slices.Grow(page.Instances, cmp.Or(c.options.PageSize, len(machines)))
		for _, m := range machines {
			if m.number <= first || m.Request.Tags.Cluster != req.Cluster || m.Launched.After(newest) {
				continue
			}
			if page.Instances = append(page.Instances, m.instance(now)); len(page.Instances) == c.options.PageSize {
				page.Next = strconv.Itoa(m.number)
				break
			}
		}
		return nil
	})
	if err != nil {
		return cloud.Page{}, err
	}
	return page, nil
}

// listed returns the machines that are not too old to list, in order of launch: the named ones, or else all.
func (c *Cloud) listed(now time.Time, only []string) (machines []*Machine) {
	oldest := now.Add(-listedAfterEnd)
	tooOld := func(m *Machine) bool { return !m.Ends.IsZero() && m.Ends.Before(oldest) }
	if len(only) == 0 {
		c.recent = slices.DeleteFunc(c.recent, tooOld)
		return c.recent
	}
	for _, id := range only {
		if m := c.byID[id]; m != nil && !tooOld(m) {
			machines = append(machines, m)
		}
	}
	slices.SortFunc(machines, byNumber)
	return machines
}

func byNumber(a, b *Machine) int { return a.number - b.number }

// Describe stands for a call that asks about something other than instances. It shares the bucket of listings.
func (c *Cloud) Describe(ctx context.Context) error {
	return c.serve(ctx, Call{Op: cloud.OpList}, func(time.Time) error { return nil })
}

// serve records a call, and applies its effect unless the call is refused.
func (c *Cloud) serve(ctx context.Context, call Call, effect func(now time.Time) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	call.At = c.options.Now()
	if limits := c.options.Limits; limits != nil && !limits.Take(call.At, call.Op, call.Count) {
		call.Err = &cloud.Error{Class: cloud.Throttled, Code: "RequestLimitExceeded", Message: "too many requests"}
	} else if c.options.Fault != nil {
		call.Err = c.options.Fault(call)
	}
	c.calls = append(c.calls, call)
	if call.Err != nil && cloud.Classify(call.Err).Class != cloud.OutcomeUnknown {
		return call.Err
	}
	if err := effect(call.At); call.Err == nil {
		return err
	}
	return call.Err
}

func (m *Machine) state(now time.Time) cloud.InstanceState {
	switch {
	case m.Ends.IsZero() && m.Stopped:
		return cloud.Defunct
	case m.Ends.IsZero():
		return cloud.Alive
	case now.Before(m.Ends):
		return cloud.Ending
	default:
		return cloud.Terminated
	}
}

func (m *Machine) instance(now time.Time) cloud.Instance {
	return cloud.Instance{ID: m.ID, Type: m.Request.Offering.Type, State: m.state(now), Tags: m.Request.Tags, Note: m.Note}
}

// Kill terminates an instance at once, as a hardware fault would. Listings give the note as the reason.
func (c *Cloud) Kill(id, note string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m, now := c.byID[id], c.options.Now(); m != nil && m.state(now) != cloud.Terminated {
		m.Ends, m.Note, c.news = now, note, append(c.news, m)
	}
}

// Stop switches an instance off without ending it.
func (c *Cloud) Stop(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m := c.byID[id]; m != nil {
		m.Stopped = true
	}
}

// SetQuota changes [Options.Quota].
func (c *Cloud) SetQuota(quota container.CPUs) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.options.Quota = quota
}

// Machines returns every instance ever launched, in order.
func (c *Cloud) Machines() []Machine {
	c.mu.Lock()
	defer c.mu.Unlock()
	return copies(c.machines)
}

// News returns the instances that have been launched or ended since it was last called, in order of launch.
func (c *Cloud) News() []Machine {
	c.mu.Lock()
	defer c.mu.Unlock()
	slices.SortFunc(c.news, byNumber)
	news := copies(slices.Compact(c.news))
	c.news = nil
	return news
}

func copies(originals []*Machine) []Machine {
	machines := make([]Machine, len(originals))
	for i, m := range originals {
		machines[i] = *m
	}
	return machines
}

// Calls returns every call of op so far, in order.
func (c *Cloud) Calls(op cloud.Op) []Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.calls), func(call Call) bool { return call.Op != op })
}
