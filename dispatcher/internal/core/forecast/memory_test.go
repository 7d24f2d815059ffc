package forecast_test

import (
	"testing"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

func TestTheLatestPeaksOfAKindSurviveARestart(t *testing.T) {
	f := newFixture(t)
	var want []container.Bytes
	for peak := range container.Bytes(40) {
		ids := f.begin(align, 1)
		f.MemoryNeeded(align, peak)
		f.end(container.Complete, ids...)
		want = append(want, peak)
	}

	restarted := loadFixture(t, &model.Stored{Learned: model.Learned{Kinds: f.endStep().KindsLearned}})
	coretest.Equal(t, "peaks", restarted.PeakMemories(align), want[8:])
	coretest.Equal(t, "another kind's peaks", restarted.PeakMemories(split), nil)
}
