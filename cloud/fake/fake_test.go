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
		"prompt":  {},
		"awkward": {ListDelay: 20 * time.Second, ShutdownTime: 30 * time.Second, PageSize: 1},
	} {
		t.Run(name, func(t *testing.T) {
			cloudtest.Run(t, func(*testing.T) cloudtest.Subject {
				now := time.Unix(1e9, 0)
				options.Now = func() time.Time { return now }
				c := fake.New(options)
				return cloudtest.Subject{Open: func() cloud.Driver { return c }, Offering: twoCPUs, Pass: func(d time.Duration) { now = now.Add(d) }}
			})
		})
	}
}

func TestALostReplyTakesEffectAndARefusalDoesNot(t *testing.T) {
	for fault, want := range map[error]int{errors.New("connection reset"): 2, &cloud.Error{Class: cloud.NoCapacity}: 0} {
		c := fake.New(fake.Options{Now: time.Now, Fault: func(fake.Call) error { return fault }})
		instances, err := c.Launch(t.Context(), cloud.LaunchRequest{Token: "t", Offering: twoCPUs, Count: 2})
		if !errors.Is(err, fault) || instances != nil || len(c.Machines()) != want {
			t.Errorf("with %v: got %v, %v and %d machines, want the fault and %d", fault, instances, err, len(c.Machines()), want)
		}
	}
}
