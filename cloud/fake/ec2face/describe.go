package ec2face

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// priceAction is the one action of the price list, which speaks JSON.
const priceAction = "GetProducts"

// A reply has the fields of every action's reply.
type reply struct {
	XMLName      xml.Name
	Instances    []instanceXML    `xml:"instancesSet>item"`
	Reservations []reservationXML `xml:"reservationSet>item"`
	Types        []typeXML        `xml:"instanceTypeSet>item"`
	Images       []imageXML       `xml:"imagesSet>item"`
	Subnets      []subnetXML      `xml:"subnetSet>item"`
	SpotPrices   []spotPriceXML   `xml:"spotPriceHistorySet>item"`
	NextToken    string           `xml:"nextToken,omitempty"`
}

type typeXML struct {
	Name   string `xml:"instanceType"`
	CPUs   int    `xml:"vCpuInfo>defaultVCpus"`
	Memory int    `xml:"memoryInfo>sizeInMiB"`
	Arch   string `xml:"processorInfo>supportedArchitectures>item"`
	GPUs   int    `xml:"gpuInfo>gpus>item>count,omitempty"`
}

type imageXML struct {
	ID         string `xml:"imageId"`
	Arch       string `xml:"architecture"`
	RootDevice string `xml:"rootDeviceName"`
	Device     string `xml:"blockDeviceMapping>item>deviceName"`
	GiB        int    `xml:"blockDeviceMapping>item>ebs>volumeSize"`
}

type subnetXML struct {
	ID   string `xml:"subnetId"`
	Zone string `xml:"availabilityZone"`
	Free int    `xml:"availableIpAddressCount"`
}

type spotPriceXML struct {
	Type  string  `xml:"instanceType"`
	Zone  string  `xml:"availabilityZone"`
	Price float64 `xml:"spotPrice"`
}

func (f *Face) describe(request url.Values, body *reply) error {
	switch action := request.Get("Action"); action {
	case "DescribeInstanceTypes": // one to a page, as EC2 may when it filters
		names := filter(request, "instance-type")
		i, _ := strconv.Atoi(request.Get("NextToken"))
		if t, ok := f.account.Types[names[i]]; ok {
			body.Types = []typeXML{{names[i], t.CPUs, t.MemoryMiB, t.Arch, t.GPUs}}
		}
		if i+1 < len(names) {
			body.NextToken = strconv.Itoa(i + 1)
		}
	case "DescribeImages":
		for _, id := range items(request, "ImageId", "") {
			image, ok := f.account.Images[id]
			if !ok {
				return noImage(id)
			}
			body.Images = append(body.Images, imageXML{id, image.Arch, image.RootDevice, image.RootDevice, image.GiB})
		}
	case "DescribeSubnets":
		for _, id := range filter(request, "subnet-id") {
			if subnet, ok := f.account.Subnets[id]; ok {
				body.Subnets = append(body.Subnets, subnetXML{id, subnet.Zone, subnet.Addresses - f.using(id)})
			}
		}
	case "DescribeSpotPriceHistory":
		for _, name := range items(request, "InstanceType", "") {
			for zone, price := range f.account.Types[name].SpotPrices {
				body.SpotPrices = append(body.SpotPrices, spotPriceXML{name, zone, price})
			}
		}
	default:
		return Refusal("InvalidAction", "The action %s is not valid for this web service.", action)
	}
	return nil
}

// readRequest gives a request to the price list the form of one to EC2, with its filters as parameters.
func readRequest(r *http.Request) (url.Values, error) {
	if !strings.HasSuffix(r.Header.Get("X-Amz-Target"), priceAction) {
		err := r.ParseForm()
		return r.PostForm, err
	}
	var body struct {
		Filters []struct{ Field, Value string }
	}
	err := json.NewDecoder(r.Body).Decode(&body)
	request := url.Values{"Action": {priceAction}}
	for _, f := range body.Filters {
		request.Set(f.Field, f.Value)
	}
	return request, err
}

// products lists a dearer product too, unless the filters rule it out.
func (f *Face) products(request url.Values) ([]byte, error) {
	name, list := request.Get("instanceType"), []string{}
	product := func(price float64) string {
		return fmt.Sprintf(`{"product": {"attributes": {"instanceType": %q}}, "terms": {
			"OnDemand": {"A.B": {"priceDimensions": {"A.B.C": {"unit": "Hrs", "pricePerUnit": {"USD": "%.10f"}}}}},
			"Reserved": {"A.D": {"priceDimensions": {"A.D.E": {"unit": "Quantity", "pricePerUnit": {"USD": "999"}}}}}}}`, name, price)
	}
	if t := f.account.Types[name]; t.Price > 0 {
		if list = append(list, product(t.Price)); request.Get("operatingSystem") != "Linux" || request.Get("tenancy") != "Shared" {
			list = append(list, product(2*t.Price))
		}
	}
	return json.Marshal(struct{ PriceList []string }{list})
}
