package main

import (
	"encoding/json"
	"fmt"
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

func TestATimeMayBeWrittenInSeveralWays(t *testing.T) {
	now := time.Date(2030, time.March, 2, 10, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"40m ago": "03-02 08:20:00", "1d": "03-01 09:00:00", "09:30": "03-02 08:30:00", "9:30:15": "03-02 08:30:15", "23:00": "03-01 22:00:00",
		"2:30 pm": "03-01 13:30:00", "2030-02-01T09:30:00Z": "02-01 09:30:00", "2030-02-01 09:30:00.000": "02-01 08:30:00",
		"2030-02-01 09:30": "02-01 08:30:00", "2030-02-01": "01-31 23:00:00", "noon": "", "25:00": "", "40": "",
	} {
		if got, err := parseTime(text, now); (err != nil) != (want == "") || err == nil && got.UTC().Format("01-02 15:04:05") != want {
			t.Errorf("%q gave %v, %v; want %s", text, got, err, want)
		}
	}
}

func TestAStallIsAnnouncedOnceAndExplainedAfterARestart(t *testing.T) {
	notices := make(chan api.StallNotice, 10)
	var calls atomic.Int32
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var notice api.StallNotice
		if calls.Add(1) == 1 || json.NewDecoder(r.Body).Decode(&notice) != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		notices <- notice
	}))
	defer hook.Close()
	s := startServer(t, twoSlots+"stall_after: 2s\nstall_webhook: "+hook.URL+"/hunter2\ncloud: {rate_limits: {launch: {rate: 0.0001, burst: 1}}}")
	whole := container.Request{Command: []string{"sleep", "300"}, Resources: container.Resources{CPUs: 2 * container.CPU}}
	s.submitAll(whole)
	s.await(1, container.Running)
	s.submitAll(whole)
	began := <-notices
	for began.Code != container.RateLimited { // on a slow machine the first start is one too
		began = <-notices
	}
	s.cancelAll()
	if ended := <-notices; !began.Stalled || ended.Stalled || ended.Code != began.Code || !strings.Contains(began.Text, "To mend it, raise") {
		t.Errorf("the notices were %+v and %+v", began, ended)
	}
	must(t, s.stop(syscall.SIGTERM))
	down := time.Now()
	s.start()

	log := read(s.path("log"))
	if strings.Count(log, `stalled","reason":"rate_limited"`) != 2 || strings.Contains(log, "hunter2") {
		t.Errorf("the log has:\n%s", log)
	}
	at := "--at=" + began.At.Format(time.RFC3339Nano)
	for args, want := range map[string][]string{
		"why " + at:     {"1 locked, 1 running", "Stalled for 2s (rate_limited)", "1 waiting (rate_limited): ", "launched: the cloud gave 1 of 1"},
		"why c-2 " + at: {"c-2: locked", "To end the wait, raise", "It waited 2."},
		"why":           {"Nothing waits", "dispatcher_down"},
		"why --at=" + down.Format(time.RFC3339Nano):           {"(dispatcher_down)"},
		"decisions --follow --limit=1 --container=c-2 --json": {`"reason":"rate_limited"`},
	} {
		output, err := s.command(strings.Fields(args)...).CombinedOutput()
		for _, words := range want {
			if err != nil || !strings.Contains(string(output), words) {
				t.Errorf("%s lacks %q (%v):\n%s", args, words, err, output)
			}
		}
	}
}

func TestFollowingDecisionsShowsNewOnesOnce(t *testing.T) {
	s := startServer(t, noNodes)
	s.submitAll(container.Request{Command: trivial})
	var seen []container.ID
	must(t, s.FollowDecisions(t.Context(), api.DecisionFilter{Action: "wait"}, func(d api.Decision) bool {
		seen = append(seen, d.First)
		s.submitAll(container.Request{Command: trivial, Priority: len(seen)})
		return len(seen) < 3
	}))
	if fmt.Sprint(seen) != "[c-1 c-2 c-3]" {
		t.Errorf("it showed %v", seen)
	}
}
