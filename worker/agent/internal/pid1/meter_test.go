package pid1

import (
	"fmt"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

const mib = 1 << 20

// A cgroupState is what a cgroup's files say at one moment. Memory is in MiB.
type cgroupState struct {
	private, shared, cache, peak int64
	cpu                          time.Duration
}

func (s cgroupState) writeVersion1(t *testing.T, root string) {
	write(t, root+"/cgroup", "5:cpu,cpuacct:/docker/1f\n4:memory:/docker/1f\n0::/\n")
	write(t, root+"/memory/memory.stat", fmt.Sprintf("rss 1\nshmem 1\ntotal_cache %d\ntotal_rss_huge 1\ntotal_rss %d\ntotal_shmem %d\n",
		(s.cache+s.shared)*mib, s.private*mib, s.shared*mib))
	write(t, root+"/memory/memory.usage_in_bytes", fmt.Sprintln((s.private+s.shared+s.cache)*mib))
	write(t, root+"/memory/memory.max_usage_in_bytes", fmt.Sprintln(s.peak*mib))
	write(t, root+"/cpuacct/cpuacct.usage", fmt.Sprintln(s.cpu.Nanoseconds()))
}

func (s cgroupState) writeVersion2WithoutPeak(t *testing.T, root string) {
	write(t, root+"/cgroup", "0::/\n")
	write(t, root+"/memory.stat", fmt.Sprintf("anon %d\nfile %d\nshmem %d\nanon_thp 1\ninactive_anon 1\n",
		s.private*mib, (s.cache+s.shared)*mib, s.shared*mib))
	write(t, root+"/memory.current", fmt.Sprintln((s.private+s.shared+s.cache)*mib))
	write(t, root+"/cpu.stat", fmt.Sprintf("usage_usec %d\nuser_usec 1\n", s.cpu.Microseconds()))
}

func (s cgroupState) writeVersion2(t *testing.T, root string) {
	s.writeVersion2WithoutPeak(t, root)
	write(t, root+"/memory.peak", fmt.Sprintln(s.peak*mib))
}

func TestPeakMemoryInEachLayout(t *testing.T) {
	tests := []struct {
		name                  string
		samples               []cgroupState
		largestProcess, files int64
		want, wantWithoutPeak int64
	}{
		{"a sampled peak", []cgroupState{{private: 60, shared: 30, cache: 400, peak: 490}, {cache: 450, peak: 490}}, 30, 450, 90, 90},
		{"only page cache", []cgroupState{{private: 5, cache: 500, peak: 505}}, 5, 0, 5, 5},
		{"a file that came and went unseen", []cgroupState{{private: 5, peak: 505}}, 5, 500, 5, 5},
		{"one short peak among much cache", []cgroupState{{private: 1, cache: 500, peak: 501}}, 200, 500, 200, 200},
		{"short peaks side by side", []cgroupState{{private: 1, cache: 10, peak: 310}}, 100, 0, 300, 100},
		{"libraries that are charged elsewhere", []cgroupState{{private: 3, peak: 3}}, 12, 0, 3, 12},
	}
	layouts := map[string]func(cgroupState, *testing.T, string){
		"v1": cgroupState.writeVersion1, "v2": cgroupState.writeVersion2, "old v2": cgroupState.writeVersion2WithoutPeak,
	}
	for layout, writeState := range layouts {
		for _, test := range tests {
			t.Run(layout+"/"+test.name, func(t *testing.T) {
				root := t.TempDir()
				writeState(cgroupState{private: 1, peak: 1, cpu: time.Second}, t, root)
				m := openMeter(findCgroup(filepath.Join(root, "cgroup"), root))

				ended := &syscall.Rusage{Maxrss: test.largestProcess * mib / 1024, Oublock: test.files * mib / 512}
				for _, sample := range test.samples {
					sample.cpu = 3 * time.Second
					writeState(sample, t, root)
					m.measure(&syscall.Rusage{})
				}
				cpu, peak := m.measure(ended)

				want := test.want
				if layout == "old v2" {
					want = test.wantWithoutPeak
				}
				if peak != want*mib || cpu != 2*time.Second {
					t.Errorf("got %d MiB and %s, want %d MiB and 2s", peak/mib, cpu, want)
				}
			})
		}
	}
}

func TestASharedCgroupIsIgnored(t *testing.T) {
	root := t.TempDir()
	cgroupState{private: 900, peak: 900}.writeVersion2(t, root)
	m := openMeter(findCgroup(filepath.Join(root, "cgroup"), root))
	cgroupState{private: 950, peak: 950, cpu: time.Hour}.writeVersion2(t, root)

	cpu, peak := m.measure(&syscall.Rusage{Maxrss: 20 * 1024, Utime: syscall.Timeval{Sec: 1}})
	if peak != 20*mib || cpu != time.Second {
		t.Errorf("got %d MiB and %s, want the 20 MiB and 1s of the container's own processes", peak/mib, cpu)
	}
}
