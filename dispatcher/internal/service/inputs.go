package service

import (
	"context"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/berth-dispatch/berth/lib/container"
)

const (
	// measureTimeout is how long a submission waits to learn the sizes of its inputs.
	measureTimeout = 3 * time.Second

	// maxConcurrentMeasurements is how many inputs of one submission are measured at once.
	maxConcurrentMeasurements = 16

	// slowMeasurement is how long a measurement counts towards that limit. Inputs on
	// a hung file system would otherwise keep the others from being measured.
	slowMeasurement = 500 * time.Millisecond
)

// reserveDiskForInputs raises the disk of each request, if necessary, so that
// it holds the inputs of the request's first container.
//
// An input that cannot be measured in time counts as empty. That is not an
// error, because the file may exist by the time that the container needs it.
func (s *Service) reserveDiskForInputs(ctx context.Context, requests []container.Request) {
	if !slices.ContainsFunc(requests, func(r container.Request) bool { return len(r.Inputs) > 0 }) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()

	inputBytes := make([]atomic.Int64, len(requests))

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

	slots := semaphore.NewWeighted(maxConcurrentMeasurements)
	for i := range requests {
		owner := requests[i].Owner
		inputs, _ := requests[i].FilesAt(requests[i].FirstIndex)
		for _, input := range inputs {
			if input.Content != nil {
				inputBytes[i].Add(int64(len(*input.Content)))
				continue
			}
			if err := slots.Acquire(ctx, 1); err != nil {
				continue // Time has run out, but inline content can still be counted.
			}
			unfinished.Add(1)
			// This goroutine may outlive the call, because a hung file system cannot be
			// interrupted. Package storage limits how many can be stuck in that way.
			go func() {
				release := sync.OnceFunc(func() { slots.Release(1) })
				defer release()
				releaseIfSlow := time.AfterFunc(slowMeasurement, release)
				defer releaseIfSlow.Stop()

				size, _ := s.parts.Storage.Size(ctx, owner, input.URL)
				inputBytes[i].Add(size)
				finishOne()
			}()
		}
	}

	// Wait for all the measurements. If time runs out first, use those that have finished.
	finishOne()
	<-ctx.Done()

	for i := range requests {
		resources := &requests[i].Resources
		resources.Disk = max(resources.Disk, roundUpDisk(inputBytes[i].Load()))
	}
}

// roundUpDisk rounds a size up by at most an eighth, and to at least a whole
// MiB. Containers whose inputs have nearly the same size then have the same
// needs, so the scheduler can treat them as one class.
func roundUpDisk(size int64) container.Bytes {
	const significantBits = 4
	nextPowerOfTwo := int64(1) << bits.Len64(uint64(size))
	unit := max(int64(container.MiB), nextPowerOfTwo>>significantBits)
	return container.Bytes((size + unit - 1) / unit * unit)
}
