// Package fake is an in-memory cloud, for tests and for the simulator. It runs on
// a clock that its user supplies.
//
// [Options] turn on the behaviour that makes real clouds hard to work with: a
// quota, rate limits, delayed and paged listings, slow shutdowns and lost
// replies. Besides the methods of [cloud.Driver], a [Cloud] has methods that let a
// test inspect it and interfere with its instances.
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

// terminatedRetention is how long a terminated instance stays in listings.
const terminatedRetention = time.Hour

// Options configure a [Cloud]. With only Now set, every call succeeds and takes effect at once.
type Options struct {
	// Now is the cloud's clock. It is required.
	Now func() time.Time
	// Quota limits the CPUs of each family on each market. Zero means no limit.
	Quota container.CPUs
	// Limits, if set, holds the cloud's own rate limits. A call that exceeds them is throttled.
	Limits *cloud.Limiter
	// ListDelay is how long a new instance is missing from listings.
	ListDelay time.Duration
	// ShutdownTime is how long an instance takes to terminate.
	ShutdownTime time.Duration
	// PageSize is the number of instances on each page of a listing. Zero means a single page.
	PageSize int

	// EC2 does not document how it behaves in the next two respects, so berth must work either way.

	// TrimToQuota makes a launch that exceeds the quota return the instances that
	// fit. Otherwise the whole launch is refused.
	TrimToQuota bool
	// EndingIsFree releases an instance's quota when it starts to shut down.
	// Otherwise that happens when it has terminated.
	EndingIsFree bool

	// Console, if set, returns what a machine has printed to its console. It must not call the Cloud.
	Console func(Machine) string

	// Fault, if set, sees each call that is not throttled, and can return an error
	// for it. An error of class [cloud.OutcomeUnknown], which includes any plain
	// error, simulates a lost reply: the call still takes effect.
	Fault func(Call) error
}

// A Call is a record of one request that the cloud received.
type Call struct {
	At time.Time
	Op cloud.Op
	// Offering is set for a launch.
	Offering cloud.Offering
	// Count is the number of instances in a launch or a termination.
	Count int
	// Only is the number of IDs in [cloud.ListRequest.Only].
	Only int
	// Console is the instance whose console output was asked for, if any.
	Console string
	// Err is set if the call was throttled, or if [Options.Fault] made it fail.
	Err error
}

// A Cloud is an in-memory [cloud.Driver]. It is safe for concurrent use.
type Cloud struct {
	mu      sync.Mutex
	options Options
	calls   []Call

	// machines holds every machine ever launched, in order of launch.
	machines []*Machine
	// recent is machines without those that have dropped out of listings. It keeps
	// listings and quota checks fast in a long simulation.
	recent []*Machine
	// changed holds the machines that the next call of News returns, possibly more than once.
	changed []*Machine
	byID    map[string]*Machine
	byToken map[string][]*Machine
}

// New returns a cloud with no instances.
func New(options Options) *Cloud {
	return &Cloud{options: options, byID: map[string]*Machine{}, byToken: map[string][]*Machine{}}
}

// serve handles what all calls have in common. It applies the rate limits and any
// injected fault, records the call, and runs effect unless the call was refused.
func (c *Cloud) serve(ctx context.Context, call Call, effect func(now time.Time) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()

	call.At = c.options.Now()
	call.Err = c.admit(call)
	c.calls = append(c.calls, call)

	if call.Err == nil {
		return effect(call.At)
	}
	if cloud.Classify(call.Err).Class == cloud.OutcomeUnknown {
		_ = effect(call.At) // The reply is lost, so the caller never learns the result.
	}
	return call.Err
}

// admit takes the call's rate-limit tokens, and returns the error that the call is to fail with, if any.
func (c *Cloud) admit(call Call) error {
	if c.options.Limits != nil {
		allowed := c.options.Limits.Take(call.At, call.Op, call.Count)
		if !allowed {
			return &cloud.Error{Class: cloud.Throttled, Code: "RequestLimitExceeded", Message: "too many requests"}
		}
	}
	if c.options.Fault != nil {
		return c.options.Fault(call)
	}
	return nil
}

