package ec2

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	pricingtypes "github.com/aws/aws-sdk-go-v2/service/pricing/types"
)

func (d *Driver) newSpotPricesLookup(typeNames []string) *lookup {
	// A history that starts now consists of the current price in each zone.
	input := ec2.DescribeSpotPriceHistoryInput{ProductDescriptions: []string{"Linux/UNIX"}, StartTime: new(time.Now())}
	for _, name := range typeNames {
		input.InstanceTypes = append(input.InstanceTypes, types.InstanceType(name))
	}

	var history []types.SpotPrice
	fetch := func(ctx context.Context, page string) (string, error) {
		input.NextToken = nilIfZero(page)
		reply, err := call(ctx, d, d.ec2.DescribeSpotPriceHistory, &input)
		if err != nil {
			return "", err
		}
		history = append(history, reply.SpotPriceHistory...)

		// The old prices stay in use until all the new ones have arrived, so a
		// failure halfway does not remove spot offerings from the catalogue.
		nextPage := aws.ToString(reply.NextToken)
		if nextPage == "" {
			d.cache.spotPrices = latestSpotPrices(history)
		}
		return nextPage, nil
	}
	return &lookup{kind: lookupSpotPrices, description: "spot prices", fetch: fetch}
}

// latestSpotPrices returns the most recent price in history for each instance type and zone.
func latestSpotPrices(history []types.SpotPrice) map[string]map[string]float64 {
	slices.SortStableFunc(history, func(a, b types.SpotPrice) int {
		return aws.ToTime(a.Timestamp).Compare(aws.ToTime(b.Timestamp))
	})

	prices := map[string]map[string]float64{}
	for _, entry := range history {
		name := string(entry.InstanceType)
		if prices[name] == nil {
			prices[name] = map[string]float64{}
		}
		// An unreadable price gives 0, which means that spot is not offered there.
		price, _ := strconv.ParseFloat(aws.ToString(entry.SpotPrice), 64)
		prices[name][aws.ToString(entry.AvailabilityZone)] = price
	}
	return prices
}

// newOnDemandPricesLookup asks the Price List API for one instance type in each
// request. Its page token is the name of the type to ask for next.
func (d *Driver) newOnDemandPricesLookup(typeNames []string) *lookup {
	fetch := func(ctx context.Context, page string) (string, error) {
		i := max(0, slices.Index(typeNames, page))
		name := typeNames[i]
		reply, err := call(ctx, d, d.pricing.GetProducts, getProductsInput(name, d.aws.Region))
		if err != nil {
			return "", err
		}
		d.cache.onDemandPrices[name] = highestOnDemandPrice(name, reply.PriceList)

		if i+1 == len(typeNames) {
			return "", nil
		}
		return typeNames[i+1], nil
	}
	return &lookup{kind: lookupOnDemandPrices, description: "prices", fetch: fetch}
}

// getProductsInput selects the product that berth launches: plain Linux, on
// shared hardware, with no capacity reservation.
func getProductsInput(typeName, region string) *pricing.GetProductsInput {
	match := func(field, value string) pricingtypes.Filter {
		return pricingtypes.Filter{Type: pricingtypes.FilterTypeTermMatch, Field: &field, Value: &value}
	}
	return &pricing.GetProductsInput{
		ServiceCode: new("AmazonEC2"),
		Filters: []pricingtypes.Filter{
			match("capacitystatus", "Used"),
			match("instanceType", typeName),
			match("marketoption", "OnDemand"),
			match("operatingSystem", "Linux"),
			match("preInstalledSw", "NA"),
			match("regionCode", region),
			match("tenancy", "Shared"),
		},
	}
}

// A product is the part of a Price List document that holds the on-demand price.
type product struct {
	Product struct {
		Attributes struct{ InstanceType string }
	}
	Terms struct {
		OnDemand map[string]struct {
			PriceDimensions map[string]struct {
				// PricePerUnit is keyed by currency: US dollars, or yuan in China.
				PricePerUnit map[string]json.Number
			}
		}
	}
}

// highestOnDemandPrice returns the hourly price of an instance type, or 0 if the
// documents have none. If there are several, the highest is the safe one for
// enforcing a cost limit.
func highestOnDemandPrice(typeName string, documents []string) float64 {
	highest := 0.0
	for _, document := range documents {
		var p product
		if err := json.Unmarshal([]byte(document), &p); err != nil {
			continue
		}
		if name := p.Product.Attributes.InstanceType; name != "" && name != typeName {
			continue
		}
		highest = max(highest, p.highestPrice())
	}
	return highest
}

func (p *product) highestPrice() float64 {
	highest := 0.0
	for _, term := range p.Terms.OnDemand {
		for _, dimension := range term.PriceDimensions {
			for _, amount := range dimension.PricePerUnit {
				price, _ := amount.Float64() // A missing amount gives 0, which is ignored.
				highest = max(highest, price)
			}
		}
	}
	return highest
}

// pricingRegion returns the nearest of the few regions that serve the Price List API.
func pricingRegion(region string) string {
	area, _, _ := strings.Cut(region, "-")
	switch area {
	case "cn":
		return "cn-northwest-1"
	case "ap":
		return "ap-south-1"
	case "eu":
		return "eu-central-1"
	default:
		return "us-east-1"
	}
}
