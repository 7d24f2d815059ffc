package cloudtest

import (
	"context"
	"slices"
	"sync"

	"github.com/berth-dispatch/berth/cloud"
)

const (
	mainCluster  = "a"
	otherCluster = "b"
)

func basicTests() []testCase {
	return []testCase{
		{"launched instances are listed with their tags", testLaunchedAreListed},
		{"termination affects only the named instances, and may be repeated", testTerminateSome},
		{"a listing has one cluster's instances, whatever their identity", testListByCluster},
		{"a listing by ID has the named instances, and tolerates an unknown ID", testListByID},
		{"instances outlive the driver", testInstancesOutliveDriver},
		{"a call with a cancelled context fails", testCancelledContext},
	}
}

// idempotencyTests cover the ways in which the dispatcher repeats a launch whose
// outcome it does not know. A driver that fails them launches instances twice.
func idempotencyTests() []testCase {
	return []testCase{
		{"a repeated launch launches nothing more", testRepeatedLaunch},
		{"a launch repeated concurrently launches nothing more", testConcurrentRepeats},
		{"a launch repeated after termination launches nothing more", testRepeatAfterTermination},
		{"a launch repeated by a new driver launches nothing more", testRepeatAfterRestart},
	}
}

func testLaunchedAreListed(f *fixture) {
	req := f.newRequest(mainCluster, 3)
	ids := f.launch(req)
	for _, got := range f.waitForLive(mainCluster, ids...) {
		if got.State != cloud.Alive || got.Tags != req.Tags || got.Type != req.Offering.Type {
			f.Errorf("listed %+v, want it alive, of type %s, with the tags %+v", got, req.Offering.Type, req.Tags)
		}
	}
}

func testTerminateSome(f *fixture) {
	// Launches may be partial, so getting three instances can take several.
	var ids []string
	for len(ids) < 3 {
		ids = append(ids, f.launchNew(mainCluster, 3-len(ids))...)
		if f.Failed() {
			return
		}
	}
	f.waitForLive(mainCluster, ids...)

	unwanted := ids[:2]
	f.terminate(unwanted)
	f.terminate(unwanted) // They may still be shutting down.
	remaining := f.waitForLive(mainCluster, ids[2])
	if remaining[0].State != cloud.Alive {
		f.Errorf("the instance that was not terminated is %s", remaining[0].State)
	}
	f.terminate(unwanted) // Now they are gone.
}

func testListByCluster(f *fixture) {
	otherIdentity := f.newRequest(mainCluster, 1)
	otherIdentity.Tags.Identity = "theirs"

	inOtherCluster := f.launchNew(otherCluster, 1)
	f.waitForLive(otherCluster, inOtherCluster...)

	ours := f.launchNew(mainCluster, 1)
	theirs := f.launch(otherIdentity)
	f.waitForLive(mainCluster, slices.Concat(ours, theirs)...)
}

func testListByID(f *fixture) {
	const unknownID = "i-0123456789abcdef0"
	ids := f.launchNew(mainCluster, 2)
	f.waitForLive(mainCluster, ids...)

	page, err := f.driver.List(f.Context(), cloud.ListRequest{Cluster: mainCluster, Only: []string{unknownID, ids[0]}})
	if err != nil || !slices.Contains(sortedIDs(page.Instances), ids[0]) {
		f.Errorf("listed %v (%v), want %s among them", page.Instances, err, ids[0])
	}
}

func testInstancesOutliveDriver(f *fixture) {
	ids := f.launchNew(mainCluster, 2)
	f.driver = f.Open()
	f.waitForLive(mainCluster, ids...)
}

func testCancelledContext(f *fixture) {
	ctx, cancel := context.WithCancel(f.Context())
	cancel()

	if _, err := f.driver.Launch(ctx, f.newRequest(mainCluster, 1)); err == nil {
		f.Error("Launch succeeded, want an error")
	}
	if _, err := f.driver.List(ctx, cloud.ListRequest{Cluster: mainCluster}); err == nil {
		f.Error("List succeeded, want an error")
	}
	if err := f.driver.Terminate(ctx, []string{"x"}); err == nil {
		f.Error("Terminate succeeded, want an error")
	}
}

func testRepeatedLaunch(f *fixture) {
	req := f.newRequest(mainCluster, 2)
	first := f.launch(req)
	repeated := f.launch(req)
	if !slices.Equal(first, repeated) {
		f.Errorf("the repeated launch returned %v, want %v", repeated, first)
	}

	// Listings may lag. Once a later launch is listed, any duplicate would be too.
	later := f.launchNew(mainCluster, 1)
	f.waitForLive(mainCluster, slices.Concat(first, later)...)
}

func testConcurrentRepeats(f *fixture) {
	req := f.newRequest(mainCluster, 2)
	var calls sync.WaitGroup
	for range 4 {
		calls.Go(func() { f.launch(req) })
	}
	calls.Wait()

	ids := f.launch(req)
	f.waitForLive(mainCluster, ids...)
}

func testRepeatAfterTermination(f *fixture) {
	req := f.newRequest(mainCluster, 1)
	ids := f.launch(req)
	f.waitForLive(mainCluster, ids...)
	f.terminate(ids)
	f.waitForLive(mainCluster)

	// The cloud may either refuse the request or return the terminated instance.
	instances, _ := f.driver.Launch(f.Context(), req)
	for _, instance := range instances {
		if instance.State != cloud.Terminated {
			f.Errorf("the repeated launch returned %+v, which is not terminated", instance)
		}
	}

	later := f.launchNew(mainCluster, 1)
	f.waitForLive(mainCluster, later...)
}

func testRepeatAfterRestart(f *fixture) {
	req := f.newRequest(mainCluster, 2)
	first := f.launch(req)

	f.driver = f.Open()
	repeated := f.launch(req)
	if !slices.Equal(first, repeated) {
		f.Errorf("a new driver's repeated launch returned %v, want %v", repeated, first)
	}
	f.waitForLive(mainCluster, first...)
}
