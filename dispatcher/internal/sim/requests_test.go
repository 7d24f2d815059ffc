package sim_test

import (
	"fmt"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// A requestOption sets a field of a request.
type requestOption func(*container.Request)

// work returns a request by ann for count containers, each of which needs cpus CPUs and runs for duration.
func work(count, cpus int, duration time.Duration, options ...requestOption) container.Request {
	r := container.Request{
		Owner:     "ann",
		Count:     count,
		Command:   []string{"sleep", fmt.Sprint(duration.Seconds())},
		Resources: container.Resources{CPUs: container.CPUs(cpus) * container.CPU},
	}
	for _, apply := range options {
		apply(&r)
	}
	return r
}

// named returns a request with a name, for containers of one CPU.
func named(name string, count int, duration time.Duration, options ...requestOption) container.Request {
	r := work(count, 1, duration, options...)
	r.Name = name
	return r
}

func held(r *container.Request) { r.Hold = true }

// onSpot allows only one attempt, so a test fails if an interruption is counted as one.
func onSpot(r *container.Request) {
	r.Spot = new(true)
	r.MaxAttempts = 1
}

func spotOnly(r *container.Request) { r.SpotOnly = new(true) }

func onTypes(patterns ...string) requestOption {
	return func(r *container.Request) { r.InstanceTypes = patterns }
}

func ownedBy(owner string) requestOption {
	return func(r *container.Request) { r.Owner = owner }
}

// ofKind sets the kind. Without it or a name, all of one owner's work in a test is of one kind.
func ofKind(kind string) requestOption {
	return func(r *container.Request) { r.Kind = kind }
}

func priority(p int) requestOption {
	return func(r *container.Request) { r.Priority = p }
}

func memoryGiB(n container.Bytes) requestOption {
	return func(r *container.Request) { r.Resources.Memory = n * container.GiB }
}

func diskGiB(n container.Bytes) requestOption {
	return func(r *container.Request) { r.Resources.Disk = n * container.GiB }
}

func inZones(zones ...string) requestOption {
	return func(r *container.Request) { r.Zones = zones }
}

func label(key, value string) requestOption {
	return func(r *container.Request) { r.Labels = map[string]string{key: value} }
}

func firstIndex(index int) requestOption {
	return func(r *container.Request) { r.FirstIndex = index }
}

func onlyIndexes(indexes ...int) requestOption {
	return func(r *container.Request) { r.Indexes = indexes }
}

func after(parents ...string) requestOption {
	return func(r *container.Request) { r.After = parents }
}

func afterEach(parent string) requestOption {
	return func(r *container.Request) { r.AfterEach = parent }
}

func waitFor(files ...string) requestOption {
	return func(r *container.Request) { r.WaitFor = files }
}

func gate(name string) requestOption {
	return func(r *container.Request) { r.Gate = name }
}

func idsOf(span model.Span) []container.ID {
	var ids []container.ID
	for i := range container.ID(span.Count) {
		ids = append(ids, span.First+i)
	}
	return ids
}
