package ec2_test

import (
	"encoding/base64"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/ec2"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/cloud/fake/ec2face"
	"github.com/berth-dispatch/berth/lib/container"
)

// wantLaunchParameters is every parameter of the request in TestLaunchParameters, except the user data.
const wantLaunchParameters = `
	Action=RunInstances Version=2016-11-15 ClientToken=token MinCount=1 MaxCount=2
	InstanceType=m6i.large ImageId=ami-x86 SubnetId=subnet-a SecurityGroupId.1=sg-1 IamInstanceProfile.Name=nodes
	InstanceInitiatedShutdownBehavior=terminate

	MetadataOptions.HttpEndpoint=enabled
	MetadataOptions.HttpTokens=required
	MetadataOptions.HttpPutResponseHopLimit=1

	InstanceMarketOptions.MarketType=spot
	InstanceMarketOptions.SpotOptions.SpotInstanceType=one-time
	InstanceMarketOptions.SpotOptions.InstanceInterruptionBehavior=terminate

	BlockDeviceMapping.1.DeviceName=/dev/xvda
	BlockDeviceMapping.1.Ebs.VolumeSize=567
	BlockDeviceMapping.1.Ebs.VolumeType=gp3
	BlockDeviceMapping.1.Ebs.Throughput=250
	BlockDeviceMapping.1.Ebs.Encrypted=true
	BlockDeviceMapping.1.Ebs.KmsKeyId=alias/k
	BlockDeviceMapping.1.Ebs.DeleteOnTermination=true

	TagSpecification.1.ResourceType=instance
	TagSpecification.1.Tag.1.Key=Name           TagSpecification.1.Tag.1.Value=c
	TagSpecification.1.Tag.2.Key=berth:cluster  TagSpecification.1.Tag.2.Value=c
	TagSpecification.1.Tag.3.Key=berth:identity TagSpecification.1.Tag.3.Value=i
	TagSpecification.1.Tag.4.Key=berth:launch   TagSpecification.1.Tag.4.Value=7
	TagSpecification.1.Tag.5.Key=team           TagSpecification.1.Tag.5.Value=a&b=c

	TagSpecification.2.ResourceType=volume
	TagSpecification.2.Tag.1.Key=Name           TagSpecification.2.Tag.1.Value=c
	TagSpecification.2.Tag.2.Key=berth:cluster  TagSpecification.2.Tag.2.Value=c
	TagSpecification.2.Tag.3.Key=berth:identity TagSpecification.2.Tag.3.Value=i
	TagSpecification.2.Tag.4.Key=berth:launch   TagSpecification.2.Tag.4.Value=7
	TagSpecification.2.Tag.5.Key=team           TagSpecification.2.Tag.5.Value=a&b=c`

