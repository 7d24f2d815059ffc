package forecast

import (
	"math"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
)

const (
	// arrivalHalfLife is the time after which an arrival counts half as much.
	arrivalHalfLife = 15 * time.Minute

	// maxStreams bounds the sets of placement rules whose arrivals are counted.
	maxStreams = 64
)

// A stream is the recent arrivals that have the same placement rules. Every
// amount in it fades with arrivalHalfLife, and is as of the time at.
type stream struct {
	// rules is their needs without the resources, except that GPUs is 1 if they
	// need any. That keeps GPU work in streams of its own.
	rules container.Needs
	at    time.Time

	count                    float64
	cpus, memory, disk, gpus float64

	// A burst is the containers that arrive in one step.
	latestBurst  float64
	largestBurst float64
}

// Queued counts containers that have become ready to run.
func (f *Forecaster) Queued(owner string, needs *container.Needs, count int) {
	f.countFollowers(owner, container.CPUs(count)*needs.CPUs)

	rules := *needs
	rules.Resources = container.Resources{GPUs: min(1, needs.GPUs)}
	s := f.streamFor(&rules)
	s.fadeTo(f.step.Now)

	n := float64(count)
	s.count += n
	s.cpus += n * float64(needs.CPUs)
	s.memory += n * float64(needs.Memory)
	s.disk += n * float64(needs.Disk)
	s.gpus += n * float64(needs.GPUs)
	s.latestBurst += n
	s.largestBurst = max(s.largestBurst, s.latestBurst)
}

// streamFor finds or adds a stream. If there are too many, it replaces the one that has been quiet for longest.
func (f *Forecaster) streamFor(rules *container.Needs) *stream {
	for _, s := range f.arrivals {
		if s.rules == *rules {
			return s
		}
	}
	added := &stream{rules: *rules, at: f.step.Now}
	if len(f.arrivals) < maxStreams {
		f.arrivals = append(f.arrivals, added)
		return added
	}
	oldest := slices.MinFunc(f.arrivals, func(a, b *stream) int { return a.at.Compare(b.at) })
	*oldest = *added
	return oldest
}

func (s *stream) fadeTo(now time.Time) {
	if now.Equal(s.at) {
		return
	}
	weight := s.weightAt(now)
	for _, amount := range []*float64{&s.count, &s.cpus, &s.memory, &s.disk, &s.gpus, &s.largestBurst} {
		*amount *= weight
	}
	s.latestBurst = 0
	s.at = now
}

func (s *stream) weightAt(now time.Time) float64 {
	return math.Exp2(-float64(now.Sub(s.at)) / float64(arrivalHalfLife))
}

// Arrivals describes the work that has been arriving bit by bit. It leaves out
// the largest burst, because one submission, however large, is not a trend.
func (f *Forecaster) Arrivals() []scheduler.Arrivals {
	var all []scheduler.Arrivals
	for _, s := range f.arrivals {
		count := (s.count - s.largestBurst) * s.weightAt(f.step.Now)
		if count < 1 {
			continue
		}
		mean := s.rules
		mean.Resources = container.Resources{
			CPUs:   container.CPUs(math.Round(s.cpus / s.count)),
			Memory: container.Bytes(s.memory / s.count),
			Disk:   container.Bytes(s.disk / s.count),
			GPUs:   int(math.Round(s.gpus / s.count)),
		}
		all = append(all, scheduler.Arrivals{Needs: mean, Count: count})
	}
	return all
}
