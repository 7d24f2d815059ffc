package ec2face

import (
	"cmp"
	"context"
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	mostUserData   = 16 << 10
	mostTokenBytes = 64
	mostIDs        = 1000
)

var joinLine = regexp.MustCompile(`(?m)^BERTH_JOIN=(\S*)$`)

type instanceXML struct {
	ID         string   `xml:"instanceId"`
	Type       string   `xml:"instanceType"`
	State      string   `xml:"instanceState>name"`
	Reason     string   `xml:"stateReason>message,omitempty"`
	RootDevice string   `xml:"rootDeviceName,omitempty"`
	Tags       []tagXML `xml:"tagSet>item"`
}

type tagXML struct {
	Key   string `xml:"key"`
	Value string `xml:"value"`
}

type reservationXML struct {
	Instances []instanceXML `xml:"instancesSet>item"`
}

func toXML(i cloud.Instance) instanceXML {
	return instanceXML{ID: i.ID, Type: i.Type, Reason: i.Note,
		State: map[cloud.InstanceState]string{cloud.Alive: "running", cloud.Defunct: "stopped", cloud.Ending: "shutting-down", cloud.Terminated: "terminated"}[i.State],
		Tags:  []tagXML{{"berth:cluster", i.Tags.Cluster}, {"berth:identity", i.Tags.Identity}, {"berth:launch", strconv.FormatInt(i.Tags.Launch, 10)}}}
}

func (f *Face) run(ctx context.Context, request url.Values) ([]instanceXML, error) {
	req, err := f.readLaunch(request)
	if err != nil {
		return nil, err
	}
	parameters, repeated := f.tokens[req.Token]
	switch free := f.account.Subnets[req.Offering.Subnet].Addresses - f.using(req.Offering.Subnet); {
	case request.Get("DryRun") == "true":
		return nil, cmp.Or(f.Cloud.Describe(ctx), dryRun())
	case repeated && parameters != request.Encode():
		return nil, Refusal("IdempotentParameterMismatch", "Arguments on this idempotent request are inconsistent with arguments used in previous request(s).")
	case repeated || req.Offering.Subnet == "":
	case free <= 0:
		return nil, Refusal("InsufficientFreeAddressesInSubnet", "There are not enough free addresses in subnet '%s' to satisfy the requested number of instances.", req.Offering.Subnet)
	default:
		req.Count = min(req.Count, free)
	}
	instances, err := f.Cloud.Launch(ctx, req)
	if slices.ContainsFunc(f.Cloud.Machines(), func(m fake.Machine) bool { return m.Request.Token == req.Token }) {
		f.tokens[req.Token] = request.Encode()
	}
	var launched []instanceXML
	for _, instance := range instances {
		if instance.State == cloud.Terminated {
			return nil, Refusal("IdempotentInstanceTerminated", "The client token you have provided is associated with a terminated instance.")
		}
		described := toXML(instance)
		described.Tags, described.RootDevice = nil, f.account.Images[req.Offering.Image.ID].RootDevice
		launched = append(launched, described)
	}
	return launched, err
}

func dryRun() error {
	return Refusal("DryRunOperation", "Request would have succeeded, but DryRun flag is set.")
}

func (f *Face) using(subnet string) (addresses int) {
	for _, m := range f.Cloud.Machines() {
		if m.Ends.IsZero() && m.Request.Offering.Subnet == subnet {
			addresses++
		}
	}
	return addresses
}