func TestLaunchParameters(t *testing.T) {
	server := startFakeEC2(t, fake.Options{})
	d, req := prepareLaunch(t, `
cloud:
  driver: ec2
  ec2:
    image_id: ami-x86
    subnets: [subnet-a]
    security_groups: [sg-1]
    instance_profile: nodes
    tags: {team: "a&b=c"}
    volume: {size: 50GB, throughput: 250, kms_key: alias/k}
instance_types: [{name: m6i.large}]`)
	req.Offering = req.Offering.WithDisk(500 * container.GiB)
	req.Offering.Spot = true
	_, err := d.Launch(t.Context(), req)
	must(t, err)

	got := server.Requests("RunInstances")[0]
	script, err := base64.StdEncoding.DecodeString(got.Get("UserData"))
	must(t, err)
	if !strings.Contains(string(script), "\nBERTH_JOIN=berth1.abc\n") {
		t.Errorf("the user data lacks the join value:\n%s", script)
	}
	got.Del("UserData")

	want := url.Values{}
	for parameter := range strings.FieldsSeq(wantLaunchParameters) {
		name, value, _ := strings.Cut(parameter, "=")
		want.Set(name, value)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestErrorCodesAreClassifiedAndNeverRetried(t *testing.T) {
	server := startFakeEC2(t, fake.Options{})
	plainDriver, req := prepareLaunch(t, oneTypeSettings)
	t.Setenv("AWS_MAX_ATTEMPTS", "5") // Not even this may turn the SDK's retries on.
	driverWithRetrySetting := newDriver(t, oneTypeSettings, nil)

	for codes, want := range map[string]cloud.Error{
		"RequestLimitExceeded": {
			Class: cloud.Throttled},
		"VcpuLimitExceeded InstanceLimitExceeded MaxSpotInstanceCountExceeded": {
			Class: cloud.Quota, Scope: cloud.ScopeFamily},
		"VolumeLimitExceeded NetworkInterfaceLimitExceeded": {
			Class: cloud.Quota, Scope: cloud.ScopeAll},
		"InsufficientInstanceCapacity UnfulfillableCapacity SpotMaxPriceTooLow": {
			Class: cloud.NoCapacity, Scope: cloud.ScopeTypeInZoneAndMarket},
		"InsufficientFreeAddressesInSubnet": {
			Class: cloud.NoCapacity, Scope: cloud.ScopeSubnet},
		"Unsupported": {
			Class: cloud.Misconfigured, Scope: cloud.ScopeTypeInZone, Lasting: true},
		"AuthFailure UnauthorizedOperation InvalidClientTokenId RequestExpired OptInRequired Blocked": {
			Class: cloud.Misconfigured, Scope: cloud.ScopeAll},
		"AuthFailure.ServiceLinkedRoleCreationNotPermitted": {
			Class: cloud.Misconfigured, Scope: cloud.ScopeMarket},
		"InvalidAMIID.NotFound InvalidAMIID.Malformed": {
			Class: cloud.Misconfigured, Scope: cloud.ScopeImage},
		"InvalidParameterValue InvalidParameterCombination NeverHeardOfLimitExceeded": {
			Class: cloud.Misconfigured, Scope: cloud.ScopeOffering},
		"InternalError ServiceUnavailable Unavailable IdempotentParameterMismatch": {
			Class: cloud.OutcomeUnknown},
	} {
		for code := range strings.FieldsSeq(codes) {
			server.Change(func(a *ec2face.Account) {
				a.Before = func(url.Values) error {
					return ec2face.Refusal(code, "Its own words. Encoded authorization failure message: x")
				}
			})
			want.Code = code
			want.Message = "Its own words."

			for _, d := range []*ec2.Driver{plainDriver, driverWithRetrySetting} {
				before := len(server.Requests(""))
				_, err := d.Launch(t.Context(), req)
				if diff := cmp.Diff(&want, cloud.Classify(err)); diff != "" {
					t.Errorf("%s: %s", code, diff)
				}
				if sent := len(server.Requests("")) - before; sent != 1 {
					t.Errorf("%s took %d requests, want 1", code, sent)
				}
			}
		}
	}
}

// Missing credentials must not look like a lost reply, or the dispatcher would
// search listings for instances that cannot exist.
func TestMissingCredentialsAreARefusal(t *testing.T) {
	server := startFakeEC2(t, fake.Options{})
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	_, err := newDriver(t, oneTypeSettings, nil).Launch(t.Context(), cloud.LaunchRequest{Count: 1})

	if refusal := cloud.Classify(err); refusal.Class != cloud.Misconfigured || refusal.Scope != cloud.ScopeAll {
		t.Errorf("got %+v, want Misconfigured with ScopeAll", refusal)
	}
	if requests := server.Requests(""); len(requests) > 0 {
		t.Errorf("the driver sent %v", requests)
	}
}

func TestRefusedTerminationNamesItsCulprits(t *testing.T) {
	server := startFakeEC2(t, fake.Options{})
	d, req := prepareLaunch(t, oneTypeSettings)
	_, err := d.Launch(t.Context(), req)
	must(t, err)
	server.Change(func(a *ec2face.Account) { a.Protected = []string{"fake-000002"} })

	for _, test := range []struct{ ids, want []string }{
		{ids: []string{"fake-000001", "fake-00000", "i-x"}, want: []string{"fake-00000", "i-x"}},
		{ids: []string{"fake-000001", "fake-000002"}, want: []string{"fake-000002"}},
	} {
		got := cloud.Classify(d.Terminate(t.Context(), test.ids))
		if !slices.Equal(got.Culprits, test.want) {
			t.Errorf("terminating %v gave %+v, want the culprits %v", test.ids, got, test.want)
		}
	}
}

func TestListingSaysWhyAnInstanceIsNotAlive(t *testing.T) {
	server := startFakeEC2(t, fake.Options{})
	d, req := prepareLaunch(t, oneTypeSettings)
	req.Tags.Cluster = `a*\`
	_, err := d.Launch(t.Context(), req)
	must(t, err)
	server.Cloud.Kill("fake-000001", "Client.VolumeLimitExceeded: Volume limit exceeded")
	server.Cloud.Stop("fake-000002")

	page, err := d.List(t.Context(), cloud.ListRequest{Cluster: req.Tags.Cluster})
	must(t, err)
	want := []cloud.Instance{
		{
			ID:    "fake-000001",
			Type:  "m6i.large",
			State: cloud.Terminated,
			Tags:  req.Tags,
			Note:  "Client.VolumeLimitExceeded: Volume limit exceeded",
			Refusal: &cloud.Error{
				Class:   cloud.Quota,
				Scope:   cloud.ScopeAll,
				Code:    "Client.VolumeLimitExceeded",
				Message: "Volume limit exceeded",
			},
		},
		{ID: "fake-000002", Type: "m6i.large", State: cloud.Defunct, Tags: req.Tags, Note: "it was stopped"},
	}
	if diff := cmp.Diff(want, page.Instances); diff != "" {
		t.Error(diff)
	}
	if sent := server.Requests("DescribeInstances")[0].Get("Filter.1.Value.1"); sent != `a\*\\` {
		t.Errorf("the filter %s has unescaped wildcards", sent)
	}
}

// When the image cannot be looked up, the first launch guesses the root device
// wrongly. The second launch uses what the first one revealed.
func TestInstanceWithWrongRootDeviceIsNotUsed(t *testing.T) {
	server := startFakeEC2(t, fake.Options{})
	refuseAction(server, "DescribeImages", "UnauthorizedOperation")
	d, req := prepareLaunch(t, oneTypeSettings)

	for _, want := range []cloud.InstanceState{cloud.Defunct, cloud.Alive} {
		req.Token += "+"
		instances, err := d.Launch(t.Context(), req)
		if err != nil || instances[0].State != want {
			t.Errorf("got %+v, %v; want them %s", instances, err, want)
		}
	}
}
