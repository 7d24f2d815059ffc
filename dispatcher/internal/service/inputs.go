package service

// This file measures the inputs of new requests, so that their nodes have room for them.

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/internal/locality"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/storage"
)

const (
	// measureTimeout is how long a submission waits to learn the sizes of its inputs.
	measureTimeout = 3 * time.Second

	// maxConcurrentMeasurements is how many inputs of one submission are measured at once.
	maxConcurrentMeasurements = 16

	// slowMeasurement is how long a measurement counts towards that limit. Inputs on
	// a hung file system would otherwise keep the others from being measured.
	slowMeasurement = 500 * time.Millisecond

	// maxLargeInputs is how many of a request's inputs count in the choice of its node.
	maxLargeInputs = 8
)

// A source is the address of an input, as one owner may read it.
type source struct{ owner, url string }

// reserveDiskForInputs raises the disk of each request, if necessary, so that it
// holds the inputs of which the request's first container gets its own copy. It
// returns the value for [model.Submit.Inputs], which has the others.
//
// An input that cannot be measured in time counts as empty. That is not an
// error, because the file may exist by the time that the container needs it.
func (s *Service) reserveDiskForInputs(ctx context.Context, requests []container.Request) []model.MeasuredInputs {
	if !slices.ContainsFunc(requests, func(r container.Request) bool { return len(r.Inputs) > 0 }) {
		return nil
	}
	measurements := s.measureInputs(ctx, requests)

	measured := make([]model.MeasuredInputs, len(requests))
	for i := range requests {
		r := &requests[i]
		canMount := !s.hasPlainProcess(r) // a plain process gets copies, even of read-only inputs
		var private container.Bytes
		measured[i], private = classifyInputs(r, canMount, measurements)
		r.Resources.Disk = max(r.Resources.Disk, locality.RoundUpDisk(private))
	}
	return measured
}

// classifyInputs returns the inputs that a request's containers have in common,
// and the size of the copies that each container gets for itself.
func classifyInputs(
	r *container.Request, canMount bool, measurements map[source]storage.Measurement,
) (measured model.MeasuredInputs, private container.Bytes) {
	var readOnly, large []locality.Item
	inputs, _ := r.FilesAt(r.FirstIndex)
	for i, input := range inputs {
		if input.Content != nil {
			private += container.Bytes(len(*input.Content))
			continue
		}
		found := measurements[source{owner: r.Owner, url: input.URL}]
		size := container.Bytes(found.Size)
		dependsOnIndex := input.URL != r.Inputs[i].URL
		if dependsOnIndex || !found.Cacheable || size < locality.MinSize {
			private += size
			continue
		}

		item := locality.Input(input.URL, size)
		large = append(large, item)
		if input.IsReadOnly() && canMount {
			readOnly = append(readOnly, item)
		} else {
			private += size
		}
	}
	return model.MeasuredInputs{ReadOnly: locality.ListOf(readOnly...), Large: locality.Largest(maxLargeInputs, large)}, private
}

// measureInputs measures the inputs of each request's first container, and each
// source only once. It leaves out those that fail, or that take too long.
func (s *Service) measureInputs(ctx context.Context, requests []container.Request) map[source]storage.Measurement {
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()

	// The last measurement to finish ends ctx, and so the wait below. A WaitGroup cannot wait
	// with a timeout except in a goroutine, which a hung file system would leak.
	var unfinished atomic.Int64
	unfinished.Add(1) // for the loop below, so that ctx does not end before all have begun
	finishOne := func() {
		left := unfinished.Add(-1)
		if left == 0 {
			cancel()
		}
	}

	sources := sourcesOf(requests)
	results := make([]atomic.Pointer[storage.Measurement], len(sources))
	slots := semaphore.NewWeighted(maxConcurrentMeasurements)
	for i, from := range sources {
		if err := slots.Acquire(ctx, 1); err != nil {
			break // Time has run out.
		}
		unfinished.Add(1)
		// This goroutine may outlive the call, because a hung file system cannot be
		// interrupted. Package storage limits how many can be stuck in that way.
		go func() {
			release := sync.OnceFunc(func() { slots.Release(1) })
			defer release()
			releaseIfSlow := time.AfterFunc(slowMeasurement, release)
			defer releaseIfSlow.Stop()

			found, _ := s.parts.Storage.Measure(ctx, from.owner, from.url)
			results[i].Store(&found)
			finishOne()
		}()
	}

	// Wait for all the measurements. If time runs out first, use those that have finished.
	finishOne()
	<-ctx.Done()

	measurements := make(map[source]storage.Measurement, len(sources))
	for i, from := range sources {
		if found := results[i].Load(); found != nil {
			measurements[from] = *found
		}
	}
	return measurements
}

// sourcesOf returns the sources of the inputs of each request's first container, once each.
func sourcesOf(requests []container.Request) []source {
	var sources []source
	listed := map[source]bool{}
	for i := range requests {
		inputs, _ := requests[i].FilesAt(requests[i].FirstIndex)
		for _, input := range inputs {
			from := source{owner: requests[i].Owner, url: input.URL}
			if input.Content == nil && !listed[from] {
				listed[from] = true
				sources = append(sources, from)
			}
		}
	}
	return sources
}
