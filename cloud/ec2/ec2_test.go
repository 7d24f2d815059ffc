package ec2_test

import (
	"context"
	"encoding/base64"
	"errors"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/cloudtest"
	"github.com/berth-dispatch/berth/cloud/ec2"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/cloud/fake/ec2face"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

const oneType = `
cloud: {driver: ec2, ec2: {image_id: ami-x86, subnets: [subnet-a]}}
instance_types: [{name: m6i.large}]
`

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, settings string, programs map[container.Arch]ec2.Program) *ec2.Driver {
	t.Helper()
	c, err := config.Parse([]byte(settings))
	must(t, err)
	d, err := ec2.New(t.Context(), &c, programs)
	must(t, err)
	return d
}

func startFace(t *testing.T, options fake.Options) *ec2face.Face {
	if options.Now == nil {
		options.Now = time.Now
	}
	face := ec2face.Start(t, options)
	realpart.UseAWS(t, face.URL)
	return face
}

// survey makes a round of look-ups.
func survey(t *testing.T, d *ec2.Driver) (catalog *cloud.Catalog, failures error) {
	t.Helper()
	for range 50 {
		catalog, err := d.LookUp(t.Context())
		if failures = errors.Join(failures, err); catalog != nil {
			return catalog, failures
		}
	}
	t.Fatalf("the round does not end: %v", failures)
	return nil, nil
}

// launchOf returns a driver, and a request for two of its first offering.
func launchOf(t *testing.T, settings string) (*ec2.Driver, cloud.LaunchRequest) {
	d := open(t, settings, nil)
	catalog, _ := survey(t, d)
	return d, cloud.LaunchRequest{Token: "token", Offering: catalog.Offerings[0], Count: 2, Join: "berth1.abc", Tags: cloud.Tags{Cluster: "c", Identity: "i", Launch: 7}}
}

// A clock is virtual time that a server's goroutines may read.
type clock struct {
	mu  sync.Mutex
	now time.Time
}

func (c *clock) pass(d time.Duration) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now = c.now.Add(d)
	return c.now
}

// persistent does what the loop does about a throttled call or a lost reply: it waits, and repeats the call unchanged.
type persistent struct {
	cloud.Driver
	clock *clock
}

func persist[T any](ctx context.Context, c *clock, call func() (T, error)) (T, error) {
	for {
		result, err := call()
		if refusal := cloud.Classify(err); err == nil || ctx.Err() != nil || refusal.Code != "" && refusal.Class != cloud.Throttled {
			return result, err
		}
		c.pass(time.Second)
	}
}

func (p persistent) Launch(ctx context.Context, req cloud.LaunchRequest) ([]cloud.Instance, error) {
	return persist(ctx, p.clock, func() ([]cloud.Instance, error) { return p.Driver.Launch(ctx, req) })
}

func (p persistent) List(ctx context.Context, req cloud.ListRequest) (cloud.Page, error) {
	return persist(ctx, p.clock, func() (cloud.Page, error) { return p.Driver.List(ctx, req) })
}

func (p persistent) Terminate(ctx context.Context, ids []string) error {
	_, err := persist(ctx, p.clock, func() (int, error) { return 0, p.Driver.Terminate(ctx, ids) })
	return err
}

func TestDriverOnTheFake(t *testing.T) {
	calls := 0
	for name, options := range map[string]fake.Options{
		"prompt": {},
		"awkward": {Quota: 8 * container.CPU, ListDelay: 20 * time.Second, ShutdownTime: 30 * time.Second, PageSize: 1, Fault: func(call fake.Call) error {
			if calls++; call.Op != cloud.OpList && calls%2 == 0 {
				return errors.New("the reply is lost")
			}
			return nil
		}},
	} {
		t.Run(name, func(t *testing.T) {
			cloudtest.Run(t, func(t *testing.T) cloudtest.Subject {
				c := &clock{now: time.Unix(1e9, 0)}
				options.Now = func() time.Time { return c.pass(0) }
				startFace(t, options)
				_, req := launchOf(t, oneType)
				return cloudtest.Subject{Open: func() cloud.Driver { return persistent{open(t, oneType, nil), c} },
					Offering: req.Offering, Join: req.Join, Pass: func(d time.Duration) { c.pass(100 * d) }}
			})
		})
	}
}

