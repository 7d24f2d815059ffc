package container_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/container"
)

func TestARegionIncludesItsZonesAndNoOthers(t *testing.T) {
	for _, test := range []struct {
		allowed container.Zones
		zone    string
		want    bool
	}{
		{"us-east-1", "us-east-1a", true},
		{"us-west-2", "us-west-2-lax-1a", true},
		{"us-west-2-lax-1", "us-west-2-lax-1b", true},
		{"us-east-1", "us-east-1-wl1-bos-wlz-1", true},
		{"us-gov-west-1", "us-gov-west-1a", true},
		{"us-east-1", "us-east-10a", false},
		{"us-west-1", "us-gov-west-1a", false},
		{"us-west-2a", "us-west-2-lax-1a", false},
		{"us-west-2-lax-1", "us-west-2a", false},
		{"us-east", "us-east-1a", false},
	} {
		if got := test.allowed.Allow(test.zone); got != test.want {
			t.Errorf("%s allows %s: got %t, want %t", test.allowed, test.zone, got, test.want)
		}
	}
}

func TestMalformedPlacementRulesAreRefused(t *testing.T) {
	for wantPrefix, request := range map[string]container.Request{
		"kind: is 1025 bytes long":                   {Kind: strings.Repeat("k", 1025)},
		"kind: must be UTF-8":                        {Kind: "a\x00"},
		"instance_types[1]: must not be empty":       {InstanceTypes: []string{"a", " "}},
		`instance_types[0]: "a,b" has a comma`:       {InstanceTypes: []string{"a,b"}},
		`instance_types[0]: "a*[b" is not a pattern`: {InstanceTypes: []string{"a*[b"}},
		"instance_types[0]: is 1025 bytes long":      {InstanceTypes: []string{strings.Repeat("*", 1025)}},
		"instance_types: there are 257":              {InstanceTypes: slices.Repeat([]string{"a"}, 257)},
		"spot_only: is true, but spot is false":      {SpotOnly: new(true), Spot: new(false)},
	} {
		request.Command = []string{"true"}
		if problem := request.Check(); problem == nil || !strings.HasPrefix(problem.Error(), wantPrefix) {
			t.Errorf("got %v, want %s", problem, wantPrefix)
		}
	}
}

// The digest of an idempotency key is taken over the bytes that the client sends.
// So a request that uses no new field must be encoded as the first release encoded it.
func TestFieldsThatAreNotSetAreNotEncoded(t *testing.T) {
	const want = `{"command":["true"]}`
	got, err := json.Marshal(container.Request{Command: []string{"true"}})
	if err != nil || string(got) != want {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
}
