package container_test

import (
	"encoding"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/berth-dispatch/berth/lib/container"
)

// fuzzAmount holds what is accepted to be no less than least, and to be read again as it is written, to within one part in 2^52.
func fuzzAmount[T interface {
	~int64
	fmt.Stringer
}, P interface {
	*T
	encoding.TextUnmarshaler
}](f *testing.F, least T, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var first, again T
		if P(&first).UnmarshalText([]byte(text)) != nil {
			return
		}
		if err := P(&again).UnmarshalText([]byte(first.String())); err != nil || first < least || max(first-again, again-first) > first>>52 {
			t.Errorf("%q is %d, which is written %s and read as %d (%v)", text, int64(first), first, int64(again), err)
		}
	})
}

func FuzzBytes(f *testing.F) {
	fuzzAmount[container.Bytes](f, 0, "4G", "4 GiB", "1.5gb", "1048576", "0.1B", "1EiB")
}

func FuzzDuration(f *testing.F) {
	fuzzAmount[container.Duration](f, 0, "1d", "2h 30m", "1.5S", "15250w", "1ns")
}

func FuzzCPUs(f *testing.F) {
	fuzzAmount[container.CPUs](f, 0, "2", "0.0001", "1e9", "0x1p-2", "536870911.001")
}

func FuzzID(f *testing.F) {
	fuzzAmount[container.ID](f, 1, "c-12", "c-007", "c-9223372036854775807", "g-1")
}

func FuzzIndex(f *testing.F) {
	f.Add("frame.{index:04}.exr", uint32(7))
	f.Add("{{index}}{index:19d}{index:0}{index", uint32(1<<31))
	f.Fuzz(func(t *testing.T, text string, index uint32) {
		filled, next := container.WithIndex(text, int(index)), container.WithIndex(text, int(index)+1)
		if (filled == text) != (filled == next) || strings.Count(filled, "/") != strings.Count(text, "/") || strings.Contains(filled, "{index}") {
			t.Errorf("%q is %q at %d, and then %q", text, filled, index, next)
		}
	})
}

// The client reads a file and sends JSON, which the dispatcher must read as the same request.
func FuzzRequest(f *testing.F) {
	f.Add(`{"command": "echo 'a b'", "count": "2", "arch": "ARM64", "resources": {"cpus": 0.5, "memory": "4G"}, "labels": {"a": 1}}`)
	f.Add("executors:\n- &e {command: [a], env: {A: b}}\n- {<<: *e, stdin: /in}\ninputs: [{path: /in, content: ''}]\ntimeout: 1d\n")
	f.Fuzz(func(t *testing.T, text string) {
		first, err := readRequest(text)
		if err != nil || first.Check() != nil || max(first.Resources.Memory, first.Resources.Disk) > 1<<52 {
			return
		}
		sent, _ := json.Marshal(first) // a failure shows as a difference
		if again, err := readRequest(string(sent)); err != nil || !cmp.Equal(first, again, cmpopts.EquateEmpty()) {
			t.Errorf("%s: %v %s", sent, err, cmp.Diff(first, again))
		}
	})
}