func (f *Face) readLaunch(request url.Values) (req cloud.LaunchRequest, err error) {
	o := &req.Offering
	o.Type, o.Image.ID, o.Subnet = request.Get("InstanceType"), request.Get("ImageId"), request.Get("SubnetId")
	t, typeExists := f.account.Types[o.Type]
	image, imageExists := f.account.Images[o.Image.ID]
	subnet, subnetExists := f.account.Subnets[o.Subnet]
	userData, err := base64.StdEncoding.DecodeString(request.Get("UserData"))
	volume, _ := strconv.Atoi(request.Get("BlockDeviceMapping.1.Ebs.VolumeSize"))
	switch {
	case !typeExists:
		return req, Refusal("InvalidParameterValue", "Invalid value '%s' for InstanceType.", o.Type)
	case !imageExists:
		return req, noImage(o.Image.ID)
	case !subnetExists && o.Subnet != "":
		return req, Refusal("InvalidSubnetID.NotFound", "The subnet ID '%s' does not exist", o.Subnet)
	case image.Arch != t.Arch:
		return req, Refusal("InvalidParameterValue", "The architecture '%s' of the specified instance type does not match the architecture '%s' of the specified AMI.", t.Arch, image.Arch)
	case request.Get("BlockDeviceMapping.1.DeviceName") == image.RootDevice && volume < image.GiB:
		return req, Refusal("InvalidBlockDeviceMapping", "Volume of size %dGB is smaller than snapshot, expect size >= %dGB", volume, image.GiB)
	case err != nil || len(userData) > mostUserData || len(request.Get("ClientToken")) > mostTokenBytes:
		return req, Refusal("InvalidParameterValue", "The user data or the client token is too long, or malformed")
	}
	o.Zone, o.Family, o.Spot = subnet.Zone, t.Family, request.Get("InstanceMarketOptions.MarketType") == "spot"
	o.Size = container.Resources{CPUs: container.CPUs(t.CPUs) * container.CPU, Memory: container.Bytes(t.MemoryMiB) * container.MiB,
		Disk: container.Bytes(volume) * container.GiB, GPUs: t.GPUs}
	req.Token = subnet.Zone + "/" + request.Get("ClientToken") // in another zone, a token launches again
	req.Count, _ = strconv.Atoi(request.Get("MaxCount"))
	if line := joinLine.FindSubmatch(userData); line != nil {
		req.Join = string(line[1])
	}
	const tags = "TagSpecification.1.Tag"
	tag := func(key string) string {
		return request.Get(tags + "." + strconv.Itoa(slices.Index(items(request, tags, ".Key"), key)+1) + ".Value")
	}
	req.Tags = cloud.Tags{Cluster: tag("berth:cluster"), Identity: tag("berth:identity")}
	req.Tags.Launch, _ = strconv.ParseInt(tag("berth:launch"), 10, 64)
	return req, nil
}

func noImage(id string) error {
	return Refusal("InvalidAMIID.NotFound", "The image id '[%s]' does not exist", id)
}

// terminate ends nothing if it cannot end everything.
func (f *Face) terminate(ctx context.Context, request url.Values) error {
	ids, machines := items(request, "InstanceId", ""), f.Cloud.Machines()
	unknown := slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		return slices.ContainsFunc(machines, func(m fake.Machine) bool { return m.ID == id })
	})
	switch protected := slices.IndexFunc(ids, func(id string) bool { return slices.Contains(f.account.Protected, id) }); {
	case request.Get("DryRun") == "true":
		return dryRun()
	case len(ids) == 0 || len(ids) > mostIDs:
		return Refusal("InvalidParameterCombination", "From 1 to %d instances must be specified", mostIDs)
	case len(unknown) > 0:
		return Refusal("InvalidInstanceID.NotFound", "The instance IDs '%s' do not exist", strings.Join(unknown, ", "))
	case protected >= 0:
		return Refusal("OperationNotPermitted", "The instance '%s' may not be terminated. Modify its 'disableApiTermination' instance attribute and try again.", ids[protected])
	}
	return f.Cloud.Terminate(ctx, ids)
}

func (f *Face) list(ctx context.Context, request url.Values) (reservations []reservationXML, next string, err error) {
	clusters := filter(request, "tag:berth:cluster")
	if len(clusters) != 1 {
		return nil, "", Refusal("InvalidParameterValue", "This fake lists by one value of the tag berth:cluster")
	}
	page, err := f.Cloud.List(ctx, cloud.ListRequest{Cluster: clusters[0], Page: request.Get("NextToken"), Only: filter(request, "instance-id")})
	for _, instance := range page.Instances {
		reservations = append(reservations, reservationXML{[]instanceXML{toXML(instance)}})
	}
	return reservations, page.Next, err
}
