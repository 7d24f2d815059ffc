package loop

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
)

func TestGatherWaitsOnlyForManyCallersAndOnlyBriefly(t *testing.T) {
	const interval = 100 * time.Microsecond // between one returning caller and the next
	tests := map[string]struct {
		answered   int
		returning  int
		commitTime time.Duration
		wantWait   time.Duration
	}{
		"all come back":    {answered: 8, returning: 8, commitTime: time.Millisecond, wantWait: 8 * interval},
		"some stay away":   {answered: 8, returning: 3, commitTime: time.Millisecond, wantWait: 2 * time.Millisecond},
		"commits are slow": {answered: 8, returning: 3, commitTime: time.Second, wantWait: maxGatherTime},
		"there are few":    {answered: minCallersToGather - 1, returning: 1, commitTime: time.Millisecond, wantWait: 0},
	}
	for name, test := range tests {
		synctest.Test(t, func(t *testing.T) {
			l := &Loop{inbox: newInbox(), commitTime: test.commitTime}
			asked := envelope{answer: make(chan model.Answer)}
			posted := envelope{} // it has no caller, so it must not be waited for
			l.expectCallersBack(slices.Repeat([]envelope{asked, posted}, test.answered))
			for i := range test.returning {
				time.AfterFunc(time.Duration(i+1)*interval, func() { l.inbox.put(asked) })
			}

			began := time.Now()
			l.gather(t.Context())
			if waited := time.Since(began); waited != test.wantWait {
				t.Errorf("when %s, the loop waited %s; want %s", name, waited, test.wantWait)
			}
		})
	}
}
