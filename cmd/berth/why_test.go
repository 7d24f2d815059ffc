package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// startFlakyWebhook starts a stall webhook that fails its first request, so
// that the dispatcher has to retry.
func startFlakyWebhook(t *testing.T) (url string, received <-chan api.StallNotice) {
	notices := make(chan api.StallNotice, 10)
	var calls atomic.Int32
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		isFirstCall := calls.Add(1) == 1
		var notice api.StallNotice
		err := json.NewDecoder(r.Body).Decode(&notice)
		if isFirstCall || err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		notices <- notice
	}))
	t.Cleanup(webhook.Close)
	return webhook.URL, notices
}

func TestAStallIsAnnouncedOnceAndExplainedAfterARestart(t *testing.T) {
	const secret = "hunter2"
	webhookURL, notices := startFlakyWebhook(t)
	s := startServer(t, twoSlots+`stall_after: 2s
stall_webhook: `+webhookURL+"/"+secret+`
cloud: {rate_limits: {launch: {rate: 0.0001, burst: 1}}}`)

	// The rate limit allows one launch, so the second container stalls.
	fillsANode := container.Request{
		Command:   []string{"sleep", "300"},
		Resources: container.Resources{CPUs: 2 * container.CPU},
	}
	s.mustSubmit(fillsANode)
	s.await(1, container.Running)
	s.mustSubmit(fillsANode)

	// On a slow machine, the start of the first container can be a stall too.
	began := <-notices
	for began.Code != container.RateLimited {
		began = <-notices
	}
	s.cancelAll()
	ended := <-notices
	if !began.Stalled || ended.Stalled || ended.Code != began.Code {
		t.Errorf("the notices were %+v and %+v", began, ended)
	}
	assertContains(t, began.Text, "To fix it, raise")

	must(t, s.stop(syscall.SIGTERM))
	whileDown := time.Now().Format(time.RFC3339Nano)
	s.start()

	// The log has one line for the start of the stall and one for its end.
	log := readFile(s.path("log"))
	if strings.Count(log, `stalled","reason":"rate_limited"`) != 2 || strings.Contains(log, secret) {
		t.Errorf("the log has:\n%s", log)
	}

	whileStalled := began.At.Format(time.RFC3339Nano)
	assertContains(t, s.mustRun("why --at="+whileStalled),
		"1 locked, 1 running",
		"Stalled for 2s (rate_limited)",
		"1 waiting (rate_limited): ",
		"launched: the cloud gave 1 of 1")
	assertContains(t, s.mustRun("why c-2 --at="+whileStalled), "c-2: locked", "To end the wait, raise", "It waited 2.")
	assertContains(t, s.mustRun("why"), "Nothing is waiting", "dispatcher_down")
	assertContains(t, s.mustRun("why --at="+whileDown), "(dispatcher_down)")
	assertContains(t, s.mustRun("decisions --follow --limit=1 --container=c-2 --json"), `"reason":"rate_limited"`)
}

func TestFollowingDecisionsShowsNewOnesOnce(t *testing.T) {
	s := startServer(t, noNodes)
	s.mustSubmit(container.Request{Command: trueCommand})

	var seen []container.ID
	err := s.FollowDecisions(t.Context(), api.DecisionFilter{Action: "wait"}, func(decision api.Decision) bool {
		seen = append(seen, decision.First)
		// A new priority makes a new class, which gets a decision of its own.
		s.mustSubmit(container.Request{Command: trueCommand, Priority: len(seen)})
		return len(seen) < 3
	})
	must(t, err)
	assertEqual(t, seen, []container.ID{1, 2, 3})
}
