package awscreds

import (
	"errors"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
)

func startEndpoint(t *testing.T, from *source) *Endpoint {
	e, err := listen("eu-west-1", from.fetch)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(e.Close)
	return e
}

// retrieve asks for credentials with the SDK for Go.
func retrieve(t *testing.T, url, token string) (aws.Credentials, error) {
	return endpointcreds.New(url, func(options *endpointcreds.Options) {
		options.AuthorizationToken = token
		options.HTTPClient = http.DefaultClient
		options.Retryer = aws.NopRetryer{}
	}).Retrieve(t.Context())
}

func TestAnEndpointServesOnlyItsOwnTokenAndOnlyUntilItIsClosed(t *testing.T) {
	var from source
	e := startEndpoint(t, &from)
	neighbour := startEndpoint(t, &source{})

	for _, token := range []string{"", neighbour.token} {
		if _, err := retrieve(t, e.url, token); err == nil || from.callCount() != 0 {
			t.Errorf("the token %q gave %v after %d calls, want a refusal and no call", token, err, from.callCount())
		}
	}
	if credentials, err := retrieve(t, e.url, e.token); err != nil || credentials.AccessKeyID != "1" || !credentials.CanExpire {
		t.Errorf("got %+v (%v), want the first credentials, with their expiry", credentials, err)
	}

	e.Close()
	if _, err := retrieve(t, e.url, e.token); err == nil {
		t.Error("a closed endpoint still serves credentials")
	}
}

func TestAnSDKShowsWhyThereAreNoCredentials(t *testing.T) {
	e := startEndpoint(t, &source{err: errors.New("STS answers AccessDenied")})
	if _, err := retrieve(t, e.url, e.token); err == nil || !strings.Contains(err.Error(), "berth: STS answers AccessDenied") {
		t.Errorf("got %v, want the dispatcher's message", err)
	}
}

func TestEnv(t *testing.T) {
	e := &Endpoint{url: "url", token: "token", region: "eu-west-1"}
	const usual = "AWS_CONTAINER_CREDENTIALS_FULL_URI=url AWS_CONTAINER_AUTHORIZATION_TOKEN=token " +
		"AWS_REGION=eu-west-1 AWS_DEFAULT_REGION=eu-west-1 AWS_EC2_METADATA_DISABLED=true "

	// want is what differs from the usual variables.
	tests := []struct{ request, image, want string }{
		{},
		{request: "AWS_ACCESS_KEY_ID=own", want: "AWS_ACCESS_KEY_ID=own"},
		{request: "AWS_CONTAINER_CREDENTIALS_FULL_URI=a AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=/b " +
			"AWS_CONTAINER_AUTHORIZATION_TOKEN=c AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=/d"},
		{image: "AWS_REGION=a", want: "AWS_REGION=a AWS_DEFAULT_REGION=a"},
		{request: "AWS_DEFAULT_REGION=b", image: "AWS_REGION=a", want: "AWS_REGION=b AWS_DEFAULT_REGION=b"},
		{request: "AWS_REGION=a AWS_DEFAULT_REGION=b", want: "AWS_REGION=a AWS_DEFAULT_REGION=b"},
		{request: "http_proxy=p", want: "http_proxy=p no_proxy=127.0.0.1 NO_PROXY=127.0.0.1"},
		{request: "NO_PROXY=a", image: "HTTP_PROXY=p", want: "no_proxy=a,127.0.0.1 NO_PROXY=a,127.0.0.1"},
		{image: "HTTP_PROXY=p no_proxy=*", want: "no_proxy=* NO_PROXY=*"},
	}
	for _, test := range tests {
		got := valuesOf(e.Env(strings.Fields(test.request), strings.Fields(test.image)))
		if want := valuesOf(strings.Fields(usual + test.want)); !maps.Equal(got, want) {
			t.Errorf("%+v:\n got %v\nwant %v", test, got, want)
		}
	}
}
