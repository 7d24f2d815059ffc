package main

import (
	"strings"
	"testing"
	"time"
)

func TestParseTime(t *testing.T) {
	now := time.Date(2030, time.March, 2, 10, 0, 0, 0, time.FixedZone("UTC+1", 60*60))

	wantInUTC := map[string]string{
		"40m ago":                 "03-02 08:20:00",
		"1d":                      "03-01 09:00:00",
		"09:30":                   "03-02 08:30:00",
		"9:30:15":                 "03-02 08:30:15",
		"23:00":                   "03-01 22:00:00",
		"2:30 pm":                 "03-01 13:30:00",
		"2030-02-01T09:30:00Z":    "02-01 09:30:00",
		"2030-02-01 09:30:00.000": "02-01 08:30:00",
		"2030-02-01 09:30":        "02-01 08:30:00",
		"2030-02-01":              "01-31 23:00:00",
	}
	for text, want := range wantInUTC {
		got, err := parseTime(text, now)
		if err != nil || got.UTC().Format("01-02 15:04:05") != want {
			t.Errorf("%q gave %v, %v; want %s", text, got, err, want)
		}
	}

	for _, text := range []string{"noon", "25:00", "40"} {
		if got, err := parseTime(text, now); err == nil {
			t.Errorf("%q gave %v, want an error", text, got)
		}
	}
}

// Every time that is accepted must survive being sent to the server as RFC 3339,
// and only one that has a date can be in the future.
func FuzzTimeFlag(f *testing.F) {
	seeds := []string{"40m ago", "1d", "09:30", "3 pm", "2026-01-31", "2026-01-31 09:30", "2026-01-31t09:30:00.5+02:00"}
	for _, seed := range seeds {
		f.Add(seed)
	}
	now := time.Date(2026, 1, 31, 12, 0, 0, 0, time.FixedZone("", -5*60*60))

	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := parseTime(text, now)
		if err != nil {
			return
		}
		again, err := parseTime(parsed.Format(time.RFC3339Nano), now)
		if err != nil || !again.Equal(parsed) {
			t.Errorf("%q is %s, and is read again as %s (%v)", text, parsed, again, err)
		}
		hasDate := strings.Contains(text, "-")
		if parsed.After(now) && !hasDate {
			t.Errorf("%q is %s, which is in the future", text, parsed)
		}
	})
}
