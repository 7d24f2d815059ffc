// Package ec2face puts an EC2 HTTP interface in front of a [fake.Cloud], so that
// tests can run the real EC2 driver and the real AWS SDK against it. It also
// serves the requests of the Price List API and Service Quotas that the driver uses.
//
// It is written from AWS's documentation and shares no code with the driver, so
// that a bug in the driver is not mirrored here. It is meant for berth's own
// tests, and no promise of compatibility covers it.
package ec2face

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/config"
)

// accessKey is the only access key ID that the server accepts. Signatures are not checked.
const accessKey = "dummy"

// A Face is a running fake EC2 server.
type Face struct {
	// Cloud holds the instances.
	Cloud *fake.Cloud
	// URL is the endpoint to give to the AWS SDK.
	URL string

	mu       sync.Mutex
	account  Account
	requests []url.Values
	// launchParameters holds the encoded parameters of each launch that created
	// instances, by zone and client token. A repeated launch must match them.
	launchParameters map[string]string
}

// Start runs a server on loopback until the test ends. It has the rate limits of
// a new AWS account, unless options.Limits gives others.
func Start(t testing.TB, options fake.Options) *Face {
	if options.Limits == nil {
		options.Limits = cloud.NewLimiter(config.DefaultEC2().Cloud)
	}
	f := &Face{Cloud: fake.New(options), account: defaultAccount(), launchParameters: map[string]string{}}
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	f.URL = server.URL
	return f
}

// Change lets a test modify the account while the server runs.
func (f *Face) Change(change func(*Account)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.account)
}

// Requests returns the parameters of every request so far for an action, such as
// "RunInstances". If action is empty, it returns all requests.
func (f *Face) Requests(action string) []url.Values {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.requests), func(request url.Values) bool {
		return action != "" && request.Get("Action") != action
	})
}

// Refusal returns an error that the server sends as an EC2 error reply with the
// given code. An error that is not a [*cloud.Error] makes the server drop the
// connection, which simulates a lost reply.
func Refusal(code, format string, args ...any) error {
	return &cloud.Error{Class: cloud.Misconfigured, Code: code, Message: fmt.Sprintf(format, args...)}
}

// ServeHTTP answers one request to EC2 or to the Price List API.
func (f *Face) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request, err := parseRequest(r)

	// The hooks run without the lock, so that they may block or call Change.
	f.mu.Lock()
	f.requests = append(f.requests, request)
	before := f.account.Before
	after := f.account.After
	f.mu.Unlock()

	if !strings.Contains(r.Header.Get("Authorization"), "Credential="+accessKey+"/") {
		err = Refusal("AuthFailure", "AWS was not able to validate the provided access credentials")
	}
	if err == nil && before != nil {
		err = before(request)
	}
	var body []byte
	if err == nil {
		body, err = f.handle(r.Context(), request)
	}
	if after != nil {
		after(request)
	}

	if err != nil {
		refusal, ok := errors.AsType[*cloud.Error](err)
		if !ok {
			panic(http.ErrAbortHandler) // This is how a handler drops its connection.
		}
		w.WriteHeader(httpStatus(refusal.Code))
		body = encodeRefusal(request, refusal)
	}
	_, _ = w.Write(body) // The client may have gone away.
}

// handle performs a request's action and returns the body of the reply.
func (f *Face) handle(ctx context.Context, request url.Values) ([]byte, error) {
	f.mu.Lock()
	defer f.mu.Unlock()

	var body reply
	var err error
	action := request.Get("Action")
	switch action {
	case actionGetProducts:
		return f.getProducts(request)
	case actionGetParameters:
		return f.getParameters(request)
	case actionGetQuota, actionGetDefaultQuota:
		return f.getQuota(request)
	case "RunInstances":
		body, err = f.runInstances(ctx, request)
	case "TerminateInstances":
		err = f.terminateInstances(ctx, request)
	case "DescribeInstances":
		body, err = f.describeInstances(ctx, request)
	case "GetConsoleOutput":
		body, err = f.getConsoleOutput(ctx, request)
	default:
		body, err = f.describe(ctx, request)
	}
	if err != nil {
		return nil, err
	}
	body.XMLName.Local = action + "Response"
	return xml.Marshal(body)
}
