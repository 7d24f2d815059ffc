package config_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/internal/protocol/capability"
	"github.com/berth-dispatch/berth/lib/container"
)

const twoTypes = "instance_types: [{name: m.1, cpus: 1, memory: 4GiB}, {name: r.1, cpus: 1, memory: 8GiB}]\n"

func parseSettings(t *testing.T, text string) config.Config {
	t.Helper()
	c, err := config.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestIdleTimeoutIsGivenOnlyIfTheFileHasIt(t *testing.T) {
	for text, want := range map[string]bool{
		"":                           false,
		"pool: {max_nodes: 1}":       false,
		"pool: {idle_timeout: null}": false,
		"pool: {idle_timeout: 5m}":   true,
		"POOL: {Idle_Timeout: 1s}":   true,
	} {
		if got := parseSettings(t, text).Pool.IdleTimeoutGiven; got != want {
			t.Errorf("%q: got %t, want %t", text, got, want)
		}
	}
}

func TestBadStrategiesAndDefaultsAreRefused(t *testing.T) {
	for text, wantPrefix := range map[string]string{
		"pool: {strategy: quick}": `pool.strategy: "quick" is not known; write fast or balanced or cheap`,

		"owners: {ann: {defaults: {retry: {memory_factor: 1}}}}": `owners.ann.defaults.retry.memory_factor: is 1; give a number above 1`,

		"defaults: {instance_types: m.1}":       `defaults.instance_types: expected a list`,
		`defaults: {instance_types: ["m.1,r"]}`: `defaults.instance_types[0]: "m.1,r" has a comma`,
		`defaults: {instance_types: [m.1, ""]}`: `defaults.instance_types[1]: must not be empty`,

		"defaults: {user: 'a b'}":                        `defaults.user: "a b" is not a user`,
		"owners: {ann: {defaults: {max_open_files: 3}}}": `owners.ann.defaults.max_open_files: is 3; it must be from 32`,

		"owners: {ann: {defaults: {instance_types: [m.1, x.*]}}}": `owners.ann.defaults.instance_types: ` +
			`"x.*" matches no configured instance type (the settings have m.1, r.1)`,
		"owners: {ann: {defaults: {spot: false, spot_only: true}}}": `owners.ann.defaults.spot_only: is true, but`,

		"owners: {ann: {aws_role: genomics}}":                             `owners.ann.aws_role: "genomics" is not the ARN of an IAM role; write`,
		"owners: {ann: {aws_role: 'arn:aws:iam::111122223333:user/ann'}}": `owners.ann.aws_role: "arn:aws:iam`,
		"owners: {ann: {aws_role: 'arn:aws:iam::111122223333:role/a b'}}": `owners.ann.aws_role: "arn:aws:iam`,
	} {
		_, err := config.Parse([]byte(twoTypes + text))
		if err == nil || !strings.HasPrefix(err.Error(), "line 2: "+wantPrefix) {
			t.Errorf("%s:\n got %v\nwant %s", text, err, wantPrefix)
		}
	}
}

func TestDefaultPlacementRulesYieldToTheOwnerAndTheRequest(t *testing.T) {
	c := parseSettings(t, twoTypes+`
defaults: {spot_only: true, instance_types: [r.*, m.1]}
owners:
  ann: {defaults: {spot: false, instance_types: [m.*]}}
  bob: {defaults: {spot_only: false}}`)
	type rules struct {
		spot, spotOnly bool
		types          container.Types
	}
	for name, test := range map[string]struct {
		request container.Request
		want    rules
	}{
		"the cluster's":         {container.Request{}, rules{true, true, "m.1,r.*"}},
		"its own types":         {container.Request{InstanceTypes: []string{"*"}}, rules{true, true, "*"}},
		"its own spot":          {container.Request{Spot: new(false)}, rules{false, false, "m.1,r.*"}},
		"its own spot_only":     {container.Request{SpotOnly: new(false)}, rules{true, false, "m.1,r.*"}},
		"its owner's spot":      {container.Request{Owner: "ann"}, rules{false, false, "m.*"}},
		"its owner's spot_only": {container.Request{Owner: "bob"}, rules{true, false, "m.1,r.*"}},
		"against its owner's":   {container.Request{Owner: "ann", SpotOnly: new(true)}, rules{true, true, "m.*"}},
	} {
		request := test.request
		request.Command = []string{"true"}
		c.Fill(&request)
		needs := request.Needs()
		if got := (rules{needs.Spot, needs.SpotOnly, needs.Types}); got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
		if problem := request.Check(); problem != nil {
			t.Errorf("%s: with its defaults, the request is not valid: %v", name, problem)
		}
	}
}

func TestDefaultTypesAreAListInJSON(t *testing.T) {
	const text = `{"instance_types":["m.1","r.*"]}`
	var defaults config.Defaults
	if err := json.Unmarshal([]byte(text), &defaults); err != nil {
		t.Fatal(err)
	}
	if got, err := json.Marshal(defaults); err != nil || string(got) != text {
		t.Errorf("got %s (%v), want %s", got, err, text)
	}
}

func TestADefaultMayNameTheTypeOfALocalCluster(t *testing.T) {
	parseSettings(t, "defaults: {instance_types: [local]}")
}

func TestADefaultRetryAppliesOnlyToRequestsThatHaveNone(t *testing.T) {
	c := parseSettings(t, twoTypes+`
defaults: {retry: {max: 2}}
owners: {ann: {defaults: {retry: {max: 5}}}}`)
	for want, request := range map[int]container.Request{
		0: {Owner: "ann", Retry: &container.Retry{Max: new(0)}},
		1: {Owner: "ann", Retry: &container.Retry{MemoryFactor: 2}},
		2: {Owner: "bob"},
		5: {Owner: "ann"},
	} {
		c.Fill(&request)
		if got := request.Retry.Limit(); got != want {
			t.Errorf("got %d retries, want %d", got, want)
		}
	}
}

func TestDefaultOptionsYieldToTheOwnerAndTheRequest(t *testing.T) {
	c := parseSettings(t, `
defaults: {user: 1000, shm_size: 1GiB, max_processes: 50, max_open_files: 500}
owners: {ann: {defaults: {user: "ann:lab", max_processes: 60}}}`)

	r := container.Request{Owner: "ann", MaxProcesses: 70}
	c.Fill(&r)
	if r.User != "ann:lab" || r.ShmSize != container.GiB || r.MaxProcesses != 70 || r.MaxOpenFiles != 500 {
		t.Errorf("it became %+v", r)
	}
	if needs := r.Needs().Capabilities; needs != capability.User|capability.Limits {
		t.Errorf("it needs an agent that supports %q, want a user and limits", needs)
	}
}

func TestAnInputOverridesADefaultOfReadOnly(t *testing.T) {
	c := parseSettings(t, "defaults: {read_only_inputs: true}")
	r := container.Request{Inputs: []container.Input{{URL: "/a"}, {URL: "/b", ReadOnly: new(false)}}}
	c.Fill(&r)
	if !r.Inputs[0].IsReadOnly() || r.Inputs[1].IsReadOnly() {
		t.Errorf("read_only became %t and %t, want true and false", r.Inputs[0].IsReadOnly(), r.Inputs[1].IsReadOnly())
	}
}
