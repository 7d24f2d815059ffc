package dispatcher_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/realpart"
)

func get[T any](s *server, token, path string) (body T) {
	s.Helper()
	_, reply := s.call(token, "GET "+path, "")
	if err := json.Unmarshal([]byte(reply), &body); err != nil {
		s.Fatalf("%s: %s", path, reply)
	}
	return body
}

func TestOperatorsSeeWhatWaitsAndWhatWaited(t *testing.T) {
	s := serve(t, "runtime: process")
	ann := s.token("ann", api.User)
	for _, token := range []string{ann, adminToken, adminToken} {
		s.expect(201, "", token, submit, something)
	}
	for _, line := range []string{`berth_containers{state="queued"} 3`, `berth_containers_waiting{reason="max_nodes"} 3`, `berth_nodes{state="busy",type="deep"} 0`,
		`berth_boot_decisions_total{action="wait",reason="max_nodes"} 2`, `berth_cloud_tokens{op="launch"} 20`, "berth_leader 1"} {
		s.expect(200, line+"\n", adminToken, "GET /metrics", "")
	}
	realpart.Eventually(t, func() error {
		if got := fmt.Sprint(get[api.Owners](s, adminToken, "/api/v1/owners"), get[api.Owners](s, ann, "/api/v1/owners")); got != "{[{admin 1 0.5 0 0 0 2} {ann 1 0.5 0 0 0 1} {bob 1 0 2 0 0 0}]} {[{ann 1 0.5 0 0 0 1}]}" {
			return fmt.Errorf("the owners are %s", got)
		}
		return nil
	})
	s.expect(200, `"count":1`, adminToken, "GET /api/v1/decisions?latest=1", "")

	s.expect(200, "3", adminToken, "POST /api/v1/containers/cancel", `{"all": true}`)
	for _, query := range []string{"", "?since=2000-01-01T00:00:00Z"} { // the burst is over before a sample is taken, and shows on each scale
		realpart.Eventually(t, func() error {
			h := get[api.History](s, adminToken, "/api/v1/history"+query)
			for _, sample := range h.Samples {
				if sample.Containers["queued"] == 3 && sample.Reasons["max_nodes"] == 3 && sample.Buckets["launch"].Tokens == 20 {
					return nil
				}
			}
			return fmt.Errorf("history has %+v", h)
		})
	}
	s.expect(400, "neither owner nor label:KEY", adminToken, "GET /api/v1/usage?by=label:", "")
	s.expect(400, "since: is after until", adminToken, "GET /api/v1/usage?since=2999-01-01T00:00:00Z", "")
}

func TestTheDescriptionHasTheBodies(t *testing.T) {
	s := serve(t, "")
	paths := get[struct {
		Paths map[string]map[string]json.RawMessage
	}](s, "", "/openapi.json").Paths
	for _, want := range []string{`"memory":{"type":"string"}`, `"cpus":{"type":"number"}`, `"201":`, `"ids":{"items":{"type":"string"}`} {
		if got := string(paths["/api/v1/containers"]["post"]); !strings.Contains(got, want) {
			t.Errorf("a submission is described without %s: %s", want, got)
		}
	}
}
