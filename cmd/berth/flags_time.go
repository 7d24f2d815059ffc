package main

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/berth-dispatch/berth/lib/container"
)

// timeHelp ends the description of each command that has a [timeFlag].
const timeHelp = `

A TIME is a timestamp (2026-01-31T09:30:00Z), a date (2026-01-31), a time of day
(09:30) or a time in the past ('40m ago'). Without a zone, it is in local time.`

// timeFlag returns a flag that accepts what [parseTime] does.
func timeFlag(target *time.Time) pflag.Value {
	set := func(text string) (err error) {
		*target, err = parseTime(text, time.Now())
		return err
	}
	return funcFlag{placeholder: "TIME", set: set}
}

// parseTime parses a duration before now, a timestamp or a time of day. Text
// that names no time zone is read in the zone of now.
func parseTime(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)

	var ago container.Duration
	if err := ago.UnmarshalText([]byte(strings.TrimSuffix(text, "ago"))); err == nil {
		return now.Add(-time.Duration(ago)), nil
	}

	// The layouts need capitals in "T", "Z" and "PM".
	text = strings.ToUpper(text)
	if parsed, ok := parseTimestamp(text, now.Location()); ok {
		return parsed, nil
	}
	if parsed, ok := parseTimeOfDay(text, now); ok {
		return parsed, nil
	}
	return time.Time{}, errors.New(`write a time such as 2026-01-31T09:30:00Z, 09:30, or "40m ago"`)
}

// parseTimestamp parses a date, which may be followed by "T" or a space and a time.
func parseTimestamp(text string, location *time.Location) (time.Time, bool) {
	text = strings.Replace(text, " ", "T", 1)
	layouts := []string{
		time.RFC3339,
		"2006-01-02T15:04Z07:00",
		"2006-01-02T15:04:05",
		"2006-01-02T15:04",
		time.DateOnly,
	}
	for _, layout := range layouts {
		if parsed, err := time.ParseInLocation(layout, text, location); err == nil {
			return parsed, true
		}
	}
	return time.Time{}, false
}

// parseTimeOfDay returns the most recent time at which the clock showed text.
// That is yesterday if the time has not yet come today.
func parseTimeOfDay(text string, now time.Time) (time.Time, bool) {
	text = strings.ReplaceAll(text, " ", "")
	for _, layout := range []string{time.TimeOnly, "15:04", time.Kitchen, "3PM"} {
		clock, err := time.Parse(layout, text)
		if err != nil {
			continue
		}

		today := time.Date(now.Year(), now.Month(), now.Day(),
			clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), now.Location())
		if today.After(now) {
			return today.AddDate(0, 0, -1), true
		}
		return today, true
	}
	return time.Time{}, false
}
