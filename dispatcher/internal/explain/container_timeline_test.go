package explain_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// at returns the time that is some seconds after the start of a test.
func at(seconds int) time.Time { return coretest.At(time.Duration(seconds) * time.Second) }

func reason(code container.ReasonCode, message string) container.Reason {
	return container.Reason{Code: code, Message: message}
}

// wantTimeline checks a timeline. A moment is written as "10s locked node_booting for 30s: its message".
func wantTimeline(t *testing.T, timeline []api.Moment, want ...string) {
	t.Helper()
	var got []string
	for _, m := range timeline {
		words := strings.Fields(fmt.Sprintf("%s %s %s %s", m.At.Sub(at(0)).Round(time.Second), m.State, m.Reason, m.Action))
		if m.Seconds > 0 {
			words = append(words, fmt.Sprintf("for %.0fs", m.Seconds))
		}
		got = append(got, strings.Join(words, " ")+": "+m.Message)
	}
	coretest.Equal(t, "timeline", got, want)
}

// submitted returns the first status of a container that was queued at the start, with the given reasons.
func submitted(reasons ...model.PastReason) model.PastStatus {
	return model.PastStatus{At: at(0), State: container.Queued, Note: explain.NoteSubmitted, QueueReasons: reasons}
}

func fullPoolAt(seconds int) model.PastReason {
	return model.PastReason{At: at(seconds), Reason: reason(container.MaxNodes, "the pool is full")}
}

func launchAt(seconds int, instanceType string) model.PastDecision {
	launch := model.Decision{Action: model.ActionLaunch, Type: instanceType, Message: "1 × " + instanceType}
	return model.PastDecision{At: at(seconds), Decision: launch}
}

// ranOnANewNode is a container that waited at a limit, then for a new node, and then ran.
func ranOnANewNode() *model.ContainerHistory {
	return &model.ContainerHistory{Statuses: []model.PastStatus{
		submitted(fullPoolAt(0)),
		{At: at(10), State: container.Locked, QueueReasons: []model.PastReason{
			{At: at(10), Reason: reason(container.Launching, "a node is launching")},
			{At: at(12), Reason: reason(container.NodeBooting, "a node is booting")},
		}},
		{At: at(40), State: container.Locked, Reason: explain.AboutToStart(7)},
		{At: at(45), State: container.Running, Node: 7, Attempts: 1},
		{At: at(55), State: container.Complete, Reason: container.Reason{Message: "it exited with 0"}},
	}}
}

func TestATimelineShowsEachWaitAndHowLongItLasted(t *testing.T) {
	why := explain.Container(ranOnANewNode(), &api.Container{}, at(1000))

	wantTimeline(t, why.Timeline,
		"0s queued: submitted",
		"0s queued max_nodes for 10s: the pool is full",
		"10s locked launching for 2s: a node is launching",
		"12s locked node_booting for 28s: a node is booting",
		"40s locked starting for 5s: it is on n-7: about to start",
		"45s running: attempt 1 is running on n-7",
		"55s complete: it exited with 0",
	)
	coretest.Equal(t, "state", why.State, container.Complete)
	coretest.Equal(t, "reason", why.Reason, api.Wait{})
	coretest.Equal(t, "seconds waited", why.Waited, map[container.ReasonCode]float64{
		container.MaxNodes: 10, container.Launching: 2, container.NodeBooting: 28, container.Starting: 5,
	})
}

func TestAWaitGoesOnThroughNewMessagesAndOtherContainersChanges(t *testing.T) {
	reworded := model.PastReason{At: at(20), Reason: reason(container.MaxNodes, "the larger pool is full")}
	history := &model.ContainerHistory{Statuses: []model.PastStatus{submitted(fullPoolAt(-60), fullPoolAt(5), reworded)}}
	why := explain.Container(history, &api.Container{}, at(30))

	wantTimeline(t, why.Timeline,
		"0s queued: submitted",
		"0s queued max_nodes for 20s: the pool is full",
		"20s queued max_nodes for 10s: the larger pool is full",
	)
	coretest.Equal(t, "reason", why.Reason, api.Wait{Reason: reworded.Reason, Since: at(0)})
	coretest.Equal(t, "fix", why.Fix, container.MaxNodes.Fix())
}

