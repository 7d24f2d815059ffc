package store

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// poolChanges has one launch with three nodes: one with every field set, one
// that is terminated, and one that is still launching.
func poolChanges() worker.Changes {
	offering := cloud.Offering{
		Type: "t", Zone: "z", Spot: true, Family: "f", Arch: container.ARM64, Size: size, Price: 0.0416,
	}
	node := worker.Record{
		ID:       1,
		Launch:   1,
		Instance: "i",
		Offering: offering,
		State:    worker.Draining,
		Held:     true,
		Size:     size,
		KeyHash:  "k",
		Cause:    worker.Cause{Code: "c", Message: "m"},
		Created:  epoch,
		Joined:   epoch.Add(1),
		Since:    epoch.Add(2),
	}
	request := cloud.LaunchRequest{Token: "t", Offering: offering, Count: 3, Join: "j", Tags: cloud.Tags{Launch: 1}}
	return worker.Changes{
		Launches: []worker.Launch{{Request: request, Secret: "s", Created: epoch}},
		Nodes:    []worker.Record{node, {ID: 2, State: worker.Terminated}, {ID: 3, State: worker.Launching}},
	}
}

// Of five containers, the first is complete, the second is running, and the rest are queued.
func testCommitThenLoad(db *testDB) {
	complete := model.Transition{First: 1, Last: 1, Status: model.Status{
		State: container.Complete, Class: 1, ExitCode: new(0),
	}}
	running := model.Transition{First: 2, Last: 2, Status: model.Status{
		State: container.Running, Class: 1, Node: 1, Attempts: 2, Faults: 1, Cancelling: true, Started: epoch,
	}}
	latestWaits := model.Waits{Class: 1, At: epoch, Ranges: []model.ReasonRange{
		{Reason: container.Reason{Code: "a", Message: "b"}},
		{From: 5, Reason: container.Reason{Code: "c"}},
	}}
	earlierWaits := model.Waits{Class: 1, At: epoch.Add(-1), Ranges: latestWaits.Ranges[:1]}

	changes := submission(1, 1, 5, "ann", nil)
	changes.Changes = poolChanges()
	changes.Transitions = []model.Transition{complete, running}
	changes.Waits = []model.Waits{earlierWaits, latestWaits}
	changes.ReportedSizes = []model.ReportedSize{{Type: "t", Nominal: size, Real: size.Plus(1, size)}}
	db.commit(changes)
	db.commit(model.Changes{Changes: worker.Changes{Dropped: []container.NodeID{3}}})

	identity := db.cluster.Identity
	db.openAndLead()
	got, err := db.Load(db.Context())
	db.must(err)
	expectEqual(db.T, got, model.Stored{
		Term:          2,
		LastStep:      epoch.Add(time.Hour),
		LastContainer: 5,
		LastGroup:     1,
		LastClass:     1,
		Pool: worker.Stored{
			Identity:   identity,
			Nodes:      changes.Nodes[:1],
			Launches:   changes.Launches,
			LastNode:   3,
			LastLaunch: 1,
		},
		Classes:        changes.Classes,
		Waits:          []model.Waits{latestWaits},
		ReportedSizes:  changes.ReportedSizes,
		Groups:         []model.StoredGroup{{Span: changes.Groups[0].Span, MaxAttempts: 3}},
		Containers:     []model.Transition{running, {First: 3, Last: 5, Status: changes.Groups[0].Status}},
		WaitingPeriods: []model.WaitingPeriod{{First: 1, Last: 5, Since: epoch}},
		Ended:          map[container.State]int{container.Complete: 1, container.Failed: 0, container.Cancelled: 0},
	})

	nodes, err := db.Nodes(db.Context())
	db.must(err)
	expectEqual(db.T, nodes[0].Used, size)

	for id, wantReason := range map[container.ID]container.ReasonCode{2: "", 4: "a", 5: "c"} {
		found, err := db.Container(db.Context(), id)
		db.must(err)
		expectEqual(db.T, found.Reason.Code, wantReason)
		expectEqual(db.T, found.Index, firstIndex+int(id)-1)
	}
}

func testCommitIsAtomic(db *testDB) {
	changes := submission(1, 1, 5, "ann", nil)
	changes.Receipts = []model.Receipt{{Key: "twice"}, {Key: "twice"}}
	if err := db.Commit(db.Context(), &changes); err == nil {
		db.Fatal("a commit that breaks a constraint succeeded")
	}
	_, err := db.Container(db.Context(), 1)
	db.expectError(err, ErrNotFound)
	expectEqual(db.T, db.Commits(), 0)

	db.commit(submission(1, 1, 5, "ann", nil)) // the same ids are still free
}

func testFencing(db *testDB) {
	formerLeader := db.Store
	db.openAndLead()
	db.commit(submission(1, 1, 5, "ann", nil))

	// The first of these breaks a constraint before it checks its term. The second fails only that check.
	usedIDs := submission(1, 1, 5, "bob", nil)
	db.expectError(formerLeader.Commit(db.Context(), &usedIDs), ErrDeposed)
	freeIDs := submission(2, 6, 5, "bob", nil)
	db.expectError(formerLeader.Commit(db.Context(), &freeIDs), ErrDeposed)

	_, err := formerLeader.Load(db.Context())
	db.expectError(err, ErrDeposed)
	expectEqual(db.T, db.listIDs(api.Filter{Owner: "bob"}, 0, 10), nil)
}

// Long and short ranges are written by different statements, and not in the order
// of their transitions. This overlaps both kinds at random, on old containers and
// on those of the same commit. Attempts numbers the transitions.
func testLastStatusWins(db *testDB) {
	const groupSize = 100
	type result struct {
		Group       container.GroupID
		Attempts    int
		HasExitCode bool
	}
	random := rand.New(rand.NewPCG(1, 0))
	var want []result // by id, from 1

	for i, transitions := range []int{40, 80, 160} {
		group := i + 1
		changes := submission(group, container.ID(len(want)+1), groupSize, "ann", nil)
		want = append(want, slices.Repeat([]result{{Group: container.GroupID(group)}}, groupSize)...)

		for number := 1; number < transitions; number++ {
			first := container.ID(1 + random.IntN(len(want)))
			last := min(first+container.ID(random.IntN(12)), container.ID(len(want)))
			status := model.Status{State: container.Failed, Class: 1, Attempts: number}
			if number%2 == 1 {
				status.ExitCode = new(0)
			}
			changes.Transitions = append(changes.Transitions, model.Transition{First: first, Last: last, Status: status})
			for id := first; id <= last; id++ {
				want[id-1].Attempts = number
				want[id-1].HasExitCode = status.ExitCode != nil
			}
		}
		db.commit(changes)

		var got []result
		for _, c := range db.list(api.Filter{}, 0, 1000) {
			got = append(got, result{Group: c.Group, Attempts: c.Attempts, HasExitCode: c.ExitCode != nil})
		}
		expectEqual(db.T, got, want)
	}
}

func testInvalidText(db *testDB) {
	const text = "a\x00b\xffc"
	failed := model.Status{State: container.Failed, Class: 1, Outcome: container.Outcome{Message: text}}
	changes := submission(1, 1, 1, "ann", nil)
	changes.Transitions = []model.Transition{{First: 1, Last: 1, Status: failed, Note: text}}
	changes.Decisions = []model.Decision{{Message: text}}
	db.commit(changes)

	found, err := db.Container(db.Context(), 1)
	db.must(err)
	expectEqual(db.T, found.Outcome.Message, "ab\ufffdc")
}
