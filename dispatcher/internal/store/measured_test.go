package store

import (
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// measuredAttempt returns an hour's successful attempt of ann's, in group 1, that kept one of its 4 CPUs busy.
func measuredAttempt(id container.ID, number int, peakMemory container.Bytes) model.MeasuredAttempt {
	return model.MeasuredAttempt{
		Attempt:    wire.Attempt{Container: id, Number: number},
		Group:      1,
		Owner:      "ann",
		Kind:       -7,
		Ending:     model.EndedInSuccess,
		Ended:      epoch.Add(time.Duration(number) * time.Hour),
		Held:       time.Hour,
		Ran:        time.Hour,
		Reserved:   container.Resources{CPUs: 4 * container.CPU, Memory: 16 * container.GiB},
		Used:       container.Measured{CPUSeconds: 3600, PeakMemoryBytes: int64(peakMemory)},
		Cost:       1,
		CPUsCost:   0.5,
		MemoryCost: 0.25,
	}
}

func testMeasuredAttempts(db *testDB) {
	db.commit(submission(1, 1, 3, "ann", nil))
	db.commitTransition(1, 3, model.Status{State: container.Complete, Class: 1, Attempts: 2})
	first := measuredAttempt(1, 1, 5*container.GiB)
	second := measuredAttempt(1, 2, 6*container.GiB+1)
	db.commit(model.Changes{Measured: []model.MeasuredAttempt{first, second, measuredAttempt(2, 1, container.GiB)}})

	// The last attempt of c-2 was not measured, and the figures of its first must not pass for it.
	var got []*container.Measured
	for _, c := range db.list(api.Filter{}, 0, 10) {
		got = append(got, c.Measured)
	}
	expectEqual(db.T, got, []*container.Measured{&second.Used, nil, nil})

	attemptsUntil := func(until time.Time) []api.MeasuredAttempt {
		attempts, err := db.MeasuredAttempts(db.Context(), 1, until)
		db.must(err)
		return attempts
	}
	want := []api.MeasuredAttempt{
		{Attempt: 1, Seconds: 3600, Requested: first.Reserved, Measured: first.Used},
		{Attempt: 2, Seconds: 3600, Requested: second.Reserved, Measured: second.Used},
	}
	expectEqual(db.T, attemptsUntil(time.Time{}), want)
	expectEqual(db.T, attemptsUntil(first.Ended), want[:1])

	db.commit(model.Changes{Purges: []model.PurgeRun{{First: 1, Last: 3, FirstGroup: 1, LastGroup: 1}}})
	expectEqual(db.T, attemptsUntil(time.Time{}), nil)
}

func testUseByKind(db *testDB) {
	named := submission(1, 1, 3, "ann", nil)
	named.Groups[0].Request.Name = "ALIGN (sample 3)"
	db.commit(named)
	db.commit(submission(2, 4, 1, "bob", nil))

	killed := measuredAttempt(2, 1, 16*container.GiB)
	killed.Ending = model.EndedOutOfMemory
	killed.Used.CPUSeconds = 7200
	bobs := measuredAttempt(4, 1, container.GiB)
	bobs.Owner = "bob"
	bobs.Group = 2
	tooLate := measuredAttempt(3, 2, container.GiB)
	db.commit(model.Changes{Measured: []model.MeasuredAttempt{measuredAttempt(1, 1, 5*container.GiB), killed, bobs, tooLate}})

	query := UsageQuery{Since: epoch, Until: tooLate.Ended}
	kinds, err := db.UseByKind(db.Context(), query)
	db.must(err)
	expectEqual(db.T, len(kinds), 2)
	expectEqual(db.T, kinds[0].Name.String(), "ALIGN")
	expectEqual(db.T, kinds[0].Sizes, []SizeUse{{
		CPUs: 4 * container.CPU, Memory: 16 * container.GiB,
		Attempts: 2, Successes: 1, OutOfMemory: 1,
		HeldSeconds: 7200, RunSeconds: 7200, CPUSeconds: 10800,
		BusiestCPUs: 2, PeakMemory: 16 * container.GiB, PeakThatFit: 5 * container.GiB,
		Cost: 2, CPUsCost: 1, MemoryCost: 0.5,
	}})

	query.Owner = "bob"
	own, err := db.UseByKind(db.Context(), query)
	db.must(err)
	expectEqual(db.T, own, kinds[1:])
	expectEqual(db.T, own[0].Name.Program, "true")
}

func testUseByKindAfterARetry(db *testDB) {
	db.commit(submission(1, 1, 1, "ann", nil))
	rerun := submission(2, 2, 1, "ann", nil)
	rerun.Groups[0].Replaces = []container.ID{1}
	db.commit(rerun)

	submitted := measuredAttempt(1, 1, container.GiB)
	retried := measuredAttempt(1, 2, container.GiB)
	retried.Reserved.Memory = 32 * container.GiB
	replacement := measuredAttempt(2, 1, container.GiB)
	replacement.Group = 2
	replacement.Reserved.Memory = 64 * container.GiB
	db.commit(model.Changes{Measured: []model.MeasuredAttempt{submitted, retried, replacement}})

	kinds, err := db.UseByKind(db.Context(), UsageQuery{Since: epoch, Until: epoch.Add(3 * time.Hour)})
	db.must(err)
	expectEqual(db.T, len(kinds[0].Sizes), 3)
	expectEqual(db.T, kinds[0].Sizes[2].Memory, submitted.Reserved.Memory)
}
