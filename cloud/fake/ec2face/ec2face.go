// Package ec2face serves a [fake.Cloud] in EC2's wire format, with as much of
// the price list as the driver asks for. It is for berth's own tests, and no
// promise of compatibility covers it.
//
// It is written from AWS's documentation and shares no code with the driver.
package ec2face

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/config"
)

// accessKey is the one credential that the face accepts.
const accessKey = "dummy"

// An Account is what exists besides instances.
type Account struct {
	Types   map[string]Type
	Images  map[string]Image
	Subnets map[string]Subnet
	// Protected instances cannot be terminated.
	Protected []string
	// Before, if set, sees each request before it has any effect, and may refuse it.
	Before func(request url.Values) error
	// After, if set, is called between a request's effect and its reply.
	After func(request url.Values)
}

// A Type is an instance type.
type Type struct {
	CPUs, MemoryMiB, GPUs int
	Arch, Family          string
	Price                 float64
	SpotPrices            map[string]float64 // by zone
}

// An Image is a machine image.
type Image struct {
	Arch, RootDevice string
	GiB              int
}

// A Subnet has room for so many instances.
type Subnet struct {
	Zone      string
	Addresses int
}

// A Face is a running server.
type Face struct {
	Cloud *fake.Cloud
	URL   string

	mu       sync.Mutex
	account  Account
	requests []url.Values
	tokens   map[string]string // the parameters, by zone and token
}

// Start serves a new cloud until the test ends. The cloud has EC2's buckets unless the options give others.
func Start(t testing.TB, options fake.Options) *Face {
	options.Limits = cmp.Or(options.Limits, cloud.NewLimiter(config.DefaultEC2().Cloud))
	f := &Face{Cloud: fake.New(options), tokens: map[string]string{}, account: Account{
		Types: map[string]Type{
			"m6i.large":  {2, 8192, 0, "x86_64", "standard", 0.096, map[string]float64{"us-east-1a": 0.04, "us-east-1b": 0.03}},
			"m6i.xlarge": {4, 16384, 0, "x86_64", "standard", 0.192, map[string]float64{"us-east-1a": 0.08}},
			"m7g.large":  {2, 8192, 0, "arm64", "standard", 0.0816, nil},
			"g5.xlarge":  {4, 16384, 1, "x86_64", "g", 1.006, nil},
		},
		Images:  map[string]Image{"ami-x86": {"x86_64", "/dev/xvda", 8}, "ami-arm": {"arm64", "/dev/sda1", 8}, "ami-gpu": {"x86_64", "/dev/sda1", 150}},
		Subnets: map[string]Subnet{"subnet-a": {"us-east-1a", 4000}, "subnet-a2": {"us-east-1a", 4000}, "subnet-b": {"us-east-1b", 4000}},
	}}
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	f.URL = server.URL
	return f
}

// Change changes the account.
func (f *Face) Change(change func(*Account)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.account)
}

// Requests returns the requests so far for an action, or for "" all of them.
func (f *Face) Requests(action string) []url.Values {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.requests), func(r url.Values) bool { return action != "" && r.Get("Action") != action })
}

// Refusal returns an error that the face gives in EC2's form. Any other error drops the connection.
func Refusal(code, format string, args ...any) error {
	return &cloud.Error{Class: cloud.Misconfigured, Code: code, Message: fmt.Sprintf(format, args...)}
}

func (f *Face) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request, err := readRequest(r)
	f.mu.Lock()
	f.requests = append(f.requests, request)
	before, after := f.account.Before, f.account.After
	f.mu.Unlock()
	if !strings.Contains(r.Header.Get("Authorization"), "Credential="+accessKey+"/") {
		err = Refusal("AuthFailure", "AWS was not able to validate the provided access credentials")
	}
	if err == nil && before != nil {
		err = before(request)
	}
	var reply []byte
	if err == nil {
		reply, err = f.answer(r, request)
	}
	if after != nil {
		after(request)
	}
	if err != nil {
		reply = refuse(w, request, err)
	}
	_, _ = w.Write(reply) // the caller may have gone
}

func (f *Face) answer(r *http.Request, request url.Values) ([]byte, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var (
		body reply
		err  error
	)
	switch action := request.Get("Action"); action {
	case "RunInstances":
		body.Instances, err = f.run(r.Context(), request)
	case "TerminateInstances":
		err = f.terminate(r.Context(), request)
	case "DescribeInstances":
		body.Reservations, body.NextToken, err = f.list(r.Context(), request)
	case priceAction:
		return f.products(request)
	default:
		if err = f.Cloud.Describe(r.Context()); err == nil {
			err = f.describe(request, &body)
		}
	}
	if err != nil {
		return nil, err
	}
	body.XMLName.Local = request.Get("Action") + "Response"
	return xml.Marshal(body)
}

func refuse(w http.ResponseWriter, request url.Values, err error) []byte {
	refusal, ok := errors.AsType[*cloud.Error](err)
	if !ok {
		panic(http.ErrAbortHandler) // the reply is lost
	}
	status := map[string]int{"RequestLimitExceeded": 503, "Unavailable": 503, "InsufficientInstanceCapacity": 500, "InternalError": 500,
		"AuthFailure": 401, "UnauthorizedOperation": 403, "DryRunOperation": 412}[refusal.Code]
	w.WriteHeader(cmp.Or(status, http.StatusBadRequest))
	if request.Get("Action") == priceAction {
		return fmt.Appendf(nil, `{"__type": %q, "Message": %q}`, refusal.Code, refusal.Message)
	}
	text, _ := xml.Marshal(struct { // strings always encode
		XMLName xml.Name `xml:"Response"`
		Code    string   `xml:"Errors>Error>Code"`
		Message string   `xml:"Errors>Error>Message"`
	}{Code: refusal.Code, Message: refusal.Message})
	return text
}

// items returns the values of the parameters NAME.1, NAME.2 and so on, each with a suffix.
func items(request url.Values, name, suffix string) (values []string) {
	for i := 1; request.Has(name + "." + strconv.Itoa(i) + suffix); i++ {
		values = append(values, request.Get(name+"."+strconv.Itoa(i)+suffix))
	}
	return values
}

// filter returns the values of a filter, with their escapes undone.
func filter(request url.Values, name string) (values []string) {
	i := slices.Index(items(request, "Filter", ".Name"), name)
	for _, value := range items(request, fmt.Sprintf("Filter.%d.Value", i+1), "") {
		values = append(values, strings.NewReplacer(`\\`, `\`, `\*`, `*`, `\?`, `?`).Replace(value))
	}
	return values
}
