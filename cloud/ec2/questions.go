package ec2

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	pricingtypes "github.com/aws/aws-sdk-go-v2/service/pricing/types"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
)

// An asking makes the request for one page, and returns the next page's token if
// there is one. Its caller holds the survey's lock.
type asking func(ctx context.Context, page string) (next string, err error)

// askSizes uses a filter, because one unknown name in a list would fail the whole call.
func (d *Driver) askSizes(names []string) asking {
	return func(ctx context.Context, page string) (string, error) {
		reply, err := call(ctx, d, d.ec2.DescribeInstanceTypes, &ec2.DescribeInstanceTypesInput{
			Filters: []types.Filter{filter("instance-type", names...)}, NextToken: optional(page)})
		if err != nil {
			return "", err
		}
		for _, info := range reply.InstanceTypes {
			d.survey.sizes[string(info.InstanceType)] = sizeOf(info)
		}
		return aws.ToString(reply.NextToken), nil
	}
}

func sizeOf(info types.InstanceTypeInfo) config.InstanceType {
	t := config.InstanceType{Name: string(info.InstanceType)}
	if info.VCpuInfo != nil && info.MemoryInfo != nil {
		t.CPUs = container.CPUs(aws.ToInt32(info.VCpuInfo.DefaultVCpus)) * container.CPU
		t.Memory = container.Bytes(aws.ToInt64(info.MemoryInfo.SizeInMiB)) * container.MiB
	}
	if info.ProcessorInfo != nil && slices.Contains(info.ProcessorInfo.SupportedArchitectures, types.ArchitectureTypeArm64) {
		t.Arch = container.ARM64
	}
	if info.GpuInfo != nil {
		for _, gpu := range info.GpuInfo.Gpus {
			if aws.ToString(gpu.Manufacturer) != "AMD" && aws.ToString(gpu.Manufacturer) != "Habana" { // agents count only NVIDIA's
				t.GPUs += int(cmp.Or(aws.ToInt32(gpu.Count), aws.ToInt32(gpu.LogicalGpuCount))) // a part of one has only the second
			}
		}
	}
	return t
}

func (d *Driver) askImage(id string) asking {
	return func(ctx context.Context, _ string) (string, error) {
		reply, err := call(ctx, d, d.ec2.DescribeImages, &ec2.DescribeImagesInput{ImageIds: []string{id}})
		if err != nil {
			return "", err
		}
		i := slices.IndexFunc(reply.Images, func(image types.Image) bool { return aws.ToString(image.ImageId) == id })
		if i < 0 {
			return "", absent("this account sees no such image in %s", d.aws.Region)
		}
		d.survey.images[id] = reply.Images[i]
		return "", nil
	}
}

func absent(format string, args ...any) error {
	return &cloud.Error{Class: cloud.Misconfigured, Message: fmt.Sprintf(format, args...)}
}

func (d *Driver) askSubnets(ctx context.Context, _ string) (string, error) {
	wanted := d.config.Cloud.EC2.Subnets
	reply, err := call(ctx, d, d.ec2.DescribeSubnets, &ec2.DescribeSubnetsInput{Filters: []types.Filter{filter("subnet-id", wanted...)}})
	if err != nil {
		return "", err
	}
	for _, subnet := range reply.Subnets {
		if id := aws.ToString(subnet.SubnetId); slices.Contains(wanted, id) {
			d.survey.subnets[id] = subnet
		}
	}
	for _, id := range wanted {
		if _, found := d.survey.subnets[id]; !found {
			return "", absent("this account has no subnet %s in %s", id, d.aws.Region)
		}
	}
	return "", nil
}

// askSpotPrices asks for the history from now on, which is the price now in each zone.
func (d *Driver) askSpotPrices(names []string) asking {
	input := ec2.DescribeSpotPriceHistoryInput{ProductDescriptions: []string{"Linux/UNIX"}, StartTime: new(time.Now())}
	for _, name := range names {
		input.InstanceTypes = append(input.InstanceTypes, types.InstanceType(name))
	}
	var history []types.SpotPrice
	return func(ctx context.Context, page string) (string, error) {
		input.NextToken = optional(page)
		reply, err := call(ctx, d, d.ec2.DescribeSpotPriceHistory, &input)
		if err != nil {
			return "", err
		}
		if history = append(history, reply.SpotPriceHistory...); aws.ToString(reply.NextToken) == "" {
			d.survey.spot = latestPrices(history)
		}
		return aws.ToString(reply.NextToken), nil
	}
}

func latestPrices(history []types.SpotPrice) map[string]map[string]float64 {
	slices.SortStableFunc(history, func(a, b types.SpotPrice) int { return aws.ToTime(a.Timestamp).Compare(aws.ToTime(b.Timestamp)) })
	byType := map[string]map[string]float64{}
	for _, entry := range history {
		name := string(entry.InstanceType)
		if byType[name] == nil {
			byType[name] = map[string]float64{}
		}
		byType[name][aws.ToString(entry.AvailabilityZone)], _ = strconv.ParseFloat(aws.ToString(entry.SpotPrice), 64) // 0 is not offered
	}
	return byType
}

// askPrices asks for one type at a time. Its page is the type to ask for next.
func (d *Driver) askPrices(names []string) asking {
	return func(ctx context.Context, page string) (string, error) {
		i := max(0, slices.Index(names, page))
		input := &pricing.GetProductsInput{ServiceCode: new("AmazonEC2")}
		// Between them, these leave plain Linux on shared hardware with no reservation.
		terms := map[string]string{"instanceType": names[i], "regionCode": d.aws.Region, "operatingSystem": "Linux",
			"tenancy": "Shared", "preInstalledSw": "NA", "capacitystatus": "Used", "marketoption": "OnDemand"}
		for _, field := range slices.Sorted(maps.Keys(terms)) {
			input.Filters = append(input.Filters, pricingtypes.Filter{Type: pricingtypes.FilterTypeTermMatch, Field: &field, Value: new(terms[field])})
		}
		reply, err := call(ctx, d, d.pricing.GetProducts, input)
		if err != nil {
			return "", err
		}
		if d.survey.prices[names[i]] = hourlyPrice(names[i], reply.PriceList); i+1 < len(names) {
			return names[i+1], nil
		}
		return "", nil
	}
}

// hourlyPrice returns the highest on-demand price of a type among the products, or 0.
func hourlyPrice(name string, products []string) (price float64) {
	for _, text := range products {
		var product struct {
			Product struct{ Attributes struct{ InstanceType string } }
			Terms   struct {
				OnDemand map[string]struct {
					PriceDimensions map[string]struct{ PricePerUnit map[string]json.Number }
				}
			}
		}
		if json.Unmarshal([]byte(text), &product) != nil || !slices.Contains([]string{name, ""}, product.Product.Attributes.InstanceType) {
			continue
		}
		for _, term := range product.Terms.OnDemand {
			for _, dimension := range term.PriceDimensions {
				for _, amount := range dimension.PricePerUnit { // in dollars, or in China yuan
					number, _ := amount.Float64()
					price = max(price, number)
				}
			}
		}
	}
	return price
}
