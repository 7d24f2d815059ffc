package ec2face

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// This file answers the questions about instance types: their sizes, their zones and their prices.

const (
	maxFilterValues = 200
	typesPerPage    = 100
)

// pageOf returns the items of the page that a request asks for, and the token of the next page.
func pageOf[T any](items []T, request url.Values, size int) ([]T, string) {
	start, _ := strconv.Atoi(request.Get("NextToken")) // The first page has no token, which gives 0.
	if start+size >= len(items) {
		return items[min(start, len(items)):], ""
	}
	return items[start : start+size], strconv.Itoa(start + size)
}

// describeInstanceTypes returns short pages if there is a filter. EC2 too may return
// short or empty pages when it applies one, and the driver must read them all.
func (f *Face) describeInstanceTypes(request url.Values) (reply, error) {
	names := filterValues(request, "instance-type")
	if len(names) > maxFilterValues {
		return reply{}, Refusal("FilterLimitExceeded",
			"The maximum number of filter values specified on a single call is %d", maxFilterValues)
	}
	pageSize := max(1, len(names)/3)
	if names == nil {
		names = slices.Sorted(maps.Keys(f.account.Types))
		pageSize = typesPerPage
	}

	var body reply
	names, body.NextToken = pageOf(names, request, pageSize)
	for _, name := range names {
		if t, ok := f.account.Types[name]; ok {
			body.Types = append(body.Types, typeXML{
				Name:      name,
				CPUs:      t.CPUs,
				MemoryMiB: t.MemoryMiB,
				Arch:      t.Arch,
				GPUs:      t.GPUs,
				BareMetal: t.BareMetal,
				Current:   !t.PreviousGeneration,
			})
		}
	}
	return body, nil
}

func (f *Face) describeInstanceTypeOfferings(request url.Values) reply {
	var all []offeringXML
	for _, name := range slices.Sorted(maps.Keys(f.account.Types)) {
		for _, zone := range filterValues(request, "location") {
			if request.Get("LocationType") == "availability-zone" && !slices.Contains(f.account.Types[name].NotIn, zone) {
				all = append(all, offeringXML{Type: name, Zone: zone})
			}
		}
	}
	var body reply
	body.Offerings, body.NextToken = pageOf(all, request, 5*typesPerPage)
	return body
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

// getProducts answers the Price List API, for one type or for all. Unless the request
// asks for Linux on shared hardware, it adds a more expensive product, so a missing
// filter shows up as a wrong price.
func (f *Face) getProducts(request url.Values) ([]byte, error) {
	names := request["instanceType"]
	if names == nil {
		names = slices.Sorted(maps.Keys(f.account.Types))
	}
	names, nextPage := pageOf(names, request, typesPerPage)

	products := []string{}
	for _, name := range names {
		price := f.account.Types[name].Price
		if price == 0 {
			continue
		}
		products = append(products, fmt.Sprintf(productTemplate, name, price))
		if request.Get("operatingSystem") != "Linux" || request.Get("tenancy") != "Shared" {
			products = append(products, fmt.Sprintf(productTemplate, name, 2*price))
		}
	}
	return json.Marshal(struct {
		PriceList []string
		NextToken string `json:",omitempty"`
	}{PriceList: products, NextToken: nextPage})
}

// UseManyTypes gives the account a region's worth of types: 30 families of ten sizes and
// a bare metal one, from c5a to r8i. It adds subnet-c, in a third zone that lacks the
// eighth generation. The fifth generation is no longer current.
func (a *Account) UseManyTypes() {
	a.Subnets["subnet-c"] = Subnet{Zone: "us-east-1c", Addresses: 4000}
	for series, gibPerCPU := range map[string]int{"c": 2, "m": 4, "r": 8} {
		for generation := range strings.FieldsSeq("5a 5n 6a 6g 6i 7a 7g 7i 8g 8i") {
			a.addFamily(series+generation, gibPerCPU)
		}
	}
}

func (a *Account) addFamily(family string, gibPerCPU int) {
	sizes := map[string]int{"large": 2, "xlarge": 4, "metal": 192}
	for _, n := range []int{2, 4, 8, 12, 16, 24, 32, 48} {
		sizes[fmt.Sprint(n, "xlarge")] = 4 * n
	}
	for size, cpus := range sizes {
		price := float64(cpus) * (0.032 + 0.004*float64(gibPerCPU))
		t := Type{
			CPUs:               cpus,
			MemoryMiB:          cpus * gibPerCPU * 1024,
			Arch:               "x86_64",
			Family:             "standard",
			Price:              price,
			SpotPrices:         map[string]float64{"us-east-1a": price / 2, "us-east-1b": price / 3, "us-east-1c": price / 4},
			BareMetal:          size == "metal",
			PreviousGeneration: family[1] == '5',
		}
		if family[2] == 'g' {
			t.Arch = "arm64"
		}
		if family[1] == '8' {
			t.NotIn = []string{"us-east-1c"}
		}
		a.Types[family+"."+size] = t
	}
}
