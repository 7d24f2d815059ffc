package main

import (
	"encoding/json"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/replay"
	"github.com/berth-dispatch/berth/lib/container"
)

func (s *server) simulate(args string) replay.Report {
	s.t.Helper()
	var report replay.Report
	must(s.t, json.Unmarshal([]byte(s.mustRun("simulate --json "+args)), &report))
	return report
}

func assertWithinATenth(t *testing.T, what string, replayed, actual float64) {
	t.Helper()
	t.Logf("%s: %.6f in the replay, and %.6f in the real run", what, replayed, actual)
	if actual <= 0 || math.Abs(replayed-actual) > actual/10 {
		t.Errorf("%s differs by more than a tenth", what)
	}
}

// The replay takes its runtimes and boot times from the real run, so the two agree however slow the machine is.
func TestAReplayOfARunOnEC2AgreesWithItAndNeedsNoSizesOrPrices(t *testing.T) {
	t.Parallel()
	r := startRegion(t, fake.Options{})
	s := r.startServer(onEC2 + "pool: {max_nodes: 2, idle_timeout: 200ms}")
	s.submitShellWith(container.Request{Count: 16, Spot: new(true), Zones: []string{"us-east-1a"}}, "sleep 1")
	s.await(16, container.Complete)
	s.awaitStatus(poolIsEmpty)

	catalog, err := s.Catalog(t.Context())
	must(t, err)
	offering := catalog.Offerings[0]
	assertEqual(t, offering.Zone, "us-east-1a")
	assertEqual(t, offering.Volume, 100*container.GiB)
	assertEqual(t, offering.ReportedSize.Memory, 8*container.GiB)
	if catalog.BootSeconds <= 0 || catalog.ShutdownSeconds <= 0 {
		t.Errorf("the catalogue has no measured times: %+v", catalog)
	}

	writeFiles(t, s.dir, map[string]string{
		"named.yaml":    onEC2 + "pool: {max_nodes: 2}",
		"unknown.yaml":  strings.Replace(onEC2, "m6i.large", "c7i.large", 1),
		"one.swf":       "1 0 -1 3600 1 -1 -1 -1 -1 -1 -1 7 1 -1 -1 1 -1 -1",
		"scenario.yaml": "settings:\n  " + strings.ReplaceAll(onEC2, "\n", "\n  ") + "\nworkload: [{runtime: 1h}]",
	})
	for _, args := range []string{"--since 1h", "--since 1h --config named.yaml"} {
		report := s.simulate(args)
		assertEqual(t, report.Completed, 16)
		assertWithinATenth(t, "the makespan", report.Makespan, report.Actual.Makespan)
		assertWithinATenth(t, "the mean wait", report.Waits.Mean, report.Actual.Waits.Mean)
		assertWithinATenth(t, "the cost", report.Cost, *report.Actual.Cost)
	}
	assertContains(t, s.mustRun("simulate --since 1h"), "REAL", "REPLAY")
	assertContains(t, s.mustRun("tune --since 1h"), "the real run", "STRATEGY", "The bottleneck is pool.max_nodes")

	const hourlyPriceWithVolume = 0.107
	for _, args := range []string{"--trace one.swf --config named.yaml", "scenario.yaml"} {
		assertWithinATenth(t, "the cost of an hour", s.simulate(args).Cost, hourlyPriceWithVolume)
	}
	s.mustFail("simulate --since 1h --config unknown.yaml", "price of c7i.large; the running dispatcher's catalogue")
}

func TestHistoryIsReplayedFromADispatcherWithoutTheNewerRoutes(t *testing.T) {
	t.Parallel()
	s := startServer(t, "runtime: process\ninstance_types: [{name: small, cpus: 2, memory: 4GiB, price: 1}]")
	s.submitShell(2, "true")
	s.await(2, container.Complete)

	target, err := url.Parse(s.url)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	older := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		switch {
		case request.URL.Path == "/api/v1/catalog" || request.URL.Path == "/api/v1/timings":
			http.NotFound(w, request)
		case request.URL.Query().Has("all"):
			w.WriteHeader(http.StatusBadRequest)
		default:
			proxy.ServeHTTP(w, request)
		}
	}))
	defer older.Close()

	command := s.command("simulate", "--since", "1h")
	command.Env = append(command.Env, "BERTH_URL="+older.URL)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	assertContains(t, string(output), "Containers  2 completed", "did not share its nodes' history")
}

func TestWhetherTheIdleTimeoutWasGivenSurvivesWhereverSettingsAreShown(t *testing.T) {
	t.Parallel()
	for pool, wantGiven := range map[string]bool{"{max_nodes: 0}": false, "{max_nodes: 0, idle_timeout: 5m}": true} {
		s := startServer(t, "runtime: process\npool: "+pool)
		fromRoute, err := s.AllSettings(t.Context())
		must(t, err)
		shown := []string{string(fromRoute), s.mustRun("config show berth.yaml"), s.mustRun("config show --json berth.yaml")}

		for _, text := range shown {
			settings, err := config.Parse([]byte(text))
			must(t, err)
			if settings.Pool.KeepsIdleTimeout() != wantGiven || settings.Pool.MaxNodes != 0 {
				t.Errorf("pool: %s was shown as %s", pool, text)
			}
		}
	}
}
