// Package cloudtest is the conformance suite for [cloud.Driver]. Every driver
// runs it, so the dispatcher can rely on the same behaviour from all of them.
//
// A driver's test calls [Run] with a function that sets up an empty cloud. The
// documentation of package cloud has an example.
package cloudtest

import (
	"slices"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
)

// A Subject is a cloud to test. It must have no instances when a test starts.
type Subject struct {
	// Open returns a new driver for the cloud. The suite calls it a second time to
	// simulate a restart of the dispatcher.
	Open func() cloud.Driver
	// Offering is what the suite launches.
	Offering cloud.Offering
	// Join is the [cloud.LaunchRequest.Join] of every launch. It matters only if
	// the instances run real agents.
	Join string
	// Pass lets time pass while the suite waits for a listing to change. Use
	// [time.Sleep], or advance the cloud's clock if it has a virtual one.
	Pass func(time.Duration)
}

// Run runs the whole suite. It calls newSubject once for each test, and
// terminates the test's instances afterwards.
func Run(t *testing.T, newSubject func(*testing.T) Subject) {
	s := suite{newSubject: newSubject}
	s.run(t, slices.Concat(basicTests(), idempotencyTests()))
}

// RunBasics is like [Run], for an emulator that has a cloud's wire format but not
// all of its behaviour. It skips the idempotency tests, and accepts launches that
// return fewer instances than requested.
func RunBasics(t *testing.T, newSubject func(*testing.T) Subject) {
	s := suite{newSubject: newSubject, allowPartialLaunch: true}
	s.run(t, basicTests())
}

type testCase struct {
	name string
	run  func(*fixture)
}

type suite struct {
	newSubject         func(*testing.T) Subject
	allowPartialLaunch bool
}

func (s suite) run(t *testing.T, tests []testCase) {
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			subject := s.newSubject(t)
			f := &fixture{T: t, Subject: subject, driver: subject.Open(), allowPartialLaunch: s.allowPartialLaunch}
			defer f.terminateAll()
			test.run(f)
		})
	}
}