// Launch implements [cloud.Driver].
func (c *Cloud) Launch(ctx context.Context, req cloud.LaunchRequest) ([]cloud.Instance, error) {
	var instances []cloud.Instance
	call := Call{Op: cloud.OpLaunch, Offering: req.Offering, Count: req.Count}
	err := c.serve(ctx, call, func(now time.Time) error {
		isRepeat := c.byToken[req.Token] != nil
		if !isRepeat {
			count, err := c.countWithinQuota(now, req)
			if err != nil {
				return err
			}
			req.Count = count
			c.addMachines(now, req)
		}
		instances = c.instancesOf(now, req.Token)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return instances, nil
}

// countWithinQuota returns how many instances the quota allows req to launch, or the error that refuses it.
func (c *Cloud) countWithinQuota(now time.Time, req cloud.LaunchRequest) (int, error) {
	quota := c.options.Quota
	if quota <= 0 {
		return req.Count, nil
	}

	free := quota
	for _, m := range c.recent {
		if c.usesQuota(now, m) && m.Request.Offering.SharesQuota(req.Offering) {
			free -= m.Request.Offering.Size.CPUs
		}
	}
	room := int(free / req.Offering.Size.CPUs)
	if room > 0 && (room >= req.Count || c.options.TrimToQuota) {
		return min(req.Count, room), nil
	}

	code := "VcpuLimitExceeded"
	if req.Offering.Spot {
		code = "MaxSpotInstanceCountExceeded"
	}
	return 0, &cloud.Error{
		Class:   cloud.Quota,
		Scope:   cloud.ScopeFamily,
		Code:    code,
		Message: fmt.Sprintf("the limit is %s vCPUs", quota),
	}
}

func (c *Cloud) usesQuota(now time.Time, m *Machine) bool {
	if m.Ends.IsZero() {
		return true
	}
	return m.state(now) == cloud.Ending && !c.options.EndingIsFree
}

func (c *Cloud) addMachines(now time.Time, req cloud.LaunchRequest) {
	for range req.Count {
		number := len(c.machines) + 1
		m := &Machine{ID: fmt.Sprintf("fake-%06d", number), Request: req, Launched: now, number: number}
		c.machines = append(c.machines, m)
		c.recent = append(c.recent, m)
		c.changed = append(c.changed, m)
		c.byID[m.ID] = m
		c.byToken[req.Token] = append(c.byToken[req.Token], m)
	}
}

// instancesOf returns the instances that were launched with a token.
func (c *Cloud) instancesOf(now time.Time, token string) []cloud.Instance {
	var instances []cloud.Instance
	for _, m := range c.byToken[token] {
		instances = append(instances, m.instance(now))
	}
	return instances
}

// Terminate implements [cloud.Driver]. It ignores unknown IDs.
func (c *Cloud) Terminate(ctx context.Context, ids []string) error {
	return c.serve(ctx, Call{Op: cloud.OpTerminate, Count: len(ids)}, func(now time.Time) error {
		for _, id := range ids {
			if m := c.byID[id]; m != nil && m.Ends.IsZero() {
				m.Ends = now.Add(c.options.ShutdownTime)
				c.changed = append(c.changed, m)
			}
		}
		return nil
	})
}

// List implements [cloud.Driver].
func (c *Cloud) List(ctx context.Context, req cloud.ListRequest) (cloud.Page, error) {
	var page cloud.Page
	err := c.serve(ctx, Call{Op: cloud.OpList, Only: len(req.Only)}, func(now time.Time) error {
		page = c.listPage(now, req)
		return nil
	})
	if err != nil {
		return cloud.Page{}, err
	}
	return page, nil
}

// listPage builds one page. A page token is the number of the last machine on the
// previous page, so it stays valid while machines come and go.
func (c *Cloud) listPage(now time.Time, req cloud.ListRequest) cloud.Page {
	after, _ := strconv.Atoi(req.Page) // The first page has no token, which gives 0.
	latestVisibleLaunch := now.Add(-c.options.ListDelay)
	machines := c.listable(now, req.Only)

	var page cloud.Page
	page.Instances = slices.Grow(page.Instances, cmp.Or(c.options.PageSize, len(machines)))
	for _, m := range machines {
		if m.number <= after || m.Request.Tags.Cluster != req.Cluster || m.Launched.After(latestVisibleLaunch) {
			continue
		}
		page.Instances = append(page.Instances, m.instance(now))
		if len(page.Instances) == c.options.PageSize {
			page.Next = strconv.Itoa(m.number)
			break
		}
	}
	return page
}

// listable returns the machines that have not yet dropped out of listings, in
// order of launch. If ids is not empty, it returns only those machines. Otherwise
// it also removes the expired ones from c.recent.
func (c *Cloud) listable(now time.Time, ids []string) []*Machine {
	cutoff := now.Add(-terminatedRetention)
	expired := func(m *Machine) bool { return !m.Ends.IsZero() && m.Ends.Before(cutoff) }
	if len(ids) == 0 {
		c.recent = slices.DeleteFunc(c.recent, expired)
		return c.recent
	}

	var machines []*Machine
	for _, id := range ids {
		if m := c.byID[id]; m != nil && !expired(m) {
			machines = append(machines, m)
		}
	}
	slices.SortFunc(machines, byLaunchOrder)
	return machines
}

// Describe simulates a catalogue lookup. It returns no data, but it can be
// throttled or fail like any call, and counts against the rate limit for listings.
func (c *Cloud) Describe(ctx context.Context) error {
	return c.serve(ctx, Call{Op: cloud.OpList}, func(time.Time) error { return nil })
}
