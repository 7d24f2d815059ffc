package main

import (
	"strings"
	"testing"
	"time"
)

// Only a date can be in the future, and the server is asked about the moment that was meant.
func FuzzTimeFlag(f *testing.F) {
	for _, seed := range []string{"40m ago", "1d", "09:30", "3 pm", "2026-01-31", "2026-01-31 09:30", "2026-01-31t09:30:00.5+02:00"} {
		f.Add(seed)
	}
	now := time.Date(2026, 1, 31, 12, 0, 0, 0, time.FixedZone("", -5*60*60))
	f.Fuzz(func(t *testing.T, text string) {
		at, err := parseTime(text, now)
		if err != nil {
			return
		}
		again, err := parseTime(at.Format(time.RFC3339Nano), now)
		if err != nil || !again.Equal(at) || at.After(now) && !strings.Contains(text, "-") {
			t.Errorf("%q is %s, and is read again as %s (%v)", text, at, again, err)
		}
	})
}
