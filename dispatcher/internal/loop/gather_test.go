package loop

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
)

func TestOnlyACrowdIsWaitedForAndNotForLong(t *testing.T) {
	const apart = 100 * time.Microsecond
	for name, test := range map[string]struct {
		answered, returning int
		commit, want        time.Duration
	}{
		"all come back":    {8, 8, time.Millisecond, 8 * apart},
		"some stay away":   {8, 3, time.Millisecond, 2 * time.Millisecond},
		"commits are slow": {8, 3, time.Second, longestGather},
		"there are few":    {fewestGathered - 1, 1, time.Millisecond, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			l, caller := &Loop{arrived: make(chan struct{}, 1), commitCost: test.commit}, envelope{answer: make(chan model.Answer)}
			l.noteCrowd(slices.Repeat([]envelope{caller, {}}, test.answered))
			for i := range test.returning {
				time.AfterFunc(time.Duration(i+1)*apart, func() { l.enqueue(caller) })
			}
			began := time.Now()
			if l.gather(t.Context()); time.Since(began) != test.want {
				t.Errorf("when %s, the loop waited %s; want %s", name, time.Since(began), test.want)
			}
		})
	}
}
