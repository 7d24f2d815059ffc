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

// A number is one of the package's integer types, all of which are written as text.
type number interface {
	~int64
	fmt.Stringer
}

// A numberPointer points to a number, and can read it from text.
type numberPointer[T number] interface {
	*T
	encoding.TextUnmarshaler
}

// fuzzRoundTrip checks that whatever a type accepts is at least minValue, and that writing it and
// reading it back gives the same value. Parsing goes through a float64, which has 52 bits of
// fraction, so a very large value may change by one part in 2^52.
func fuzzRoundTrip[T number, P numberPointer[T]](f *testing.F, minValue T, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var first, again T
		if err := P(&first).UnmarshalText([]byte(text)); err != nil {
			return
		}

		err := P(&again).UnmarshalText([]byte(first.String()))
		difference := max(first-again, again-first)
		if err != nil || first < minValue || difference > first>>52 {
			t.Errorf("%q is %d, which is written %s and read as %d (%v)", text, int64(first), first, int64(again), err)
		}
	})
}

func FuzzBytes(f *testing.F) {
	fuzzRoundTrip[container.Bytes](f, 0, "4G", "4 GiB", "1.5gb", "1048576", "0.1B", "1EiB")
}

func FuzzDuration(f *testing.F) {
	fuzzRoundTrip[container.Duration](f, 0, "1d", "2h 30m", "1.5S", "15250w", "1ns")
}

func FuzzCPUs(f *testing.F) {
	fuzzRoundTrip[container.CPUs](f, 0, "2", "0.0001", "1e9", "0x1p-2", "536870911.001")
}

func FuzzID(f *testing.F) {
	fuzzRoundTrip[container.ID](f, 1, "c-12", "c-007", "c-9223372036854775807", "g-1")
}

// Filling in an index must leave no {index}, must give each index a different text if it changes
// the text at all, and must never add or remove an element of a path.
func FuzzIndex(f *testing.F) {
	f.Add("frame.{index:04}.exr", uint32(7))
	f.Add("{{index}}{index:19d}{index:0}{index", uint32(1<<31))
	f.Fuzz(func(t *testing.T, text string, index uint32) {
		filled := container.WithIndex(text, int(index))
		next := container.WithIndex(text, int(index)+1)

		changed := filled != text
		dependsOnIndex := filled != next
		sameDepth := strings.Count(filled, "/") == strings.Count(text, "/")
		if changed != dependsOnIndex || !sameDepth || strings.Contains(filled, "{index}") {
			t.Errorf("%q is %q at %d, and then %q", text, filled, index, next)
		}
	})
}

// The client reads a file and sends JSON, which the dispatcher must read as the same request.
func FuzzRequest(f *testing.F) {
	f.Add(`{"command": "echo 'a b'", "count": "2", "arch": "ARM64", ` +
		`"resources": {"cpus": 0.5, "memory": "4G"}, "labels": {"a": 1}}`)
	f.Add("executors:\n- &e {command: [a], env: {A: b}}\n- {<<: *e, stdin: /in}\n" +
		"inputs: [{path: /in, content: ''}]\ntimeout: 1d\n")
	f.Fuzz(func(t *testing.T, text string) {
		first, err := readRequest(text)
		if err != nil || first.Check() != nil {
			return
		}
		if max(first.Resources.Memory, first.Resources.Disk) > 1<<52 {
			return // A size this large is not read back exactly: see fuzzRoundTrip.
		}

		sent, err := json.Marshal(first)
		if err != nil {
			t.Fatal(err)
		}
		again, err := readRequest(string(sent))
		if err != nil || !cmp.Equal(first, again, cmpopts.EquateEmpty()) {
			t.Errorf("%s: %v %s", sent, err, cmp.Diff(first, again))
		}
	})
}
