package replay_test

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/replay"
)

// traces returns the paths of the public traces that match a pattern. It skips the benchmark if there are none.
func traces(b *testing.B, pattern string) []string {
	folder := os.Getenv("BERTH_TRACES")
	paths, _ := filepath.Glob(filepath.Join(folder, pattern))
	if folder == "" || len(paths) == 0 {
		b.Skipf("BERTH_TRACES names no folder that has %s; docs/simulation.md says where to get it", pattern)
	}
	return paths
}

func readTraceFile(b *testing.B, path string) *replay.Scenario {
	s, err := replay.ReadTrace(strings.NewReader(readFile(b, path)))
	must(b, err)
	return s
}

// replayTrace replays a trace with the example settings. If earlierPath is not empty, it learns from that trace first.
func replayTrace(b *testing.B, path, earlierPath, strategy string) *replay.Report {
	settings, err := config.Parse([]byte(readFile(b, "../../docs/examples/traces.yaml")))
	must(b, err)
	settings.Pool.Strategy = strategy

	s := readTraceFile(b, path)
	must(b, s.SetSettings(settings))
	if earlierPath != "" {
		s.LearnFrom(readTraceFile(b, earlierPath))
	}
	r := run(b, s)
	within(b, "completed", r.Completed, r.Containers, r.Containers)
	return r
}

// earlierRun returns another run of a trace's workflow, or the trace itself if there is none.
func earlierRun(path string) string {
	workflow, _, _ := strings.Cut(filepath.Base(path), "-")
	siblings, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "earlier", workflow+"-*.json"))
	if len(siblings) == 0 {
		return path
	}
	return siblings[0]
}

func BenchmarkLCG(b *testing.B) {
	path := traces(b, "swf/LCG.swf.gz")[0]
	for b.Loop() {
		began := time.Now()
		r := replayTrace(b, path, "", config.StrategyBalanced)
		b.ReportMetric(r.Makespan/r.MakespanBound, "makespan/bound")
		b.ReportMetric(r.Cost/r.CostBound, "cost/bound")
		within(b, "jobs", r.Completed, 188_041, 188_041)
		within(b, "seconds to replay", time.Since(began).Seconds(), 0, 60)
	}
}

// BenchmarkWorkflows reports geometric means over the workflows, and logs the ratios of each.
func BenchmarkWorkflows(b *testing.B) {
	paths := traces(b, "wfinstances/*.json")
	for _, test := range []struct {
		name       string
		strategy   string
		hasHistory bool
	}{
		{"fast", config.StrategyFast, false},
		{"balanced", config.StrategyBalanced, false},
		{"balanced with history", config.StrategyBalanced, true},
		{"cheap with history", config.StrategyCheap, true},
	} {
		b.Run(test.name, func(b *testing.B) {
			for b.Loop() {
				replayWorkflows(b, paths, test.strategy, test.hasHistory)
			}
		})
	}
}

func replayWorkflows(b *testing.B, paths []string, strategy string, hasHistory bool) {
	makespanProduct := 1.0
	costProduct := 1.0
	for _, path := range paths {
		earlierPath := ""
		if hasHistory {
			earlierPath = earlierRun(path)
		}
		r := replayTrace(b, path, earlierPath, strategy)
		makespan := r.Makespan / r.MakespanBound
		cost := r.Cost / r.CostBound
		b.Logf("%s: makespan %.3f, cost %.2f", filepath.Base(path), makespan, cost)
		if strategy != config.StrategyCheap {
			within(b, filepath.Base(path)+": makespan over its bound", makespan, 1, 1.25)
		}
		makespanProduct *= makespan
		costProduct *= cost
	}
	root := 1 / float64(len(paths))
	b.ReportMetric(math.Pow(makespanProduct, root), "makespan/bound")
	b.ReportMetric(math.Pow(costProduct, root), "cost/bound")
}
