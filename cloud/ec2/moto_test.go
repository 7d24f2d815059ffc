package ec2_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	ssmtypes "github.com/aws/aws-sdk-go-v2/service/ssm/types"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/cloudtest"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

const motoSettings = `
cloud: {driver: ec2, ec2: {image_id: %s, subnets: [%s], tags: {team: a}}}
instance_types: [{name: m6i.xlarge, price: 0.192}, {name: g5g.16xlarge, price: 2.744}]`

// moto is an independent emulator of AWS. It can catch a misreading of the wire
// format that the driver and berth's own fake would share.
func TestDriverOnMoto(t *testing.T) {
	realpart.UseAWS(t, realpart.StartMoto(t))
	ctx := t.Context()
	awsConfig, err := awsconfig.LoadDefaultConfig(ctx)
	must(t, err)
	moto := sdk.NewFromConfig(awsConfig)

	subnets, err := moto.DescribeSubnets(ctx, &sdk.DescribeSubnetsInput{})
	must(t, err)
	subnet := subnets.Subnets[0]
	image, err := moto.RegisterImage(ctx, &sdk.RegisterImageInput{Name: new("linux")})
	must(t, err)

	settings := fmt.Sprintf(motoSettings, *image.ImageId, *subnet.SubnetId)
	d := newDriver(t, settings, nil)
	catalog, err := refresh(t, d)
	must(t, err)
	onDemand := catalog.Offerings[0]
	spot := catalog.Offerings[1]
	gpu := catalog.Offerings[len(catalog.Offerings)-1]

	t.Run("lookups", func(t *testing.T) {
		expectEqual(t, "CPUs", onDemand.Size.CPUs, 4*container.CPU)
		expectEqual(t, "memory", onDemand.Size.Memory, 16*container.GiB)
		expectEqual(t, "architecture", onDemand.Arch, container.AMD64)
		expectEqual(t, "zone", onDemand.Zone, *subnet.AvailabilityZone)
		expectEqual(t, "root device is known", onDemand.Image.RootDevice != "", true)
		expectEqual(t, "second offering is spot", spot.Spot, true)
		expectEqual(t, "GPUs", gpu.Size.GPUs, 2)
		expectEqual(t, "architecture of the GPU type", gpu.Arch, container.ARM64)
	})
	t.Run("images in SSM", func(t *testing.T) { checkImagesInSSM(t, ssm.NewFromConfig(awsConfig), *image.ImageId) })
	t.Run("a quota that moto lacks is an error, and not zero", func(t *testing.T) {
		noRateLimit := func(_ cloud.Op, call func(context.Context) error) error { return call(ctx) }
		if quota, err := d.LookUpQuota(noRateLimit, "L-1216C47A"); err == nil {
			t.Errorf("got %+v, want an error", quota)
		}
	})
	t.Run("conformance suite", func(t *testing.T) {
		cloudtest.RunBasics(t, func(t *testing.T) cloudtest.Subject {
			return cloudtest.Subject{
				Open:     func() cloud.Driver { return newDriver(t, settings, nil) },
				Offering: onDemand,
				Pass:     time.Sleep,
			}
		})
	})
	t.Run("launch parameters take effect", func(t *testing.T) {
		launched, err := d.Launch(ctx, cloud.LaunchRequest{
			Token:    "t",
			Offering: spot.WithDisk(200 * container.GiB),
			Count:    1,
			Tags:     cloud.Tags{Cluster: "z"},
			Join:     "berth1.abc",
		})
		must(t, err)
		checkLaunchedInstance(t, moto, launched[0].ID, *subnet.SubnetId)
	})
	t.Run("an unknown ID is named as the culprit", func(t *testing.T) {
		got := cloud.Classify(d.Terminate(ctx, []string{"i-0123456789abcdef0"}))
		expectEqual(t, "code", got.Code, "InvalidInstanceID.NotFound")
		expectEqual(t, "culprits", len(got.Culprits), 1)
	})
}

// checkImagesInSSM relies on moto's copy of AWS's public parameters, which shows that the stock names are real.
func checkImagesInSSM(t *testing.T, moto *ssm.Client, ownImage string) {
	_, err := moto.PutParameter(t.Context(), &ssm.PutParameterInput{
		Name:  new("/images/own"),
		Type:  ssmtypes.ParameterTypeString,
		Value: &ownImage,
	})
	must(t, err)

	// This moto has no default images, so their lookups fail.
	catalog, _ := refresh(t, newDriver(t, `
cloud: {driver: ec2}
instance_types:
  - {name: m6i.large, cpus: 2, memory: 8GiB, price: 1, spot_price: 1}
  - {name: m7g.large, cpus: 2, memory: 8GiB, price: 1, spot_price: 1}
  - {name: g5.xlarge, cpus: 4, memory: 16GiB, gpus: 1, price: 1, spot_price: 1}
  - {name: c6i.large, cpus: 2, memory: 4GiB, price: 1, spot_price: 1, image_id: "resolve:ssm:/images/own:1"}`, nil))

	images := imagesOf(catalog)
	expectEqual(t, "the account's own image", images["c6i.large"], ownImage)
	distinct := map[string]bool{}
	for _, id := range images {
		if strings.HasPrefix(id, "ami-") {
			distinct[id] = true
		}
	}
	if len(distinct) != 4 {
		t.Errorf("want a different image for each of the four types, got %v", images)
	}
}

// checkLaunchedInstance reads an instance, its volume and its user data back from moto.
func checkLaunchedInstance(t *testing.T, moto *sdk.Client, id, subnetID string) {
	ctx := t.Context()
	described, err := moto.DescribeInstances(ctx, &sdk.DescribeInstancesInput{InstanceIds: []string{id}})
	must(t, err)
	instance := described.Reservations[0].Instances[0]
	expectEqual(t, "market", instance.InstanceLifecycle, types.InstanceLifecycleTypeSpot)
	expectEqual(t, "subnet", *instance.SubnetId, subnetID)
	expectEqual(t, "metadata tokens", instance.MetadataOptions.HttpTokens, types.HttpTokensStateRequired)
	expectEqual(t, "metadata hop limit", *instance.MetadataOptions.HttpPutResponseHopLimit, 1)
	expectEqual(t, "instance tags", len(instance.Tags), 5)

	volumeID := *instance.BlockDeviceMappings[0].Ebs.VolumeId
	volumes, err := moto.DescribeVolumes(ctx, &sdk.DescribeVolumesInput{VolumeIds: []string{volumeID}})
	must(t, err)
	volume := volumes.Volumes[0]
	expectEqual(t, "volume size", *volume.Size, 234)
	expectEqual(t, "volume is encrypted", *volume.Encrypted, true)
	expectEqual(t, "volume tags", len(volume.Tags), 5)

	attribute, err := moto.DescribeInstanceAttribute(ctx, &sdk.DescribeInstanceAttributeInput{
		InstanceId: &id,
		Attribute:  "userData",
	})
	must(t, err)
	script, err := base64.StdEncoding.DecodeString(aws.ToString(attribute.UserData.Value))
	must(t, err)
	if !strings.Contains(string(script), "\nBERTH_JOIN=berth1.abc\n") {
		t.Errorf("the user data lacks the join value:\n%s", script)
	}
}
