// Package cloudtest is the one suite that every [cloud.Driver] passes.
package cloudtest

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
)

// patience is how much of a subject's time a change may take to show in listings.
const patience = 2 * time.Minute

// A Subject is an empty cloud to test.
type Subject struct {
	// Open returns a driver for the cloud. The suite calls it again to play a restarted dispatcher.
	Open     func() cloud.Driver
	Offering cloud.Offering
	Join     string
	// Pass lets time go by: virtual time, if the cloud has it.
	Pass func(time.Duration)
}

type test struct {
	name string
	run  func(*trial)
}

// Run runs the suite, with a new subject for each test.
func Run(t *testing.T, newSubject func(*testing.T) Subject) {
	runAll(t, newSubject, false, append(basics(),
		test{"a repeated launch launches nothing more", repeatedLaunch},
		test{"a launch repeated at the same time launches nothing more", concurrentRepeats},
		test{"a launch repeated after its instances ended launches nothing more", repeatAfterEnd},
		test{"a launch repeated by a new driver launches nothing more", repeatAfterRestart},
	))
}

// RunBasics is Run for a stand-in that has a cloud's wire format and not all of
// its behaviour: it has no idempotency, and may launch fewer than it could.
func RunBasics(t *testing.T, newSubject func(*testing.T) Subject) {
	runAll(t, newSubject, true, basics())
}

func basics() []test {
	return []test{
		{"launched instances are listed with their tags", launchedAreListed},
		{"termination ends only what it names, and may be repeated", terminateSome},
		{"a listing is of one cluster, whatever the identity", listByCluster},
		{"a listing has the instances that it names, and allows an unknown one", listSome},
		{"instances outlive the driver", outliveDriver},
		{"a call whose context has ended fails", endedContext},
	}
}

func runAll(t *testing.T, newSubject func(*testing.T) Subject, short bool, tests []test) {
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			tr := &trial{T: t, Subject: newSubject(t), short: short}
			tr.driver = tr.Open()
			defer tr.endAll()
			test.run(tr)
		})
	}
}

type trial struct {
	*testing.T
	Subject
	driver   cloud.Driver
	clusters []string
	short    bool // a launch may give fewer than it asks for
}

func (t *trial) request(cluster string, count int) cloud.LaunchRequest {
	t.clusters = append(t.clusters, cluster)
	return cloud.LaunchRequest{Token: rand.Text(), Offering: t.Offering, Count: count, Join: t.Join,
		Tags: cloud.Tags{Cluster: cluster, Identity: "ours", Launch: int64(len(t.clusters))}}
}

func (t *trial) launch(req cloud.LaunchRequest) []string {
	t.Helper()
	instances, err := t.driver.Launch(t.Context(), req)
	if err != nil || len(instances) != req.Count && (!t.short || len(instances) == 0) {
		t.Errorf("launching %d gave %d: %v", req.Count, len(instances), err)
	}
	for _, instance := range instances {
		if instance.Tags != req.Tags {
			t.Errorf("%s has the tags %+v, want %+v", instance.ID, instance.Tags, req.Tags)
		}
	}
	return idsOf(instances)
}

func (t *trial) terminate(ids []string) {
	t.Helper()
	if err := t.driver.Terminate(t.Context(), ids); err != nil {
		t.Fatalf("terminating %v: %v", ids, err)
	}
}

// standing reads all pages, and returns the instances that are not terminated.
func (t *trial) standing(cluster string) []cloud.Instance {
	t.Helper()
	var all []cloud.Instance
	for req := (cloud.ListRequest{Cluster: cluster}); ; {
		page, err := t.driver.List(t.Context(), req)
		if err != nil {
			t.Fatalf("listing: %v", err)
		}
		if all, req.Page = append(all, page.Instances...), page.Next; page.Next == "" {
			return slices.DeleteFunc(all, func(i cloud.Instance) bool { return i.State == cloud.Terminated })
		}
	}
}

// await waits until exactly the wanted instances of the cluster are not terminated.
func (t *trial) await(cluster string, want ...string) []cloud.Instance {
	t.Helper()
	const pause = 20 * time.Millisecond
	slices.Sort(want)
	for waited := time.Duration(0); ; waited += pause {
		got := t.standing(cluster)
		if slices.Equal(idsOf(got), want) {
			return got
		}
		if waited > patience {
			t.Fatalf("the cloud lists %v, want %v", got, want)
		}
		t.Pass(pause)
	}
}

