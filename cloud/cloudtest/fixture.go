package cloudtest

import (
	"crypto/rand"
	"slices"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
)

const (
	// listingTimeout is how long a change may take to appear in listings, on the subject's clock.
	listingTimeout = 2 * time.Minute
	pollInterval   = 20 * time.Millisecond
)

// A fixture is the state of one test, with helpers that fail the test if the driver does.
type fixture struct {
	*testing.T
	Subject
	driver             cloud.Driver
	allowPartialLaunch bool
	// clusters holds the cluster of each launch request so far, for the clean-up.
	clusters []string
}

// newRequest returns a launch request with a new token and a new launch ID.
func (f *fixture) newRequest(cluster string, count int) cloud.LaunchRequest {
	f.clusters = append(f.clusters, cluster)
	return cloud.LaunchRequest{
		Token:    rand.Text(),
		Offering: f.Offering,
		Count:    count,
		Tags:     cloud.Tags{Cluster: cluster, Identity: "ours", Launch: int64(len(f.clusters))},
		Join:     f.Join,
	}
}

// launch sends req and returns the sorted IDs of its instances. It never calls
// Fatal, so it may run in any goroutine.
func (f *fixture) launch(req cloud.LaunchRequest) []string {
	f.Helper()
	instances, err := f.driver.Launch(f.Context(), req)
	enough := len(instances) == req.Count || (f.allowPartialLaunch && len(instances) > 0)
	if err != nil || !enough {
		f.Errorf("launching %d instances returned %d: %v", req.Count, len(instances), err)
	}
	for _, instance := range instances {
		if instance.Tags != req.Tags {
			f.Errorf("%s has the tags %+v, want %+v", instance.ID, instance.Tags, req.Tags)
		}
	}
	return sortedIDs(instances)
}

// launchNew launches instances with a new request.
func (f *fixture) launchNew(cluster string, count int) []string {
	f.Helper()
	return f.launch(f.newRequest(cluster, count))
}

func (f *fixture) terminate(ids []string) {
	f.Helper()
	if err := f.driver.Terminate(f.Context(), ids); err != nil {
		f.Fatalf("terminating %v: %v", ids, err)
	}
}

// listLive reads every page of a listing and returns the instances that are not terminated.
func (f *fixture) listLive(cluster string) []cloud.Instance {
	f.Helper()
	var all []cloud.Instance
	req := cloud.ListRequest{Cluster: cluster}
	for {
		page, err := f.driver.List(f.Context(), req)
		if err != nil {
			f.Fatalf("listing: %v", err)
		}
		all = append(all, page.Instances...)
		if page.Next == "" {
			break
		}
		req.Page = page.Next
	}
	return slices.DeleteFunc(all, func(i cloud.Instance) bool { return i.State == cloud.Terminated })
}

// waitForLive waits until the cluster's live instances are exactly those with the
// wanted IDs, and returns them.
func (f *fixture) waitForLive(cluster string, want ...string) []cloud.Instance {
	f.Helper()
	slices.Sort(want)
	for waited := time.Duration(0); ; waited += pollInterval {
		got := f.listLive(cluster)
		if slices.Equal(sortedIDs(got), want) {
			return got
		}
		if waited > listingTimeout {
			f.Fatalf("the cloud lists %v, want %v", got, want)
		}
		f.Pass(pollInterval)
	}
}

func (f *fixture) terminateAll() {
	for _, cluster := range f.clusters {
		if ids := sortedIDs(f.listLive(cluster)); len(ids) > 0 {
			f.terminate(ids)
			f.waitForLive(cluster)
		}
	}
}

func sortedIDs(instances []cloud.Instance) []string {
	var ids []string
	for _, instance := range instances {
		ids = append(ids, instance.ID)
	}
	slices.Sort(ids)
	return ids
}
