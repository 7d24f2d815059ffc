package ec2

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/container"
)

// defaultRootDevice is the root device of most images.
const defaultRootDevice = "/dev/sda1"

// Launch implements [cloud.Driver] with one RunInstances request.
//
// If the image could not be looked up, Launch tries it anyway, so that users see
// EC2's own error if there is one. It then has to guess the image's root device.
// A wrong guess leaves the real root volume at its default size and unencrypted.
// Launch reports such instances as [cloud.Defunct], and uses the right device next time.
func (d *Driver) Launch(ctx context.Context, req cloud.LaunchRequest) ([]cloud.Instance, error) {
	input := d.runInstancesInput(req)
	reply, err := call(ctx, d, d.ec2.RunInstances, input)
	if err != nil {
		return nil, err
	}

	image := req.Offering.Image
	requestedRoot := *input.BlockDeviceMappings[0].DeviceName
	instances := make([]cloud.Instance, len(reply.Instances))
	for i, launched := range reply.Instances {
		instance := convertInstance(launched)
		instance.Tags = req.Tags // EC2's reply does not always include the tags.

		actualRoot := aws.ToString(launched.RootDeviceName)
		guessedWrong := image.RootDevice == "" && actualRoot != "" && actualRoot != requestedRoot
		if guessedWrong && instance.State == cloud.Alive {
			instance.State = cloud.Defunct
			instance.Note = fmt.Sprintf("the root device of %s is %s, which berth could not look up", image.ID, actualRoot)
			d.rememberRootDevice(image.ID, actualRoot)
		}
		instances[i] = instance
	}
	return instances, nil
}

// runInstancesInput builds the request for a launch. The same req must always
// give the same parameters, because EC2 refuses a repeated client token whose
// parameters differ.
func (d *Driver) runInstancesInput(req cloud.LaunchRequest) *ec2.RunInstancesInput {
	offering := req.Offering
	settings := d.config.Cloud.EC2
	tags := d.instanceTags(req.Tags)
	userData := base64.StdEncoding.EncodeToString([]byte(d.userData(req)))

	input := &ec2.RunInstancesInput{
		ClientToken:         &req.Token,
		MinCount:            aws.Int32(1),
		MaxCount:            aws.Int32(int32(req.Count)),
		InstanceType:        types.InstanceType(offering.Type),
		ImageId:             &offering.Image.ID,
		SubnetId:            nilIfZero(offering.Subnet),
		SecurityGroupIds:    settings.SecurityGroups,
		IamInstanceProfile:  instanceProfile(settings.InstanceProfile),
		UserData:            &userData,
		BlockDeviceMappings: []types.BlockDeviceMapping{d.rootVolumeMapping(offering)},
		TagSpecifications: []types.TagSpecification{
			{ResourceType: types.ResourceTypeInstance, Tags: tags},
			{ResourceType: types.ResourceTypeVolume, Tags: tags},
		},
		MetadataOptions: &types.InstanceMetadataOptionsRequest{
			HttpEndpoint:            types.InstanceMetadataEndpointStateEnabled,
			HttpTokens:              types.HttpTokensStateRequired,
			HttpPutResponseHopLimit: aws.Int32(int32(settings.MetadataHopLimit)),
		},
		// A node that cannot start powers itself off. That must terminate it, since
		// a stopped instance would go on costing money.
		InstanceInitiatedShutdownBehavior: types.ShutdownBehaviorTerminate,
	}
	if offering.Spot {
		input.InstanceMarketOptions = &types.InstanceMarketOptionsRequest{
			MarketType: types.MarketTypeSpot,
			SpotOptions: &types.SpotMarketOptions{
				SpotInstanceType:             types.SpotInstanceTypeOneTime,
				InstanceInterruptionBehavior: types.InstanceInterruptionBehaviorTerminate,
			},
		}
	}
	return input
}

func (d *Driver) rootVolumeMapping(offering cloud.Offering) types.BlockDeviceMapping {
	settings := d.config.Cloud.EC2.Volume
	return types.BlockDeviceMapping{
		DeviceName: new(d.rootDevice(offering.Image)),
		Ebs: &types.EbsBlockDevice{
			VolumeSize:          aws.Int32(int32(offering.Volume.Size / container.GiB)),
			VolumeType:          types.VolumeType(settings.Type),
			Iops:                nilIfZero(int32(settings.IOPS)),
			Throughput:          nilIfZero(int32(settings.Throughput)),
			Encrypted:           aws.Bool(true),
			KmsKeyId:            nilIfZero(settings.KMSKey),
			DeleteOnTermination: aws.Bool(true),
		},
	}
}

// rootDevice returns the image's root device if it is known, and otherwise a guess.
func (d *Driver) rootDevice(image cloud.Image) string {
	d.rootDevicesMu.Lock()
	defer d.rootDevicesMu.Unlock()
	return cmp.Or(image.RootDevice, d.rootDevices[image.ID], defaultRootDevice)
}

func (d *Driver) rememberRootDevice(imageID, device string) {
	d.rootDevicesMu.Lock()
	defer d.rootDevicesMu.Unlock()
	d.rootDevices[imageID] = device
}

// instanceTags merges berth's tags with the operator's, who may override only
// Name. They are sorted so that a repeated request is identical.
func (d *Driver) instanceTags(berthTags cloud.Tags) []types.Tag {
	values := map[string]string{"Name": berthTags.Cluster}
	maps.Copy(values, d.config.Cloud.EC2.Tags)
	values[clusterTag] = berthTags.Cluster
	values[identityTag] = berthTags.Identity
	values[launchTag] = strconv.FormatInt(berthTags.Launch, 10)

	var tags []types.Tag
	for _, key := range slices.Sorted(maps.Keys(values)) {
		tags = append(tags, types.Tag{Key: &key, Value: new(values[key])})
	}
	return tags
}

func instanceProfile(nameOrARN string) *types.IamInstanceProfileSpecification {
	switch {
	case nameOrARN == "":
		return nil
	case strings.HasPrefix(nameOrARN, "arn:"):
		return &types.IamInstanceProfileSpecification{Arn: &nameOrARN}
	default:
		return &types.IamInstanceProfileSpecification{Name: &nameOrARN}
	}
}
