package replay_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/replay"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

const typeByName = "cloud: {driver: ec2, ec2: {image_id: a, subnets: [s-a, s-b]}}, instance_types: [{name: m6i.xlarge}]"

func atSecond(second int) time.Time { return time.Date(2026, time.May, 1, 9, 0, second, 0, time.UTC) }

// catalog has one type, which is on spot in only one of its two zones.
func catalog() (api.Catalog, error) {
	offering := func(zone string, spot bool, price float64) api.Offering {
		return api.Offering{
			Type:   "m6i.xlarge",
			Arch:   container.AMD64,
			Size:   container.Resources{CPUs: 4 * container.CPU, Memory: 16 * container.GiB},
			Zone:   "us-east-1" + zone,
			Subnet: "s-" + zone,
			Spot:   spot,
			Price:  price,
		}
	}
	offerings := []api.Offering{offering("a", false, 36), offering("b", false, 36), offering("b", true, 3.6)}
	return api.Catalog{Offerings: offerings, BootSeconds: 40, ShutdownSeconds: 10}, nil
}

func TestAScenarioTakesWhatItLacksFromTheCatalog(t *testing.T) {
	for _, test := range []struct {
		text     string
		makespan float64
		cost     float64
	}{
		{"workload: [{runtime: 920s}]", 960, 10},
		{"workload: [{runtime: 920s, spot_only: true, instance_types: ['m6i.*']}]", 960, 1},
		{"workload: [{runtime: 920s, spot: true, zones: [us-east-1a]}]", 960, 10},
		{"workload: [{runtime: 900s}]\ncloud: {boot_time: 60s, shutdown_time: 110s}", 960, 11},
	} {
		s, err := replay.ParseScenarioWithCatalog([]byte("settings: {"+typeByName+"}\n"+test.text), catalog)
		must(t, err)
		r := run(t, s)
		within(t, test.text+": makespan", r.Makespan, test.makespan, test.makespan+1)
		within(t, test.text+": cost", r.Cost, test.cost, test.cost+0.02)
	}
}

func TestTheDispatcherIsAskedOnlyIfSomethingIsMissing(t *testing.T) {
	const work = "\nworkload: [{runtime: 1m}]"
	calls := 0
	unreachable := func() (api.Catalog, error) {
		calls++
		return api.Catalog{}, errors.New("connection refused")
	}
	_, err := replay.ParseScenarioWithCatalog([]byte(settings+work), unreachable)
	must(t, err)
	within(t, "calls", calls, 0, 0)

	_, err = replay.ParseScenarioWithCatalog([]byte("settings: {"+typeByName+"}"+work), unreachable)
	if err == nil || !strings.Contains(err.Error(), "a dispatcher that has this type (connection refused)") {
		t.Errorf("got %v", err)
	}
}

// Node 1 is idle when the window begins, and node 2 boots for 45 s. Each container
// pulls its image for 20 s before it starts. Node 3 runs only earlier work.
func TestAReplayStartsFromTheRealNodesAndCountsTheTimeOnThem(t *testing.T) {
	ran := func(id container.ID, submitted, started, ended int) api.Container {
		return api.Container{
			ID:          id,
			State:       container.Complete,
			Node:        container.NodeID(id % 4),
			Attempts:    1,
			Resources:   container.Resources{CPUs: 4 * container.CPU},
			SubmittedAt: atSecond(submitted),
			StartedAt:   atSecond(started),
			EndedAt:     atSecond(ended),
		}
	}
	node := func(id container.NodeID, created, ready, gone int) api.NodeLifetime {
		return api.NodeLifetime{
			ID:          id,
			Type:        "m6i.xlarge",
			CostPerHour: 36,
			CreatedAt:   atSecond(created),
			ReadyAt:     atSecond(ready),
			GoneAt:      atSecond(gone),
		}
	}
	listed, _ := catalog()
	history := replay.History{
		Catalog:    &listed,
		Containers: []api.Container{ran(3, -500, -400, 900), ran(5, 0, 20, 300), ran(6, 0, 65, 345)},
		Timings: &api.Timings{
			At:    atSecond(2000),
			Nodes: []api.NodeLifetime{node(1, -100, -50, 370), node(2, 0, 45, 415), node(3, -500, -400, 970)},
			Placements: []api.Placement{
				{First: 5, Last: 5, Attempt: 1, At: atSecond(0)},
				{First: 6, Last: 6, Attempt: 1, At: atSecond(45)},
			},
		},
	}
	s, err := history.Scenario(atSecond(-10), time.Time{})
	must(t, err)
	r := run(t, withSettings(t, s, "{"+typeByName+", pool: {idle_timeout: 1m}}"))

	within(t, "the real makespan", r.Actual.Makespan, 345, 345)
	within(t, "the real mean wait", r.Actual.Waits.Mean, 22.5, 22.5)
	within(t, "the real cost", *r.Actual.Cost, 7.85, 7.85)
	within(t, "overlapping", r.Actual.Overlapping, 1, 1)

	within(t, "nodes launched", r.NodesLaunched, 1, 1)
	within(t, "makespan", r.Makespan, 345, 346)
	within(t, "mean wait", r.Waits.Mean, 22.5, 23)
	within(t, "cost", r.Cost, 7.85, 7.87)
}

