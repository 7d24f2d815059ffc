package dispatcher_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

const (
	retryRoute  = "POST /api/v1/containers/retry"
	cancelRoute = "POST /api/v1/containers/cancel"
)

func TestRetriesThatRaceReplaceEachContainerOnce(t *testing.T) {
	t.Parallel()
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		s := serve(t, fmt.Sprintf("database: %q", newDatabase(t)))
		s.expect(201, "", adminToken, submit, `{"containers": [
			{"name": "a", "command": ["true"], "count": 5, "first_index": 10},
			{"command": ["true"], "count": 5, "first_index": 10, "after_each": "a"}]}`)
		s.expect(200, "", adminToken, cancelRoute, `{"ids": ["c-2", "c-5"]}`)

		var made atomic.Int64
		var calls sync.WaitGroup
		for range 8 {
			calls.Go(func() {
				retried, err := s.admin.Retry(t.Context(), api.Retry{Group: 1})
				if err != nil {
					t.Error(err)
				}
				made.Add(int64(retried.Count))
			})
		}
		calls.Wait()
		if made.Load() != 4 || s.count() != 14 {
			t.Errorf("the calls made %d containers, and there are %d; want 4 and 14", made.Load(), s.count())
		}

		s.expect(200, `"replaced_by":"c-14"`, adminToken, "GET /api/v1/containers/c-10", "")
		last := get[api.Container](s, adminToken, "/api/v1/containers/c-14")
		if last.Replaces != 10 || last.Index != 14 || last.AfterEach != "g-3" {
			t.Errorf("the last replacement is %+v", last)
		}
		s.expect(200, `{"containers":{"queued":5},"retried":2,`, adminToken, "GET /api/v1/summary?group=g-1", "")

		// With last, a repeat leaves alone the replacements that have ended since.
		s.expect(200, "", adminToken, cancelRoute, `{"ids": ["c-11"]}`)
		s.expect(200, `{"count":0,"ids":[],`, adminToken, retryRoute, `{"group": "g-1", "last": "c-10"}`)
		s.expect(200, `{"count":2,"ids":["c-15","c-16"],`, adminToken, retryRoute, `{"group": "g-1"}`)
	})
}

func TestARetryIsCheckedLikeASubmission(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	bob := s.token("bob", api.User)
	eve := s.token("eve", api.User)
	s.expect(201, "", adminToken, submit, `{"containers": [{"command": ["true"], "owner": "bob", "labels": {"run": "1"}}]}`)
	s.expect(200, "", adminToken, cancelRoute, `{"all": true}`)

	for _, selector := range []string{`"all": true`, `"ids": ["c-1"]`, `"group": "g-1"`, `"labels": {"run": "1"}`} {
		s.expect(200, `{"count":0,`, eve, retryRoute, "{"+selector+"}")
	}
	s.expect(403, "only an admin may name another", eve, retryRoute, `{"owner": "bob"}`)
	s.expect(403, "only an admin may run a plain process", bob, retryRoute, `{"all": true}`)

	refusals := map[string]string{
		`{}`:                    "nothing is selected",
		`{"state": "running"}`:  "write failed, cancelled or complete",
		`{"outcomes": ["oom"]}`: "is not an outcome",
		`{"all": true, "resources": {"memory": "1TiB"}}`:                  "c-1 cannot run again",
		`{"all": true, "resources": {"memory": "1TiB"}, "dry_run": true}`: "c-1 cannot run again",
		`{"all": true, "resources": {"cpus": 4}}`:                         "max_cpus",
	}
	for body, phrase := range refusals {
		s.expect(400, phrase, adminToken, retryRoute, body)
	}
	s.expect(200, `{"count":0,`, adminToken, retryRoute, `{"ids": [], "all": true}`)
	s.expect(200, `{"count":1,"ids":[],`, adminToken, retryRoute, `{"all": true, "dry_run": true}`)
	if s.count() != 1 {
		t.Errorf("there are %d containers, want only the first", s.count())
	}
}

func TestAReplacementKeepsItsRequestAndWhatWasChangedSince(t *testing.T) {
	t.Parallel()
	s := serve(t, "runtime: process")
	s.expect(201, "", adminToken, submit, `{"containers": [
		{"command": ["true"], "count": 2, "hold": true, "kind": "align", "owner": "ann", "labels": {"run": "1"}}]}`)
	s.expect(200, "", adminToken, "POST /api/v1/containers/release", `{"ids": ["c-1"]}`)
	s.expect(200, "", adminToken, "POST /api/v1/containers/prioritize", `{"ids": ["c-1"], "priority": 7}`)
	s.expect(200, "", adminToken, "POST /v1/tasks",
		`{"name": "task", "tags": {"a=b": "c"}, "executors": [{"image": "ubuntu", "command": ["true"]}]}`)
	s.expect(200, "", adminToken, cancelRoute, `{"all": true}`)
	s.expect(200, `"held":1`, adminToken, retryRoute, `{"all": true}`)

	released := get[api.Container](s, adminToken, "/api/v1/containers/c-4")
	got := fmt.Sprint(released.State, released.Priority, " ", released.Kind, " ", released.Owner, released.Labels)
	if want := fmt.Sprint(container.Queued, 7, " align ann", map[string]string{"run": "1"}); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	s.expect(200, `"code":"held"`, adminToken, "GET /api/v1/containers/c-5", "")
	s.expect(200, "CANCELED", adminToken, "GET /v1/tasks/c-3", "")
	s.expect(200, `"a=b":"c"`, adminToken, "GET /v1/tasks/c-6?view=BASIC", "")
}
