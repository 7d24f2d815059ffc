package forecast

import (
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// MemoryNeeded learns the peak memory of a container that is about to complete.
// It is stored with the runtime that [Forecaster.AttemptEnded] then learns.
func (f *Forecaster) MemoryNeeded(id model.KindID, peak container.Bytes) {
	if k := f.kinds.byID[id]; k != nil && id != 0 {
		k.PeakMemories = withSample(k.PeakMemories, peak)
	}
}

// PeakMemories returns the peak memory of the latest containers of a kind that completed. The caller must not change it.
func (f *Forecaster) PeakMemories(id model.KindID) []container.Bytes {
	if k := f.kinds.byID[id]; k != nil {
		return k.PeakMemories
	}
	return nil
}
