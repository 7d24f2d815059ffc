// Package faultlog logs the failures of something that is tried again and again,
// such as a connection to the database, without flooding the log.
package faultlog

import (
	"log/slog"
	"regexp"
	"sync"
	"time"
)

const (
	// repeatInterval is how often a failure that goes on is logged again.
	repeatInterval = 10 * time.Second
	// minInterval replaces repeatInterval after a recovery, so that a new outage is logged even if it comes soon.
	minInterval = time.Second
	// maxKinds bounds the memory that errors with ever new texts can take.
	maxKinds = 100
)

// numbers matches what differs between repeats of one error, such as a local port.
var numbers = regexp.MustCompile(`[0-9]+`)

// A Log logs each kind of failure at once, and then every ten seconds with a
// count of the repeats. The zero value is ready to use, from any goroutine.
type Log struct {
	mu      sync.Mutex
	kinds   map[string]*kind
	failing bool
}

type kind struct {
	logged   time.Time
	interval time.Duration
	repeats  int // how often it has happened since it was logged
}

// Failed logs a failure, unless the same one was logged a moment ago.
func (l *Log) Failed(log *slog.Logger, message string, err error) {
	key := message + numbers.ReplaceAllString(err.Error(), "")
	l.mu.Lock()
	defer l.mu.Unlock()

	k := l.kinds[key]
	if k != nil && time.Since(k.logged) < k.interval {
		k.repeats++
		return
	}
	attributes := []any{"error", err}
	if k != nil && k.repeats > 0 {
		attributes = append(attributes, "repeats", k.repeats)
	}
	log.Error(message, attributes...)

	if l.kinds == nil || len(l.kinds) >= maxKinds {
		l.kinds = map[string]*kind{}
	}
	l.kinds[key] = &kind{logged: time.Now(), interval: repeatInterval}
	l.failing = true
}

// Recovered logs a message if a failure has been logged since the last call.
func (l *Log) Recovered(log *slog.Logger, message string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.failing {
		return
	}
	l.failing = false
	for _, k := range l.kinds {
		k.interval = minInterval
	}
	log.Info(message)
}
