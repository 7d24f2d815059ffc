package agent

import (
	"sync"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// initDrainInterval is how often a running init's pipe is emptied. It would take the init over a minute to fill it.
const initDrainInterval = 2 * time.Second

// keepReading empties the init's pipe until stop is called, so that there is always
// room for its latest measurements. Nothing else may use the init in that time.
func (i *containerInit) keepReading() (stop func()) {
	done := make(chan struct{})
	var reader sync.WaitGroup
	reader.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(initDrainInterval):
				i.read()
			}
		}
	})
	return func() {
		close(done)
		reader.Wait()
	}
}

// measured returns what a container that has ended used, or nil if no init has said.
func (c *dockerContainer) measured() *container.Measured {
	report := c.init.read()
	if !report.HasMeasured {
		return nil
	}

	limit := int64(max(c.task.Resources.Memory, minMemoryLimit))
	peak := min(report.PeakMemoryBytes, limit)
	// The kernel kills only at the limit, although the init may not have lived to see it.
	if c.task.hadMemoryKill {
		peak = limit
	}
	return &container.Measured{CPUSeconds: report.CPU.Seconds(), PeakMemoryBytes: peak}
}

// A sequenceUse adds up what the executors of a sequence used.
type sequenceUse struct {
	total         container.Measured
	hadMemoryKill bool

	// These count the executors that started.
	measured, unmeasured int
}

// add counts one executor. They run one after another, so their CPU times add up but their peaks do not.
func (u *sequenceUse) add(result wire.Result) {
	u.hadMemoryKill = u.hadMemoryKill || result.HadMemoryKill
	switch {
	case result.Measured != nil:
		u.measured++
		u.total.CPUSeconds += result.Measured.CPUSeconds
		u.total.PeakMemoryBytes = max(u.total.PeakMemoryBytes, result.Measured.PeakMemoryBytes)
	case !result.Started.IsZero():
		u.unmeasured++
	}
}

// addTo puts the total in the attempt's result. It leaves out a total that lacks an executor, which would mislead.
func (u *sequenceUse) addTo(result *wire.Result) {
	result.HadMemoryKill = u.hadMemoryKill
	result.Measured = nil
	if u.measured > 0 && u.unmeasured == 0 {
		result.Measured = new(u.total)
	}
}
