package replay

import (
	"strings"
	"testing"
	"time"
)

// fuzzTrace mutates a valid trace, and checks that whatever ReadTrace accepts has only jobs that can be run.
func fuzzTrace(f *testing.F, valid string) {
	if _, err := ReadTrace(strings.NewReader(valid)); err != nil {
		f.Fatal(err)
	}
	f.Add(valid)
	f.Fuzz(func(t *testing.T, text string) {
		s, err := ReadTrace(strings.NewReader(text))
		if err != nil {
			return
		}
		for i, j := range s.jobs {
			badTime := min(j.at, j.runtime) < 0 || max(j.at, j.runtime) > time.Duration(maxDuration)
			badSize := j.request.Resources.CPUs < 0 || j.request.Resources.Memory < 0
			if badTime || badSize {
				t.Errorf("a job is out of range: %+v", j)
			}
			for _, parent := range j.submitAfter {
				if parent == i || parent >= len(s.jobs) {
					t.Errorf("job %d has the parent %d", i, parent)
				}
			}
		}
	})
}

func FuzzSWF(f *testing.F) {
	f.Add("1 NaN 0 Inf 4 -1 1e308 4 -1 -1 1 7 1 1 1 1 -1 -1")
	fuzzTrace(f, "; a header\r\n1 0 5 60.5 4 -1 2048 4 100 -1 1 7 1 1 1 1 -1 -1\r\n")
}

func FuzzWfFormat(f *testing.F) {
	fuzzTrace(f, `{"workflow": {
		"specification": {"tasks": [{"id": "a"}, {"id": "b", "parents": ["a"]}]},
		"execution": {"tasks": [
			{"id": "a", "runtimeInSeconds": 1, "avgCPU": 250},
			{"id": "b", "runtimeInSeconds": 0, "coreCount": 2, "memoryInBytes": 1e9}]}}}`)
}