// The first container ran before the window. Forty more need ten nodes, unless they are of its kind.
func TestAReplayKnowsTheKindsThatRanBeforeIt(t *testing.T) {
	bwa := api.Container{Image: "tools", Command: []string{"bwa", "mem"}}
	for name, test := range map[string]struct {
		before, inWindow api.Container
		sameKind         bool
	}{
		"one kind":        {api.Container{Kind: "a", Name: "x"}, api.Container{Kind: "a", Name: "y"}, true},
		"another kind":    {api.Container{Kind: "a"}, api.Container{Kind: "b"}, false},
		"another name":    {api.Container{Name: "a"}, api.Container{Name: "b"}, false},
		"one program":     {bwa, api.Container{Image: "tools", Command: []string{"bwa", "index"}}, true},
		"another program": {bwa, api.Container{Image: "tools", Command: []string{"gatk"}}, false},
		"another image":   {bwa, api.Container{Image: "other", Command: bwa.Command}, false},
	} {
		var containers []api.Container
		add := func(c api.Container, second int) {
			c.ID = container.ID(len(containers) + 1)
			c.State = container.Complete
			c.SubmittedAt = atSecond(second)
			c.StartedAt = atSecond(second + 60)
			c.EndedAt = atSecond(second + 61)
			containers = append(containers, c)
		}
		add(test.before, -1000)
		for range 40 {
			add(test.inWindow, 0)
		}

		s, err := replay.FromHistory(containers, atSecond(0), time.Time{})
		must(t, err)
		r := run(t, withSettings(t, s, instanceTypes))
		if knewKind := r.NodesLaunched < 10; knewKind != test.sameKind || r.Containers != 40 {
			t.Errorf("%s: it launched %d nodes for %d containers", name, r.NodesLaunched, r.Containers)
		}
	}
}

func TestAScenarioKeepsAnIdleTimeoutThatEqualsTheDefault(t *testing.T) {
	for pool, idleSeconds := range map[string]float64{"{}": 30, "{idle_timeout: 5m}": 300} {
		r := run(t, parse(t, "settings: {pool: "+pool+", "+instanceTypes+"}\nworkload: [{runtime: 1m}]"))
		within(t, "the time after the work with "+pool, r.Duration-r.Makespan, idleSeconds, idleSeconds+60)
	}
}

func TestTuneAdvisesOnlyChangesAndComparesTheStrategies(t *testing.T) {
	for pool, want := range map[string]string{
		"{}":                 `{}`,
		"{max_nodes: 2}":     `{"pool":{"max_nodes":4}}`,
		"{idle_timeout: 5m}": `{"pool":{"idle_timeout":"30s"}}`,
	} {
		s := parse(t, "settings: {pool: "+pool+", "+instanceTypes+"}\nworkload: [{count: 16, runtime: 10m}]")
		advice, err := s.Tune(t.Context(), 1)
		must(t, err)
		changes, err := json.Marshal(advice.Changes)
		must(t, err)
		if string(changes) != want {
			t.Errorf("pool: %s gave the changes %s; want %s", pool, changes, want)
		}

		fast := advice.Strategies[0]
		balanced := advice.Strategies[1]
		hasIdleTimeout := strings.Contains(pool, "idle_timeout")
		if !balanced.Chosen || hasIdleTimeout != (fast.Cost == balanced.Cost) {
			t.Errorf("pool: %s gave the strategies %+v", pool, advice.Strategies)
		}
	}
}
