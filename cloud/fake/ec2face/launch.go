package ec2face

import (
	"context"
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strconv"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/lib/container"
)

// EC2's limits on a launch.
const (
	maxUserDataBytes    = 16 << 10
	maxClientTokenBytes = 64
)

// joinPattern finds the join value in the user data. The server never runs the
// script, so a test starts the agents itself with that value.
var joinPattern = regexp.MustCompile(`(?m)^BERTH_JOIN=(\S*)$`)

func (f *Face) runInstances(ctx context.Context, request url.Values) (reply, error) {
	if err := f.validateLaunch(request); err != nil {
		return reply{}, err
	}
	req, err := f.parseLaunch(request)
	if err != nil {
		return reply{}, err
	}
	if isDryRun(request) {
		if err := f.Cloud.Describe(ctx); err != nil {
			return reply{}, err
		}
		return reply{}, dryRunPassed()
	}

	original, isRepeat := f.launchParameters[req.Token]
	if isRepeat && original != request.Encode() {
		return reply{}, Refusal("IdempotentParameterMismatch",
			"Arguments on this idempotent request are inconsistent with arguments used in previous request(s).")
	}
	if subnet := req.Offering.Subnet; subnet != "" && !isRepeat {
		free := f.freeAddresses(subnet)
		if free <= 0 {
			return reply{}, Refusal("InsufficientFreeAddressesInSubnet",
				"There are not enough free addresses in subnet '%s' to satisfy the requested number of instances.", subnet)
		}
		req.Count = min(req.Count, free)
	}

	// A launch whose reply is lost returns an error and still creates instances.
	// So the machines, and not the error, show whether the token has been used.
	instances, err := f.Cloud.Launch(ctx, req)
	if slices.ContainsFunc(f.Cloud.Machines(), func(m fake.Machine) bool { return m.Request.Token == req.Token }) {
		f.launchParameters[req.Token] = request.Encode()
	}
	if err != nil {
		return reply{}, err
	}
	return launchReply(instances, f.account.Images[req.Offering.Image.ID])
}

func launchReply(instances []cloud.Instance, image Image) (reply, error) {
	var body reply
	for _, instance := range instances {
		if instance.State == cloud.Terminated {
			return reply{}, Refusal("IdempotentInstanceTerminated",
				"The client token you have provided is associated with a terminated instance.")
		}
		described := toXML(instance)
		described.Tags = nil // EC2 does not promise to include the tags in this reply.
		described.RootDevice = image.RootDevice
		body.Instances = append(body.Instances, described)
	}
	return body, nil
}

func dryRunPassed() error {
	return Refusal("DryRunOperation", "Request would have succeeded, but DryRun flag is set.")
}

// validateLaunch checks that a launch's type, image, subnet and volume exist and go together.
func (f *Face) validateLaunch(request url.Values) error {
	typeName := request.Get("InstanceType")
	instanceType, ok := f.account.Types[typeName]
	if !ok {
		return Refusal("InvalidParameterValue", "Invalid value '%s' for InstanceType.", typeName)
	}

	imageID := request.Get("ImageId")
	image, ok := f.account.Images[imageID]
	if !ok {
		return imageNotFound(imageID)
	}

	subnetID := request.Get("SubnetId")
	if _, ok := f.account.Subnets[subnetID]; !ok && subnetID != "" {
		return Refusal("InvalidSubnetID.NotFound", "The subnet ID '%s' does not exist", subnetID)
	}

	if image.Arch != instanceType.Arch {
		return Refusal("InvalidParameterValue",
			"The architecture '%s' of the specified instance type does not match the architecture '%s' of the specified AMI.",
			instanceType.Arch, image.Arch)
	}

	mapsRootDevice := request.Get("BlockDeviceMapping.1.DeviceName") == image.RootDevice
	if gib := volumeGiB(request); mapsRootDevice && gib < image.GiB {
		return Refusal("InvalidBlockDeviceMapping",
			"Volume of size %dGB is smaller than snapshot, expect size >= %dGB", gib, image.GiB)
	}
	return nil
}

// parseLaunch converts the parameters of RunInstances into a request to the fake cloud.
func (f *Face) parseLaunch(request url.Values) (cloud.LaunchRequest, error) {
	clientToken := request.Get("ClientToken")
	userData, err := base64.StdEncoding.DecodeString(request.Get("UserData"))
	if err != nil || len(userData) > maxUserDataBytes || len(clientToken) > maxClientTokenBytes {
		return cloud.LaunchRequest{}, Refusal("InvalidParameterValue",
			"The user data or the client token is too long, or malformed")
	}

	offering := f.parseOffering(request)
	count, _ := strconv.Atoi(request.Get("MaxCount"))
	launchID, _ := strconv.ParseInt(tagValue(request, launchTag), 10, 64)
	req := cloud.LaunchRequest{
		// EC2's idempotency is per zone: the same token launches again in another one.
		Token:    offering.Zone + "/" + clientToken,
		Offering: offering,
		Count:    count,
		Tags: cloud.Tags{
			Cluster:  tagValue(request, clusterTag),
			Identity: tagValue(request, identityTag),
			Launch:   launchID,
		},
	}
	if match := joinPattern.FindSubmatch(userData); match != nil {
		req.Join = string(match[1])
	}
	return req, nil
}

func (f *Face) parseOffering(request url.Values) cloud.Offering {
	typeName := request.Get("InstanceType")
	subnetID := request.Get("SubnetId")
	instanceType := f.account.Types[typeName]
	return cloud.Offering{
		Type:   typeName,
		Zone:   f.account.Subnets[subnetID].Zone,
		Subnet: subnetID,
		Spot:   request.Get("InstanceMarketOptions.MarketType") == "spot",
		Family: instanceType.Family,
		Size: container.Resources{
			CPUs:   container.CPUs(instanceType.CPUs) * container.CPU,
			Memory: container.Bytes(instanceType.MemoryMiB) * container.MiB,
			Disk:   container.Bytes(volumeGiB(request)) * container.GiB,
			GPUs:   instanceType.GPUs,
		},
		Image: cloud.Image{ID: request.Get("ImageId")},
	}
}

// volumeGiB returns the size of a launch's first volume, or 0 if it has none.
func volumeGiB(request url.Values) int {
	gib, _ := strconv.Atoi(request.Get("BlockDeviceMapping.1.Ebs.VolumeSize"))
	return gib
}
