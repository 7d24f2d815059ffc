package ec2face

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
)

// describe handles the EC2 actions that read the account's types, images, subnets and spot prices.
func (f *Face) describe(ctx context.Context, request url.Values) (reply, error) {
	if err := f.Cloud.Describe(ctx); err != nil {
		return reply{}, err
	}

	action := request.Get("Action")
	switch action {
	case "DescribeInstanceTypes":
		return f.describeInstanceTypes(request), nil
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

// describeInstanceTypes returns at most one type on each page. EC2 too may return
// short or empty pages when it applies a filter, and the driver must read them all.
func (f *Face) describeInstanceTypes(request url.Values) reply {
	names := filterValues(request, "instance-type")
	i, _ := strconv.Atoi(request.Get("NextToken")) // The first page has no token, which gives 0.

	var body reply
	if t, ok := f.account.Types[names[i]]; ok {
		body.Types = []typeXML{{Name: names[i], CPUs: t.CPUs, MemoryMiB: t.MemoryMiB, Arch: t.Arch, GPUs: t.GPUs}}
	}
	if i+1 < len(names) {
		body.NextToken = strconv.Itoa(i + 1)
	}
	return body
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

func (f *Face) describeSpotPriceHistory(request url.Values) reply {
	var body reply
	for _, name := range listValues(request, "InstanceType", "") {
		for zone, price := range f.account.Types[name].SpotPrices {
			body.SpotPrices = append(body.SpotPrices, spotPriceXML{Type: name, Zone: zone, Price: price})
		}
	}
	return body
}

// productTemplate is a Price List document, given an instance type and its hourly
// price. It also has a reserved price, which the driver must ignore.
const productTemplate = `{"product": {"attributes": {"instanceType": %q}}, "terms": {
	"OnDemand": {"A.B": {"priceDimensions": {"A.B.C": {"unit": "Hrs", "pricePerUnit": {"USD": "%.10f"}}}}},
	"Reserved": {"A.D": {"priceDimensions": {"A.D.E": {"unit": "Quantity", "pricePerUnit": {"USD": "999"}}}}}}}`

// getProducts answers the Price List API. Unless the request asks for Linux on
// shared hardware, it adds a more expensive product, so a missing filter shows up
// as a wrong price.
func (f *Face) getProducts(request url.Values) ([]byte, error) {
	name := request.Get("instanceType")
	products := []string{}
	if price := f.account.Types[name].Price; price > 0 {
		products = append(products, fmt.Sprintf(productTemplate, name, price))
		if request.Get("operatingSystem") != "Linux" || request.Get("tenancy") != "Shared" {
			products = append(products, fmt.Sprintf(productTemplate, name, 2*price))
		}
	}
	return json.Marshal(struct{ PriceList []string }{PriceList: products})
}
