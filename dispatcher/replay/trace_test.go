package replay

import (
	"strings"
	"testing"
	"time"
)

func fuzzTrace(f *testing.F, sound string) {
	if _, err := ReadTrace(strings.NewReader(sound)); err != nil {
		f.Fatal(err)
	}
	f.Add(sound)
	f.Fuzz(func(t *testing.T, text string) {
		s, err := ReadTrace(strings.NewReader(text))
		if err != nil {
			return
		}
		for i, j := range s.jobs {
			if size := j.request.Resources; min(j.at, j.runtime) < 0 || max(j.at, j.runtime) > time.Duration(longest) || size.CPUs < 0 || size.Memory < 0 {
				t.Errorf("a job is out of range: %+v", j)
			}
			for _, parent := range j.follows {
				if parent == i || parent >= len(s.jobs) {
					t.Errorf("job %d follows %d", i, parent)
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
	fuzzTrace(f, `{"workflow": {"specification": {"tasks": [{"id": "a"}, {"id": "b", "parents": ["a"]}]},
		"execution": {"tasks": [{"id": "a", "runtimeInSeconds": 1, "avgCPU": 250}, {"id": "b", "coreCount": 2, "memoryInBytes": 1e9}]}}}`)
}