func TestWhatALaunchAsksFor(t *testing.T) {
	face := startFace(t, fake.Options{})
	d, req := launchOf(t, `
cloud:
  driver: ec2
  ec2: {image_id: ami-x86, subnets: [subnet-a], security_groups: [sg-1], instance_profile: nodes, tags: {team: "a&b=c"},
    volume: {size: 50GB, throughput: 250, kms_key: alias/k}}
instance_types: [{name: m6i.large}]`)
	req.Offering = req.Offering.WithDisk(500 * container.GiB)
	req.Offering.Spot = true
	_, err := d.Launch(t.Context(), req)
	must(t, err)
	got := face.Requests("RunInstances")[0]
	if script, _ := base64.StdEncoding.DecodeString(got.Get("UserData")); !strings.Contains(string(script), "\nBERTH_JOIN=berth1.abc\n") {
		t.Errorf("the user data lacks the join value:\n%s", script)
	}
	got.Del("UserData")
	want := url.Values{}
	for line := range strings.FieldsSeq(`Action=RunInstances Version=2016-11-15 ClientToken=token MinCount=1 MaxCount=2
		InstanceType=m6i.large ImageId=ami-x86 SubnetId=subnet-a SecurityGroupId.1=sg-1 IamInstanceProfile.Name=nodes
		InstanceInitiatedShutdownBehavior=terminate
		MetadataOptions.HttpEndpoint=enabled MetadataOptions.HttpTokens=required MetadataOptions.HttpPutResponseHopLimit=1
		InstanceMarketOptions.MarketType=spot InstanceMarketOptions.SpotOptions.SpotInstanceType=one-time
		InstanceMarketOptions.SpotOptions.InstanceInterruptionBehavior=terminate
		BlockDeviceMapping.1.DeviceName=/dev/xvda EBS.VolumeSize=567 EBS.VolumeType=gp3 EBS.Throughput=250
		EBS.Encrypted=true EBS.KmsKeyId=alias/k EBS.DeleteOnTermination=true
		TagSpecification.1.ResourceType=instance TagSpecification.2.ResourceType=volume
		TAG.1.Key=Name TAG.1.Value=c TAG.2.Key=berth:cluster TAG.2.Value=c TAG.3.Key=berth:identity TAG.3.Value=i
		TAG.4.Key=berth:launch TAG.4.Value=7 TAG.5.Key=team TAG.5.Value=a&b=c`) {
		name, value, _ := strings.Cut(strings.Replace(line, "EBS", "BlockDeviceMapping.1.Ebs", 1), "=")
		want.Set(strings.Replace(name, "TAG", "TagSpecification.1.Tag", 1), value)
		want.Set(strings.Replace(name, "TAG", "TagSpecification.2.Tag", 1), value)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestEachErrorIsClassedAndNoneIsRetried(t *testing.T) {
	face := startFace(t, fake.Options{})
	d, req := launchOf(t, oneType)
	t.Setenv("AWS_MAX_ATTEMPTS", "5")
	d2 := open(t, oneType, nil)
	for codes, want := range map[string]cloud.Error{
		"RequestLimitExceeded": {Class: cloud.Throttled},
		"VcpuLimitExceeded InstanceLimitExceeded MaxSpotInstanceCountExceeded":                        {Class: cloud.Quota, Scope: cloud.ScopeFamily},
		"VolumeLimitExceeded NetworkInterfaceLimitExceeded":                                           {Class: cloud.Quota, Scope: cloud.ScopeAll},
		"InsufficientInstanceCapacity UnfulfillableCapacity SpotMaxPriceTooLow":                       {Class: cloud.NoCapacity, Scope: cloud.ScopeTypeInZoneAndMarket},
		"InsufficientFreeAddressesInSubnet":                                                           {Class: cloud.NoCapacity, Scope: cloud.ScopeSubnet},
		"Unsupported":                                                                                 {Class: cloud.Misconfigured, Scope: cloud.ScopeTypeInZone, Lasting: true},
		"AuthFailure UnauthorizedOperation InvalidClientTokenId RequestExpired OptInRequired Blocked": {Class: cloud.Misconfigured, Scope: cloud.ScopeAll},
		"AuthFailure.ServiceLinkedRoleCreationNotPermitted":                                           {Class: cloud.Misconfigured, Scope: cloud.ScopeMarket},
		"InvalidAMIID.NotFound InvalidAMIID.Malformed":                                                {Class: cloud.Misconfigured, Scope: cloud.ScopeImage},
		"InvalidParameterValue InvalidParameterCombination NeverHeardOfLimitExceeded":                 {Class: cloud.Misconfigured, Scope: cloud.ScopeOffering},
		"InternalError ServiceUnavailable Unavailable IdempotentParameterMismatch":                    {Class: cloud.OutcomeUnknown},
	} {
		for code := range strings.FieldsSeq(codes) {
			face.Change(func(a *ec2face.Account) {
				a.Before = func(url.Values) error {
					return ec2face.Refusal(code, "Its own words. Encoded authorization failure message: x")
				}
			})
			want.Code, want.Message = code, "Its own words."
			for _, driver := range []*ec2.Driver{d, d2} {
				before := len(face.Requests(""))
				_, err := driver.Launch(t.Context(), req)
				if diff, requests := cmp.Diff(want, *cloud.Classify(err)), len(face.Requests(""))-before; diff != "" || requests != 1 {
					t.Errorf("%s took %d requests: %s", code, requests, diff)
				}
			}
		}
	}
}

func TestWithNoCredentialsNothingIsSentAndThatIsKnown(t *testing.T) {
	face := startFace(t, fake.Options{})
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	_, err := open(t, oneType, nil).Launch(t.Context(), cloud.LaunchRequest{Count: 1})
	if refusal := cloud.Classify(err); refusal.Class != cloud.Misconfigured || refusal.Scope != cloud.ScopeAll || len(face.Requests("")) > 0 {
		t.Errorf("got %+v", refusal)
	}
}

func TestARefusedTerminationNamesItsCulprits(t *testing.T) {
	face := startFace(t, fake.Options{})
	d, req := launchOf(t, oneType)
	_, err := d.Launch(t.Context(), req)
	must(t, err)
	face.Change(func(a *ec2face.Account) { a.Protected = []string{"fake-000002"} })
	for _, test := range [][2]string{{"fake-000001 fake-00000 i-x", "fake-00000 i-x"}, {"fake-000001 fake-000002", "fake-000002"}} {
		if got := cloud.Classify(d.Terminate(t.Context(), strings.Fields(test[0]))); !slices.Equal(got.Culprits, strings.Fields(test[1])) {
			t.Errorf("ending %s gave %+v", test[0], got)
		}
	}
}

func TestAListingSaysWhyAnInstanceIsNotAlive(t *testing.T) {
	face := startFace(t, fake.Options{})
	d, req := launchOf(t, oneType)
	req.Tags.Cluster = `a*\`
	_, err := d.Launch(t.Context(), req)
	must(t, err)
	face.Cloud.Kill("fake-000001", "Client.VolumeLimitExceeded: Volume limit exceeded")
	face.Cloud.Stop("fake-000002")
	page, err := d.List(t.Context(), cloud.ListRequest{Cluster: req.Tags.Cluster})
	want := []cloud.Instance{{ID: "fake-000001", Type: "m6i.large", State: cloud.Terminated, Tags: req.Tags, Note: "Client.VolumeLimitExceeded: Volume limit exceeded",
		Refusal: &cloud.Error{Class: cloud.Quota, Scope: cloud.ScopeAll, Code: "Client.VolumeLimitExceeded", Message: "Volume limit exceeded"}},
		{ID: "fake-000002", Type: "m6i.large", State: cloud.Defunct, Tags: req.Tags, Note: "it was stopped"}}
	if diff := cmp.Diff(want, page.Instances); err != nil || diff != "" {
		t.Error(err, diff)
	}
	if sent := face.Requests("DescribeInstances")[0].Get("Filter.1.Value.1"); sent != `a\*\\` {
		t.Errorf("the filter %s would be taken for a pattern", sent)
	}
}

func TestAnInstanceWhoseRootDeviceWasGuessedWrongIsNotUsed(t *testing.T) {
	face := startFace(t, fake.Options{})
	face.Change(func(a *ec2face.Account) { a.Before = refuse("DescribeImages", "UnauthorizedOperation") })
	d, req := launchOf(t, oneType)
	for _, want := range []cloud.InstanceState{cloud.Defunct, cloud.Alive} {
		req.Token += "+"
		if instances, err := d.Launch(t.Context(), req); err != nil || instances[0].State != want {
			t.Errorf("got %+v, %v; want them %s", instances, err, want)
		}
	}
}

func refuse(action, code string) func(url.Values) error {
	return func(request url.Values) error {
		if request.Get("Action") == action {
			return ec2face.Refusal(code, "no")
		}
		return nil
	}
}
