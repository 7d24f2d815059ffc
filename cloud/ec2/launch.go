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

// usualRoot is the root device of most images.
const usualRoot = "/dev/sda1"

// Launch implements [cloud.Driver].
//
// An image that EC2 would not describe is launched all the same, so that a
// refusal comes in the launch's own words. Its root device is then a guess.
// If the reply shows the guess wrong, the instances have a root volume that is
// neither sized nor encrypted: they are defunct, and the next launch knows better.
func (d *Driver) Launch(ctx context.Context, req cloud.LaunchRequest) ([]cloud.Instance, error) {
	input := d.runInput(req)
	reply, err := call(ctx, d, d.ec2.RunInstances, input)
	if err != nil {
		return nil, err
	}
	image, mapped := req.Offering.Image, *input.BlockDeviceMappings[0].DeviceName
	instances := make([]cloud.Instance, len(reply.Instances))
	for i, launched := range reply.Instances {
		instance := instanceOf(launched)
		instance.Tags = req.Tags // the reply need not repeat them
		if root := aws.ToString(launched.RootDeviceName); image.RootDevice == "" && root != "" && root != mapped && instance.State == cloud.Alive {
			instance.State, instance.Note = cloud.Defunct, fmt.Sprintf("the root device of %s is %s, which berth could not look up", image.ID, root)
			d.mu.Lock()
			d.roots[image.ID] = root
			d.mu.Unlock()
		}
		instances[i] = instance
	}
	return instances, nil
}

// runInput is the same whenever req is, as its token requires.
func (d *Driver) runInput(req cloud.LaunchRequest) *ec2.RunInstancesInput {
	o, settings, tags := req.Offering, d.config.Cloud.EC2, d.tagsFor(req.Tags)
	input := &ec2.RunInstancesInput{
		ClientToken:         &req.Token,
		MinCount:            aws.Int32(1),
		MaxCount:            aws.Int32(int32(req.Count)),
		InstanceType:        types.InstanceType(o.Type),
		ImageId:             &o.Image.ID,
		SubnetId:            optional(o.Subnet),
		SecurityGroupIds:    settings.SecurityGroups,
		IamInstanceProfile:  profile(settings.InstanceProfile),
		UserData:            new(base64.StdEncoding.EncodeToString([]byte(d.userData(req)))),
		BlockDeviceMappings: []types.BlockDeviceMapping{d.rootVolume(o)},
		TagSpecifications: []types.TagSpecification{
			{ResourceType: types.ResourceTypeInstance, Tags: tags}, {ResourceType: types.ResourceTypeVolume, Tags: tags}},
		MetadataOptions: &types.InstanceMetadataOptionsRequest{HttpEndpoint: types.InstanceMetadataEndpointStateEnabled,
			HttpTokens: types.HttpTokensStateRequired, HttpPutResponseHopLimit: aws.Int32(int32(settings.MetadataHopLimit))},
		// A node that gives up powers itself off, and that must not leave it stopped.
		InstanceInitiatedShutdownBehavior: types.ShutdownBehaviorTerminate,
	}
	if o.Spot {
		input.InstanceMarketOptions = &types.InstanceMarketOptionsRequest{MarketType: types.MarketTypeSpot, SpotOptions: &types.SpotMarketOptions{
			SpotInstanceType: types.SpotInstanceTypeOneTime, InstanceInterruptionBehavior: types.InstanceInterruptionBehaviorTerminate}}
	}
	return input
}

func (d *Driver) rootVolume(o cloud.Offering) types.BlockDeviceMapping {
	d.mu.Lock()
	defer d.mu.Unlock()
	v := d.config.Cloud.EC2.Volume
	return types.BlockDeviceMapping{DeviceName: new(cmp.Or(o.Image.RootDevice, d.roots[o.Image.ID], usualRoot)), Ebs: &types.EbsBlockDevice{
		VolumeSize: aws.Int32(int32(o.Volume.Size / container.GiB)), VolumeType: types.VolumeType(v.Type),
		Iops: optional(int32(v.IOPS)), Throughput: optional(int32(v.Throughput)),
		Encrypted: aws.Bool(true), KmsKeyId: optional(v.KMSKey), DeleteOnTermination: aws.Bool(true)}}
}

func (d *Driver) tagsFor(ours cloud.Tags) []types.Tag {
	all := map[string]string{"Name": ours.Cluster}
	maps.Copy(all, d.config.Cloud.EC2.Tags)
	all[clusterTag], all[identityTag], all[launchTag] = ours.Cluster, ours.Identity, strconv.FormatInt(ours.Launch, 10)
	var tags []types.Tag
	for _, key := range slices.Sorted(maps.Keys(all)) {
		tags = append(tags, types.Tag{Key: &key, Value: new(all[key])})
	}
	return tags
}

func profile(name string) *types.IamInstanceProfileSpecification {
	switch {
	case name == "":
		return nil
	case strings.HasPrefix(name, "arn:"):
		return &types.IamInstanceProfileSpecification{Arn: &name}
	default:
		return &types.IamInstanceProfileSpecification{Name: &name}
	}
}
