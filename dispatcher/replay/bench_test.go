package replay_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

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

func replayTrace(b *testing.B, path, settings string) *replay.Report {
	s, err := replay.ReadTrace(strings.NewReader(readFile(b, path)))
	must(b, err)
	r := run(b, withSettings(b, s, readFile(b, "../../docs/examples/"+settings)))
	within(b, "completed", r.Completed, r.Containers, r.Containers)
	b.ReportMetric(r.Makespan/r.MakespanBound, "makespan/bound")
	b.ReportMetric(r.Cost/r.CostBound, "cost/bound")
	return r
}

func BenchmarkLCG(b *testing.B) {
	path := traces(b, "swf/LCG.swf.gz")[0]
	for b.Loop() {
		began := time.Now()
		within(b, "jobs", replayTrace(b, path, "traces.yaml").Completed, 188_041, 188_041)
		within(b, "seconds to replay", time.Since(began).Seconds(), 0, 60)
	}
}

func BenchmarkWorkflows(b *testing.B) {
	for _, path := range traces(b, "wfinstances/*.json") {
		b.Run(filepath.Base(path), func(b *testing.B) {
			for b.Loop() {
				r := replayTrace(b, path, "traces.yaml")
				within(b, "makespan over its bound", r.Makespan/r.MakespanBound, 1, 1.25)
			}
		})
	}
}
