package ec2face

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-dispatch/berth/cloud"
)

// actionGetProducts is the only action of the Price List API here. That API uses
// JSON, whereas EC2 takes form parameters and replies in XML.
const actionGetProducts = "GetProducts"

// parseRequest returns the parameters of a request. It converts a Price List
// request to the same form as an EC2 request, with a parameter for each filter.
func parseRequest(r *http.Request) (url.Values, error) {
	if r.Header.Get("X-Amz-Target") == "AmazonSSM."+actionGetParameters {
		return parseGetParameters(r)
	}
	if action, ok := strings.CutPrefix(r.Header.Get("X-Amz-Target"), quotasTarget); ok {
		return parseQuotaRequest(action, r)
	}
	if !strings.HasSuffix(r.Header.Get("X-Amz-Target"), actionGetProducts) {
		err := r.ParseForm()
		return r.PostForm, err
	}

	var body struct {
		Filters   []struct{ Field, Value string }
		NextToken string
	}
	err := json.NewDecoder(r.Body).Decode(&body)
	request := url.Values{"Action": {actionGetProducts}, "NextToken": {body.NextToken}}
	for _, filter := range body.Filters {
		request.Set(filter.Field, filter.Value)
	}
	return request, err
}

// listValues reads a list, which EC2 sends as the parameters name.1, name.2 and
// so on. For a list of structures, suffix selects a field, as in ".Key".
func listValues(request url.Values, name, suffix string) []string {
	var values []string
	for i := 1; ; i++ {
		key := name + "." + strconv.Itoa(i) + suffix
		if !request.Has(key) {
			return values
		}
		values = append(values, request.Get(key))
	}
}

// filterValues returns the unescaped values of a filter, or nil if the request has no such filter.
func filterValues(request url.Values, name string) []string {
	i := slices.Index(listValues(request, "Filter", ".Name"), name)
	if i < 0 {
		return nil
	}
	unescaper := strings.NewReplacer(`\\`, `\`, `\*`, `*`, `\?`, `?`)
	var values []string
	for _, value := range listValues(request, fmt.Sprintf("Filter.%d.Value", i+1), "") {
		values = append(values, unescaper.Replace(value))
	}
	return values
}

// tagValue returns the value of a tag in a launch's first tag specification, or "".
func tagValue(request url.Values, key string) string {
	const tags = "TagSpecification.1.Tag"
	i := slices.Index(listValues(request, tags, ".Key"), key)
	if i < 0 {
		return ""
	}
	return request.Get(fmt.Sprintf("%s.%d.Value", tags, i+1))
}

func isDryRun(request url.Values) bool { return request.Get("DryRun") == "true" }

// httpStatus returns the status that EC2 sends with an error code.
func httpStatus(code string) int {
	switch code {
	case "RequestLimitExceeded", "Unavailable":
		return http.StatusServiceUnavailable
	case "InsufficientInstanceCapacity", "InternalError":
		return http.StatusInternalServerError
	case "AuthFailure":
		return http.StatusUnauthorized
	case "UnauthorizedOperation":
		return http.StatusForbidden
	case "DryRunOperation":
		return http.StatusPreconditionFailed
	default:
		return http.StatusBadRequest
	}
}

// encodeRefusal returns the body of an error reply, in the format of the request's API.
func encodeRefusal(request url.Values, refusal *cloud.Error) []byte {
	if action := request.Get("Action"); action == actionGetProducts || action == actionGetParameters || request.Has("QuotaCode") {
		return fmt.Appendf(nil, `{"__type": %q, "Message": %q}`, refusal.Code, refusal.Message)
	}
	body, _ := xml.Marshal(errorXML{Code: refusal.Code, Message: refusal.Message}) // Strings always encode.
	return body
}

type errorXML struct {
	XMLName xml.Name `xml:"Response"`
	Code    string   `xml:"Errors>Error>Code"`
	Message string   `xml:"Errors>Error>Message"`
}

// A reply has the fields of every EC2 reply. Each action fills in its own, and the SDK ignores the rest.
type reply struct {
	XMLName      xml.Name
	Instances    []instanceXML    `xml:"instancesSet>item"`
	Reservations []reservationXML `xml:"reservationSet>item"`
	Types        []typeXML        `xml:"instanceTypeSet>item"`
	Offerings    []offeringXML    `xml:"instanceTypeOfferingSet>item"`
	Images       []imageXML       `xml:"imagesSet>item"`
	Subnets      []subnetXML      `xml:"subnetSet>item"`
	SpotPrices   []spotPriceXML   `xml:"spotPriceHistorySet>item"`
	Output       string           `xml:"output,omitempty"`
	NextToken    string           `xml:"nextToken,omitempty"`
}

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

type typeXML struct {
	Name      string `xml:"instanceType"`
	CPUs      int    `xml:"vCpuInfo>defaultVCpus"`
	MemoryMiB int    `xml:"memoryInfo>sizeInMiB"`
	Arch      string `xml:"processorInfo>supportedArchitectures>item"`
	GPUs      int    `xml:"gpuInfo>gpus>item>count,omitempty"`
	BareMetal bool   `xml:"bareMetal"`
	Current   bool   `xml:"currentGeneration"`
}

type offeringXML struct {
	Type string `xml:"instanceType"`
	Zone string `xml:"location"`
}

type imageXML struct {
	ID         string `xml:"imageId"`
	Arch       string `xml:"architecture"`
	RootDevice string `xml:"rootDeviceName"`
	Device     string `xml:"blockDeviceMapping>item>deviceName"`
	GiB        int    `xml:"blockDeviceMapping>item>ebs>volumeSize"`
}

type subnetXML struct {
	ID            string `xml:"subnetId"`
	Zone          string `xml:"availabilityZone"`
	FreeAddresses int    `xml:"availableIpAddressCount"`
}

type spotPriceXML struct {
	Type  string  `xml:"instanceType"`
	Zone  string  `xml:"availabilityZone"`
	Price float64 `xml:"spotPrice"`
}