func TestAnOutageInterruptsAWait(t *testing.T) {
	history := &model.ContainerHistory{
		Statuses: []model.PastStatus{submitted(fullPoolAt(0))},
		Outages:  []model.Outage{{Began: at(10), Ended: at(40)}},
	}
	wantTimeline(t, explain.Container(history, &api.Container{}, at(45)).Timeline,
		"0s queued: submitted",
		"0s queued max_nodes for 10s: the pool is full",
		"10s queued dispatcher_down for 30s: no dispatcher was running",
		"40s queued: a dispatcher started",
		"40s queued max_nodes for 5s: the pool is full",
	)

	history.Until = at(25)
	wantTimeline(t, explain.Container(history, &api.Container{}, at(45)).Timeline,
		"0s queued: submitted",
		"0s queued max_nodes for 10s: the pool is full",
		"10s queued dispatcher_down for 15s: no dispatcher was running",
	)
}

func TestAnOutageDoesNotInterruptARunningContainer(t *testing.T) {
	history := ranOnANewNode()
	history.Outages = []model.Outage{{Began: at(46), Ended: at(50)}}
	coretest.Equal(t, "timeline", explain.Timeline(history), explain.Timeline(ranOnANewNode()))
}

func TestAReasonThatAGroupSharesGetsTheContainersOwnIndex(t *testing.T) {
	shared := explain.WaitingForDependency(&model.Dependencies{Files: []string{"/in/{index}.bam"}}, model.AwaitsFiles, "")
	history := &model.ContainerHistory{Statuses: []model.PastStatus{{At: at(0), State: container.Pending, Reason: shared}}}
	why := explain.Container(history, &api.Container{Index: 17}, at(5))

	const want = "it waits for /in/17.bam to exist; run berth release to start it anyway"
	coretest.Equal(t, "reason", why.Reason.Message, want)
	wantTimeline(t, why.Timeline, "0s pending dependency for 5s: "+want)
}

func TestATimelineShowsOnlyTheLaunchesThatMightHaveServedTheContainer(t *testing.T) {
	history := ranOnANewNode()
	history.UsableSizes = usableSizes()
	history.Launches = []model.PastDecision{
		launchAt(42, "m.8"),   // it had a node by then
		launchAt(20, "arm.4"), // the wrong architecture
		launchAt(15, "c.4"),
		launchAt(10, "m.4"),
		launchAt(5, "m.2"), // it was still behind a limit
	}
	why := explain.Container(history, &api.Container{Arch: container.AMD64}, at(1000))

	wantTimeline(t, why.Timeline,
		"0s queued: submitted",
		"0s queued max_nodes for 10s: the pool is full",
		"10s locked launch: 1 × m.4",
		"10s locked launching for 2s: a node is launching",
		"12s locked node_booting for 28s: a node is booting",
		"15s locked launch: 1 × c.4",
		"40s locked starting for 5s: it is on n-7: about to start",
		"45s running: attempt 1 is running on n-7",
		"55s complete: it exited with 0",
	)
}

func TestATimelineShowsOnlyTheLatest200Launches(t *testing.T) {
	soldOut := model.PastReason{At: at(0), Reason: reason(container.CloudCapacity, "sold out")}
	history := &model.ContainerHistory{Statuses: []model.PastStatus{
		{At: at(0), State: container.Locked, QueueReasons: []model.PastReason{soldOut}},
	}}
	for second := 300; second > 0; second-- {
		history.Launches = append(history.Launches, launchAt(second, "m.4"))
	}

	launches := explain.Container(history, &api.Container{}, at(1000)).Timeline[1:]
	coretest.Equal(t, "launches", len(launches), 200)
	coretest.Equal(t, "the oldest", launches[0].At, at(101))
}
