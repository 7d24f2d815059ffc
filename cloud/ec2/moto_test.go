package ec2_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/cloudtest"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

func TestDriverOnMoto(t *testing.T) {
	realpart.UseAWS(t, realpart.StartMoto(t))
	ctx := t.Context()
	account, err := awsconfig.LoadDefaultConfig(ctx)
	must(t, err)
	moto := sdk.NewFromConfig(account)
	subnets, err := moto.DescribeSubnets(ctx, &sdk.DescribeSubnetsInput{})
	must(t, err)
	image, err := moto.RegisterImage(ctx, &sdk.RegisterImageInput{Name: new("stock")})
	must(t, err)
	subnet := subnets.Subnets[0]
	settings := fmt.Sprintf("cloud: {driver: ec2, ec2: {image_id: %s, subnets: [%s], tags: {team: a}}}\n", *image.ImageId, *subnet.SubnetId) +
		"instance_types: [{name: m6i.xlarge, price: 0.192}, {name: g5g.16xlarge, price: 2.744}]"
	d := open(t, settings, nil)
	catalog, err := survey(t, d)
	must(t, err)
	onDemand, spot, gpu := catalog.Offerings[0], catalog.Offerings[1], catalog.Offerings[len(catalog.Offerings)-1]

	t.Run("look-ups", func(t *testing.T) {
		if o := onDemand; o.Size.CPUs != 4*container.CPU || o.Size.Memory != 16*container.GiB || o.Arch != container.AMD64 ||
			o.Zone != *subnet.AvailabilityZone || o.Image.RootDevice == "" || !spot.Spot || gpu.Size.GPUs != 2 || gpu.Arch != container.ARM64 {
			t.Errorf("got %v", describe(catalog))
		}
	})
	t.Run("suite", func(t *testing.T) {
		cloudtest.RunBasics(t, func(t *testing.T) cloudtest.Subject {
			return cloudtest.Subject{Open: func() cloud.Driver { return open(t, settings, nil) }, Offering: onDemand, Pass: time.Sleep}
		})
	})
	t.Run("it reads a launch as it is meant", func(t *testing.T) {
		launched, err := d.Launch(ctx, cloud.LaunchRequest{Token: "t", Offering: spot.WithDisk(200 * container.GiB), Count: 1, Join: "berth1.abc", Tags: cloud.Tags{Cluster: "z"}})
		must(t, err)
		described, err := moto.DescribeInstances(ctx, &sdk.DescribeInstancesInput{InstanceIds: []string{launched[0].ID}})
		must(t, err)
		instance := described.Reservations[0].Instances[0]
		volumes, err := moto.DescribeVolumes(ctx, &sdk.DescribeVolumesInput{VolumeIds: []string{*instance.BlockDeviceMappings[0].Ebs.VolumeId}})
		must(t, err)
		attribute, err := moto.DescribeInstanceAttribute(ctx, &sdk.DescribeInstanceAttributeInput{InstanceId: instance.InstanceId, Attribute: "userData"})
		must(t, err)
		script, _ := base64.StdEncoding.DecodeString(aws.ToString(attribute.UserData.Value))
		volume := volumes.Volumes[0]
		got := fmt.Sprintln(instance.InstanceLifecycle, *instance.SubnetId, instance.MetadataOptions.HttpTokens, *instance.MetadataOptions.HttpPutResponseHopLimit,
			len(instance.Tags), *volume.Size, *volume.Encrypted, len(volume.Tags), strings.Contains(string(script), "\nBERTH_JOIN=berth1.abc\n"))
		if want := fmt.Sprintln("spot", *subnet.SubnetId, "required 1 5 234 true 5 true"); got != want {
			t.Errorf("got %swant %s", got, want)
		}
	})
	t.Run("an unknown id is named", func(t *testing.T) {
		if got := cloud.Classify(d.Terminate(ctx, []string{"i-0123456789abcdef0"})); got.Code != "InvalidInstanceID.NotFound" || len(got.Culprits) != 1 {
			t.Errorf("got %+v", got)
		}
	})
}
