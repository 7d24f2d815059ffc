package container_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/berth-dispatch/berth/lib/container"
)

func TestSizes(t *testing.T) {
	accepted := map[string]container.Bytes{
		"4G":         4e9,
		"4 GB":       4e9,
		"4gb":        4e9,
		"4Gi":        4 * container.GiB,
		"4GiB":       4 * container.GiB,
		"1.5GiB":     1536 * container.MiB,
		"512M":       512e6,
		"1073741824": container.GiB,
		"0":          0,
	}
	for text, want := range accepted {
		var got container.Bytes
		if err := got.UnmarshalText([]byte(text)); err != nil || got != want {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}

	refused := []string{"", "lots", "-1G", "4", "512", "1,5G", "4 gigs", "99999999EiB"}
	for _, text := range refused {
		var got container.Bytes
		if err := got.UnmarshalText([]byte(text)); err == nil || !strings.Contains(err.Error(), "GiB") {
			t.Errorf("%q: got %v, want an error that shows how to write a size", text, err)
		}
	}
}

func TestDurations(t *testing.T) {
	accepted := map[string]time.Duration{
		"1d":     24 * time.Hour,
		"2h 30m": 150 * time.Minute,
		"1.5S":   1500 * time.Millisecond,
		"1ns":    time.Nanosecond,
		"2H30M":  150 * time.Minute,
		"5MS":    5 * time.Millisecond,
	}
	for text, want := range accepted {
		var got container.Duration
		if err := got.UnmarshalText([]byte(text)); err != nil || time.Duration(got) != want {
			t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
		}
	}

	refused := []string{"30", "-1s", "soon", "6M", "1 M", "1M15d"}
	for _, text := range refused {
		var got container.Duration
		if err := got.UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q: got %s, want an error", text, got)
		}
	}
}

func TestARoundedSizeIsEasyToRead(t *testing.T) {
	for size, want := range map[container.Bytes]string{
		512 * container.KiB:  "512KiB",
		4464 * container.KiB: "4.36MiB",
		1500 * container.MiB: "1500MiB",
	} {
		if got := size.Rounded(); got != want {
			t.Errorf("%d bytes: got %s, want %s", int64(size), got, want)
		}
	}
}

func TestCPUsAreRoundedUpToAThousandth(t *testing.T) {
	for text, want := range map[string]container.CPUs{"2": 2000, "0.1": 100, "1.001": 1001, "0.0001": 1} {
		var got container.CPUs
		if err := got.UnmarshalText([]byte(text)); err != nil || got != want {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
}

// Requests are stored as JSON, so nothing may be lost in it.
func TestARequestSurvivesJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := container.Request{
			Command: []string{rapid.String().Draw(t, "word")},
			Timeout: container.Duration(rapid.Int64Min(0).Draw(t, "timeout")),
			Resources: container.Resources{
				CPUs:   container.CPUs(rapid.Int64Range(0, 1e9).Draw(t, "cpus")),
				Memory: container.Bytes(rapid.Int64Range(0, 1<<52).Draw(t, "memory")),
			},
		}
		data, err := json.Marshal(want)
		if err != nil {
			t.Fatal(err)
		}

		var got container.Request
		if err := json.Unmarshal(data, &got); err != nil || !cmp.Equal(got, want) {
			t.Fatalf("%+v came back from %s as %+v (%v)", want, data, got, err)
		}
	})
}
