package fake_test

import (
	"errors"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/cloudtest"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/lib/container"
)

var twoCPUs = cloud.Offering{Type: "small", Size: container.Resources{CPUs: 2 * container.CPU}}

func TestDriver(t *testing.T) {
	for name, options := range map[string]fake.Options{
		"ideal cloud": {},
		"slow cloud":  {ListDelay: 20 * time.Second, ShutdownTime: 30 * time.Second, PageSize: 1},
	} {
		t.Run(name, func(t *testing.T) {
			cloudtest.Run(t, func(*testing.T) cloudtest.Subject {
				now := time.Unix(1e9, 0)
				options.Now = func() time.Time { return now }
				c := fake.New(options)
				return cloudtest.Subject{
					Open:     func() cloud.Driver { return c },
					Offering: twoCPUs,
					Pass:     func(d time.Duration) { now = now.Add(d) },
				}
			})
		})
	}
}

func TestLostReplyTakesEffectAndRefusalDoesNot(t *testing.T) {
	tests := []struct {
		fault        error
		wantMachines int
	}{
		{fault: errors.New("connection reset"), wantMachines: 2},
		{fault: &cloud.Error{Class: cloud.NoCapacity}, wantMachines: 0},
	}
	for _, test := range tests {
		c := fake.New(fake.Options{Now: time.Now, Fault: func(fake.Call) error { return test.fault }})
		instances, err := c.Launch(t.Context(), cloud.LaunchRequest{Token: "t", Offering: twoCPUs, Count: 2})
		if !errors.Is(err, test.fault) || instances != nil {
			t.Errorf("got %v, %v; want only the error %v", instances, err, test.fault)
		}
		if got := len(c.Machines()); got != test.wantMachines {
			t.Errorf("after %v there are %d machines, want %d", test.fault, got, test.wantMachines)
		}
	}
}
