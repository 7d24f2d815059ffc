package ec2face

import (
	"context"
	"net/url"
)

// describe handles the EC2 actions that read the account's types, images, subnets and spot prices.
func (f *Face) describe(ctx context.Context, request url.Values) (reply, error) {
	if err := f.Cloud.Describe(ctx); err != nil {
		return reply{}, err
	}

	action := request.Get("Action")
	switch action {
	case "DescribeInstanceTypes":
		return f.describeInstanceTypes(request)
	case "DescribeInstanceTypeOfferings":
		return f.describeInstanceTypeOfferings(request), nil
	case "DescribeImages":
		return f.describeImages(request)
	case "DescribeSubnets":
		return f.describeSubnets(request), nil
	case "DescribeSpotPriceHistory":
		return f.describeSpotPriceHistory(request), nil
	default:
		return reply{}, Refusal("InvalidAction", "The action %s is not valid for this web service.", action)
	}
}

func (f *Face) describeImages(request url.Values) (reply, error) {
	var body reply
	for _, id := range listValues(request, "ImageId", "") {
		image, ok := f.account.Images[id]
		if !ok {
			return reply{}, imageNotFound(id)
		}
		body.Images = append(body.Images, imageXML{
			ID:         id,
			Arch:       image.Arch,
			RootDevice: image.RootDevice,
			Device:     image.RootDevice,
			GiB:        image.GiB,
		})
	}
	return body, nil
}

func imageNotFound(id string) error {
	return Refusal("InvalidAMIID.NotFound", "The image id '[%s]' does not exist", id)
}

func (f *Face) describeSubnets(request url.Values) reply {
	var body reply
	for _, id := range filterValues(request, "subnet-id") {
		if subnet, ok := f.account.Subnets[id]; ok {
			body.Subnets = append(body.Subnets, subnetXML{ID: id, Zone: subnet.Zone, FreeAddresses: f.freeAddresses(id)})
		}
	}
	return body
}

// freeAddresses counts an address as free as soon as its instance is told to terminate.
func (f *Face) freeAddresses(subnetID string) int {
	free := f.account.Subnets[subnetID].Addresses
	for _, m := range f.Cloud.Machines() {
		if m.Ends.IsZero() && m.Request.Offering.Subnet == subnetID {
			free--
		}
	}
	return free
}
