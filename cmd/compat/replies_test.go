package compat_test

import (
	"encoding/json"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/berth-dispatch/berth/lib/realpart"
)

// A recordedReply is the released program's answer to a GET request.
type recordedReply struct {
	secret string // The token that the request was made with.
	path   string
	body   string
}

func recordReplies(c *cluster, secret string, paths ...string) []recordedReply {
	c.t.Helper()
	var replies []recordedReply
	for _, path := range paths {
		replies = append(replies, recordedReply{secret: secret, path: path, body: c.get(secret, path)})
	}
	return replies
}

// checkReplies repeats the recorded requests, and compares the answers. A reply may gain fields and reword
// its messages, but it may not lose or change a fact.
func checkReplies(c *cluster, replies []recordedReply) {
	c.t.Helper()
	// Costs are sums of floating-point numbers, which a restart may add up in another order.
	allowRounding := cmpopts.EquateApprox(0, 1e-9)

	for _, recorded := range replies {
		want := factsIn(recorded.body)
		got := factsIn(c.get(recorded.secret, recorded.path))
		if diff := cmp.Diff(want, got, realpart.ButForNewFields(), allowRounding); diff != "" {
			c.t.Errorf("GET %s has changed (-released +current):\n%s", recorded.path, diff)
		}
	}
}

// factsIn returns the parts of a reply that must not change. A container's output is not JSON, and is kept whole.
func factsIn(body string) any {
	var value any
	if err := json.Unmarshal([]byte(body), &value); err != nil {
		return body
	}
	maskChangingFields(value)
	return value
}

// maskChangingFields overwrites the values in decoded JSON that are allowed to differ. It keeps their keys,
// so a field that disappears is still noticed.
func maskChangingFields(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			maskChangingFields(item)
		}
	case map[string]any:
		for key, field := range value {
			isProse := (key == "message" || key == "fix") && field != ""
			isGrowingCost := key == "cost" && value["state"] == "running"
			isEndOfDecisionLog := key == "tail_cursor"
			if isProse || isGrowingCost || isEndOfDecisionLog {
				value[key] = "(masked)"
			}
			maskChangingFields(field)
		}
	}
}
