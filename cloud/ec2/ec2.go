// Package ec2 is the driver for Amazon EC2. docs/ec2.md is its manual.
package ec2

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	"github.com/aws/smithy-go/logging"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
)

// The tags that make an instance berth's.
const (
	clusterTag  = "berth:cluster"
	identityTag = "berth:identity"
	launchTag   = "berth:launch"
)

// noCredentials is berth's own code for a call that could not be signed.
const noCredentials = "NoCredentials"

// pageSize is the most that EC2 puts on a page.
const pageSize = 1000

// A Program says where a node gets the berth program.
type Program struct {
	URL    string
	SHA256 string
	Pin    string // if set, the key of the server at URL; see [wire.Join]
}

// A Driver is a [cloud.Driver] and a [cloud.CatalogRefresher].
type Driver struct {
	config   *config.Config
	programs map[container.Arch]Program
	aws      aws.Config
	ec2      *ec2.Client
	pricing  *pricing.Client
	survey   survey

	mu    sync.Mutex
	roots map[string]string // by image: the root devices that only launches have shown
}

// New returns a driver that takes its credentials and endpoints from the SDK's
// usual sources. It asks nothing of AWS yet.
func New(ctx context.Context, c *config.Config, programs map[container.Arch]Program) (*Driver, error) {
	settings, err := awsconfig.LoadDefaultConfig(ctx, awsconfig.WithRegion(c.Cloud.EC2.Region))
	if err != nil {
		return nil, fmt.Errorf("reading the AWS settings: %w", err)
	}
	if settings.Region == "" {
		return nil, errors.New("cloud.ec2.region: required, since AWS_REGION is not set; write one such as us-east-1")
	}
	if settings.Logger = (logging.Nop{}); settings.HTTPClient == nil {
		settings.HTTPClient = awshttp.NewBuildableClient()
	}
	settings.HTTPClient = wholeBodies{settings.HTTPClient}
	// A retry by the SDK would be a request that took no token.
	return &Driver{config: c, programs: programs, aws: settings, roots: map[string]string{}, survey: newSurvey(),
		ec2: ec2.NewFromConfig(settings, func(o *ec2.Options) { o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0 }),
		pricing: pricing.NewFromConfig(settings, func(o *pricing.Options) {
			o.Retryer, o.RetryMaxAttempts, o.Region = aws.NopRetryer{}, 0, pricingRegion(settings.Region)
		}),
	}, nil
}

// wholeBodies sends each request from a copy of its body. The SDK closes its own
// as soon as a reply begins, and if net/http has yet to see the end of it, that
// breaks the connection under the rest of the reply.
type wholeBodies struct{ next aws.HTTPClient }

func (c wholeBodies) Do(request *http.Request) (*http.Response, error) {
	if request.Body != nil {
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return nil, err
		}
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
	return c.next.Do(request)
}

// call makes one request, and classes its error.
func call[In, Out, Options any](ctx context.Context, d *Driver, operation func(context.Context, *In, ...func(*Options)) (*Out, error), input *In) (*Out, error) {
	// The SDK would report a want of credentials like a broken connection, though nothing was sent.
	if _, err := d.aws.Credentials.Retrieve(ctx); err != nil && ctx.Err() == nil {
		return nil, &cloud.Error{Class: cloud.Misconfigured, Scope: cloud.ScopeAll, Code: noCredentials, Message: err.Error()}
	}
	output, err := operation(ctx, input)
	return output, classify(err)
}

// Terminate implements [cloud.Driver].
func (d *Driver) Terminate(ctx context.Context, ids []string) error {
	_, err := call(ctx, d, d.ec2.TerminateInstances, &ec2.TerminateInstancesInput{InstanceIds: ids})
	if refusal, ok := errors.AsType[*cloud.Error](err); ok {
		blame(refusal, ids)
	}
	return err
}

// List implements [cloud.Driver].
func (d *Driver) List(ctx context.Context, req cloud.ListRequest) (cloud.Page, error) {
	filters := []types.Filter{filter("tag:"+clusterTag, req.Cluster)}
	if len(req.Only) > 0 { // as a filter, since InstanceIds would fail on an id that is not listed yet
		filters = append(filters, filter("instance-id", req.Only...))
	}
	reply, err := call(ctx, d, d.ec2.DescribeInstances, &ec2.DescribeInstancesInput{Filters: filters, MaxResults: aws.Int32(pageSize), NextToken: optional(req.Page)})
	if err != nil {
		return cloud.Page{}, err
	}
	page := cloud.Page{Next: aws.ToString(reply.NextToken)}
	for _, reservation := range reply.Reservations {
		for _, described := range reservation.Instances {
			if instance := instanceOf(described); instance.Tags.Cluster == req.Cluster {
				page.Instances = append(page.Instances, instance)
			}
		}
	}
	return page, nil
}

// filter matches the values as they are, where EC2 would take * and ? for wildcards.
func filter(name string, values ...string) types.Filter {
	literal, f := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`), types.Filter{Name: &name}
	for _, value := range values {
		f.Values = append(f.Values, literal.Replace(value))
	}
	return f
}

func instanceOf(described types.Instance) cloud.Instance {
	instance := cloud.Instance{ID: aws.ToString(described.InstanceId), Type: string(described.InstanceType), State: cloud.Alive}
	for _, tag := range described.Tags {
		switch value := aws.ToString(tag.Value); aws.ToString(tag.Key) {
		case clusterTag:
			instance.Tags.Cluster = value
		case identityTag:
			instance.Tags.Identity = value
		case launchTag:
			instance.Tags.Launch, _ = strconv.ParseInt(value, 10, 64) // if it is no number, no launch waits for it
		}
	}
	if reason := described.StateReason; reason != nil {
		code, message := aws.ToString(reason.Code), aws.ToString(reason.Message)
		if instance.Note = message; !strings.HasPrefix(message, code) {
			instance.Note = strings.TrimSuffix(code+": "+message, ": ")
		}
		instance.Refusal = lateRefusal(instance.Note)
	}
	if described.State == nil {
		return instance
	}
	switch described.State.Name {
	case types.InstanceStateNameShuttingDown:
		instance.State = cloud.Ending
	case types.InstanceStateNameTerminated:
		instance.State = cloud.Terminated
	case types.InstanceStateNameStopping, types.InstanceStateNameStopped: // its volume is still paid for
		instance.State, instance.Note = cloud.Defunct, strings.TrimSuffix("it was stopped; "+instance.Note, "; ")
	default:
	}
	return instance
}

// optional is nil for the zero value, which leaves a parameter out.
func optional[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
