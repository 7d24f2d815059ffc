package sim_test

// These tests cover when a stall is announced, and when its end is.

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// recordingAlerts appends "+code" to alerts when a stall is announced, and "-code" when its end is.
func recordingAlerts(alerts *[]string) option {
	return observingSteps(func(out *model.Output) {
		for _, stall := range out.Changes.Recovered {
			*alerts = append(*alerts, "-"+string(stall.Code))
		}
		for _, stall := range out.Changes.Stalled {
			*alerts = append(*alerts, "+"+string(stall.Code))
		}
	})
}

// The simulated agent would report the container as running two milliseconds
// after it is placed. The whole test happens before that, in microseconds.
func TestAStartIsAStallOnlyWhileNoBytesMove(t *testing.T) {
	var alerts []string
	c := newCluster(t, oneType+"stall_after: 100us\npool: {min_idle: 1, max_nodes: 1}", recordingAlerts(&alerts))
	c.RunFor(2 * bootTime)
	c.submit(work(1, 1, time.Hour))
	reportPulled := func(bytes int64) {
		c.Do(model.Report{Node: 1, Report: wire.Report{
			Attempt: wire.Attempt{Container: 1, Number: 1},
			Phase:   fmt.Sprint("pulling: ", bytes),
			Moved:   bytes,
		}})
		c.RunFor(60 * time.Microsecond)
	}

	for bytes := int64(1); bytes <= 5; bytes++ {
		reportPulled(bytes)
	}
	c.expect(1, container.Locked, container.Starting, "pulling: 1")
	equal(t, "alerts while bytes move", len(alerts), 0)
	reportPulled(5)
	equalSlices(t, "alerts once they stop", alerts, "+starting")
	reportPulled(6)
	equalSlices(t, "alerts once they move again", alerts, "+starting", "-starting")
}

func TestNodesThatFallSilentTogetherAreOneStall(t *testing.T) {
	var alerts []string
	c := newCluster(t, oneType, recordingAlerts(&alerts))
	c.submit(work(5, 4, time.Hour))
	c.await(5, container.Running, 2*bootTime)
	for _, m := range c.Cloud.Machines() {
		c.CutOff(m.ID, 3*time.Minute)
	}
	c.RunFor(10 * time.Minute)
	equalSlices(t, "alerts", alerts, "+nodes_silent", "-nodes_silent")
}

// The retries use up the launch tokens, but the rate limit is not what is wrong.
func TestAFaultHidesTheWaitsForTokensThatItCauses(t *testing.T) {
	var alerts []string
	c := newCluster(t, twoTypes+"cloud: {rate_limits: {launch: {rate: 0.01, burst: 1}}}",
		recordingAlerts(&alerts),
		failingAlways(cloud.OpLaunch, authFailure()))
	c.submit(work(1, 8, time.Hour), work(1, 1, time.Hour))
	c.RunFor(time.Hour)
	equalSlices(t, "alerts", alerts, "+cloud_error")
}

func TestFailedBootsThatFillThePoolAreOneStall(t *testing.T) {
	var alerts []string
	c := newCluster(t, twoTypes+"pool: {max_nodes: 2, boot_timeout: 2m}", withBootTime(never), recordingAlerts(&alerts))
	c.submit(work(5, 4, time.Minute))
	c.RunFor(2 * time.Hour)
	equalSlices(t, "alerts", alerts, "+boot_failing")
}