func (t *trial) endAll() {
	for _, cluster := range t.clusters {
		if ids := idsOf(t.standing(cluster)); len(ids) > 0 {
			t.terminate(ids)
			t.await(cluster)
		}
	}
}

func idsOf(instances []cloud.Instance) []string {
	var ids []string
	for _, instance := range instances {
		ids = append(ids, instance.ID)
	}
	slices.Sort(ids)
	return ids
}

func launchedAreListed(t *trial) {
	req := t.request("a", 3)
	for _, got := range t.await("a", t.launch(req)...) {
		if got.State != cloud.Alive || got.Tags != req.Tags || got.Type != req.Offering.Type {
			t.Errorf("listed %+v, want it alive, of type %s, with the tags %+v", got, req.Offering.Type, req.Tags)
		}
	}
}

func listSome(t *trial) {
	ids := t.launch(t.request("a", 2))
	t.await("a", ids...)
	page, err := t.driver.List(t.Context(), cloud.ListRequest{Cluster: t.clusters[0], Only: []string{"i-0123456789abcdef0", ids[0]}})
	if err != nil || !slices.Contains(idsOf(page.Instances), ids[0]) {
		t.Errorf("listed %v (%v), want %s among them", page.Instances, err, ids[0])
	}
}

func repeatedLaunch(t *trial) {
	req := t.request("a", 2)
	first := t.launch(req)
	if again := t.launch(req); !slices.Equal(first, again) {
		t.Errorf("the repeat gave %v, and the launch %v", again, first)
	}
	t.await("a", append(first, t.launch(t.request("a", 1))...)...)
}

func concurrentRepeats(t *trial) {
	req := t.request("a", 2)
	var calls sync.WaitGroup
	for range 4 {
		calls.Go(func() { t.launch(req) })
	}
	calls.Wait()
	t.await("a", t.launch(req)...)
}

func repeatAfterEnd(t *trial) {
	req := t.request("a", 1)
	ids := t.launch(req)
	t.await("a", ids...)
	t.terminate(ids)
	t.await("a")
	instances, _ := t.driver.Launch(t.Context(), req) // a cloud may refuse it, or name the ended instance
	for _, instance := range instances {
		if instance.State != cloud.Terminated {
			t.Errorf("the repeat gave %+v", instance)
		}
	}
	t.await("a", t.launch(t.request("a", 1))...)
}

func terminateSome(t *trial) {
	var ids []string
	for len(ids) < 3 {
		if ids = append(ids, t.launch(t.request("a", 3-len(ids)))...); t.Failed() {
			return
		}
	}
	t.await("a", ids...)
	t.terminate(ids[:2])
	t.terminate(ids[:2])
	if left := t.await("a", ids[2]); left[0].State != cloud.Alive {
		t.Errorf("the instance that was not named is %s", left[0].State)
	}
	t.terminate(ids[:2])
}

func listByCluster(t *trial) {
	theirs := t.request("a", 1)
	theirs.Tags.Identity = "theirs"
	t.await("b", t.launch(t.request("b", 1))...)
	t.await("a", append(t.launch(t.request("a", 1)), t.launch(theirs)...)...)
}

func outliveDriver(t *trial) {
	ids := t.launch(t.request("a", 2))
	t.driver = t.Open()
	t.await("a", ids...)
}

func repeatAfterRestart(t *trial) {
	req := t.request("a", 2)
	ids := t.launch(req)
	t.driver = t.Open()
	if again := t.launch(req); !slices.Equal(ids, again) {
		t.Errorf("a new driver's repeat gave %v, and the launch %v", again, ids)
	}
	t.await("a", ids...)
}

func endedContext(t *trial) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, launchErr := t.driver.Launch(ctx, t.request("a", 1))
	_, listErr := t.driver.List(ctx, cloud.ListRequest{Cluster: "a"})
	if terminateErr := t.driver.Terminate(ctx, []string{"x"}); launchErr == nil || listErr == nil || terminateErr == nil {
		t.Errorf("launch: %v; list: %v; terminate: %v; want three errors", launchErr, listErr, terminateErr)
	}
}
