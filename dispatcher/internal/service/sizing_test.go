package service

import (
	"math"
	"testing"

	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/container"
)

func TestSuggestedSizes(t *testing.T) {
	const gib = container.GiB
	// Each size costs 1 for its CPUs and 1 for its memory.
	succeeded := func(cpus container.CPUs, memory container.Bytes, busy float64, peak container.Bytes) store.SizeUse {
		return store.SizeUse{
			CPUs: cpus * container.CPU, Memory: memory, Successes: 1,
			BusiestCPUs: busy, PeakThatFit: peak, CPUsCost: 1, MemoryCost: 1,
		}
	}
	killed := store.SizeUse{CPUs: 2 * container.CPU, Memory: gib, OutOfMemory: 1, CPUsCost: 1, MemoryCost: 1}

	tests := []struct {
		name   string
		sizes  []store.SizeUse
		want   string
		saving float64
	}{
		{"too large", []store.SizeUse{succeeded(5, 16*gib, 1, 3300*container.MiB)}, "cpus 1.25, memory 4GiB", 1.5},
		{"nearly idle", []store.SizeUse{succeeded(1, 64*container.MiB, 0, 1)}, "cpus 0.25, memory 32MiB", 1.25},
		{"every CPU busy", []store.SizeUse{succeeded(4, 4*gib, 4.01, 3300*container.MiB)}, "cpus 4, memory 4GiB", 0},
		{"a plain process over its request", []store.SizeUse{succeeded(1, 2*gib, 2.5, 3300*container.MiB)}, "cpus 3, memory 4GiB", -3},
		{"only killed", []store.SizeUse{killed}, "cpus 2, memory 2GiB", -1},
		{"killed, while others fit", []store.SizeUse{succeeded(2, gib, 2, gib/4), killed}, "cpus 2, memory 2GiB", -2},
		{"killed, then given enough", []store.SizeUse{killed, succeeded(2, 6*gib, 2, 1250*container.MiB)}, "cpus 2, memory 1536MiB", 0.25},
		{"only failed", []store.SizeUse{{CPUs: container.CPU, Memory: gib, CPUsCost: 1}}, "cpus 0, memory 0", 0},
	}
	for _, test := range tests {
		got := lineOfKind(store.KindUse{Sizes: test.sizes}).Sizing
		if got.Suggested.String() != test.want || math.Abs(got.Saving-test.saving) > 1e-9 {
			t.Errorf("%s: got %s, saving %v; want %s, saving %v", test.name, got.Suggested, got.Saving, test.want, test.saving)
		}
	}
}
