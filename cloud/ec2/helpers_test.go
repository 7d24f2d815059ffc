package ec2_test

import (
	"errors"
	"net/url"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/ec2"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/cloud/fake/ec2face"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

const oneTypeSettings = `
cloud: {driver: ec2, ec2: {image_id: ami-x86, subnets: [subnet-a]}}
instance_types: [{name: m6i.large}]
`

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// startFakeEC2 starts a fake EC2 endpoint, and points the AWS SDK at it for the rest of the test.
func startFakeEC2(t *testing.T, options fake.Options) *ec2face.Face {
	if options.Now == nil {
		options.Now = time.Now
	}
	server := ec2face.Start(t, options)
	realpart.UseAWS(t, server.URL)
	return server
}

// refuseAction makes the server refuse every request for one action with the given error code.
func refuseAction(server *ec2face.Face, action, code string) {
	server.Change(func(a *ec2face.Account) {
		a.Before = func(request url.Values) error {
			if request.Get("Action") == action {
				return ec2face.Refusal(code, "no")
			}
			return nil
		}
	})
}

func newDriver(t *testing.T, settings string, programs map[container.Arch]ec2.Program) *ec2.Driver {
	t.Helper()
	c, err := config.Parse([]byte(settings))
	must(t, err)
	d, err := ec2.New(t.Context(), &c, programs)
	must(t, err)
	return d
}

// refresh runs one catalogue refresh, and returns its result with the errors of all its lookups.
func refresh(t *testing.T, d *ec2.Driver) (*cloud.Catalog, error) {
	t.Helper()
	var failures error
	for range 50 {
		catalog, err := d.LookUp(t.Context())
		failures = errors.Join(failures, err)
		if catalog != nil {
			return catalog, failures
		}
	}
	t.Fatalf("the refresh does not finish: %v", failures)
	return nil, nil
}

// prepareLaunch returns a driver, and a request for two instances of its first offering.
func prepareLaunch(t *testing.T, settings string) (*ec2.Driver, cloud.LaunchRequest) {
	d := newDriver(t, settings, nil)
	catalog, _ := refresh(t, d) // Some tests make lookups fail on purpose.
	return d, cloud.LaunchRequest{
		Token:    "token",
		Offering: catalog.Offerings[0],
		Count:    2,
		Tags:     cloud.Tags{Cluster: "c", Identity: "i", Launch: 7},
		Join:     "berth1.abc",
	}
}
