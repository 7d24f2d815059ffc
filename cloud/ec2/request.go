package ec2

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/berth-dispatch/berth/cloud"
)

// An operation is a method of an AWS SDK client, such as RunInstances.
type operation[In, Out, Options any] func(context.Context, *In, ...func(*Options)) (*Out, error)

// call sends one request to AWS and classifies its error. Every request of the driver goes through it.
func call[In, Out, Options any](ctx context.Context, d *Driver, op operation[In, Out, Options], in *In) (*Out, error) {
	// The SDK reports missing credentials like a broken connection, which would
	// leave the outcome unknown. Checking first proves that nothing was sent.
	if _, err := d.aws.Credentials.Retrieve(ctx); err != nil && ctx.Err() == nil {
		return nil, &cloud.Error{
			Class:   cloud.Misconfigured,
			Scope:   cloud.ScopeAll,
			Code:    codeNoCredentials,
			Message: err.Error(),
		}
	}
	out, err := op(ctx, in)
	return out, classify(err)
}

// exactFilter returns a filter that matches the values literally. It escapes *
// and ?, which EC2 would treat as wildcards.
func exactFilter(name string, values ...string) types.Filter {
	escaper := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`)
	filter := types.Filter{Name: &name}
	for _, value := range values {
		filter.Values = append(filter.Values, escaper.Replace(value))
	}
	return filter
}

// nilIfZero returns a pointer to value, or nil for the zero value. The SDK omits nil parameters.
func nilIfZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// bodyCopyingClient sends each request with a copy of its body.
//
// It works around a race in the SDK, which closes the original body as soon as
// the reply begins. If net/http has not yet read to the end of that body, it
// drops the connection, and the rest of the reply is lost.
type bodyCopyingClient struct{ next aws.HTTPClient }

func (c bodyCopyingClient) Do(request *http.Request) (*http.Response, error) {
	if request.Body != nil {
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return nil, err
		}
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
	return c.next.Do(request)
}
