// Package ec2 is the [cloud.Driver] for Amazon EC2. Its manual is docs/ec2.md.
//
// The driver has four parts:
//
//   - [Driver.Launch], [Driver.List] and [Driver.Terminate] each send one EC2
//     request. errors.go maps EC2's error codes to the classes of package cloud.
//   - userdata.sh is the script that turns a standard image into a berth node.
//   - [Driver.LookUp] asks AWS for the sizes, prices, images and subnets that the
//     settings leave out, and builds the catalogue from the answers.
//   - [Driver.Check] tests an account and the settings for "berth cloud check".
package ec2

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/smithy-go/logging"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
)

// The keys of the EC2 tags that hold the fields of [cloud.Tags].
const (
	clusterTag  = "berth:cluster"
	identityTag = "berth:identity"
	launchTag   = "berth:launch"
)

// A Program says where a booting node downloads the berth program.
type Program struct {
	// URL is where to download it. If it is empty, the node looks for berth in its image.
	URL string
	// SHA256 is the checksum of the program, in hexadecimal.
	SHA256 string
	// Pin, if set, is the hash of the public key of the server at URL. The node
	// then trusts that key instead of a certificate authority.
	Pin string
}

// A Driver runs nodes on EC2. It implements [cloud.Driver] and [cloud.CatalogRefresher].
type Driver struct {
	config   *config.Config
	programs map[container.Arch]Program
	aws      aws.Config
	ec2      *ec2.Client
	pricing  *pricing.Client
	ssm      *ssm.Client

	// servicequotas is used only by [Driver.LookUpQuota].
	servicequotas *servicequotas.Client

	// catalogMu guards refresh and cache. It is held during each lookup request,
	// so Launch, List and Terminate must never need it.
	catalogMu sync.Mutex
	refresh   refreshState
	cache     lookupCache

	// rootDevices maps an image's ID to its root device, for images that could
	// not be looked up. It is learned from the replies to launches.
	rootDevicesMu sync.Mutex
	rootDevices   map[string]string
}

// New returns a driver for the settings in c. programs says where nodes of each
// architecture download the agent. Credentials and endpoints come from the AWS
// SDK's usual sources. New sends no request to AWS.
func New(ctx context.Context, c *config.Config, programs map[container.Arch]Program) (*Driver, error) {
	awsConfig, err := loadAWSConfig(ctx, c.Cloud.EC2.Region)
	if err != nil {
		return nil, err
	}

	// The SDK's retries are off, because a retry would be a request without a rate-limit token.
	ec2Client := ec2.NewFromConfig(awsConfig, func(o *ec2.Options) {
		o.Retryer = aws.NopRetryer{}
		o.RetryMaxAttempts = 0
	})
	pricingClient := pricing.NewFromConfig(awsConfig, func(o *pricing.Options) {
		o.Retryer = aws.NopRetryer{}
		o.RetryMaxAttempts = 0
		o.Region = pricingRegion(awsConfig.Region)
	})
	ssmClient := ssm.NewFromConfig(awsConfig, func(o *ssm.Options) {
		o.Retryer = aws.NopRetryer{}
		o.RetryMaxAttempts = 0
	})

	return &Driver{
		config:      c,
		programs:    programs,
		aws:         awsConfig,
		ec2:         ec2Client,
		pricing:     pricingClient,
		ssm:         ssmClient,
		cache:       newLookupCache(),
		rootDevices: map[string]string{},

		servicequotas: newQuotasClient(awsConfig),
	}, nil
}

func loadAWSConfig(ctx context.Context, region string) (aws.Config, error) {
	awsConfig, err := awsconfig.LoadDefaultConfig(ctx, awsconfig.WithRegion(region))
	if err != nil {
		return aws.Config{}, fmt.Errorf("reading the AWS settings: %w", err)
	}
	if awsConfig.Region == "" {
		return aws.Config{}, errors.New(
			"cloud.ec2.region: required, since AWS_REGION is not set; write one such as us-east-1")
	}

	awsConfig.Logger = logging.Nop{}
	if awsConfig.HTTPClient == nil {
		awsConfig.HTTPClient = awshttp.NewBuildableClient()
	}
	awsConfig.HTTPClient = bodyCopyingClient{next: awsConfig.HTTPClient}
	return awsConfig, nil
}

// OnLoopback reports whether the driver's endpoint is on this machine, which
// means that it talks to an emulator and not to AWS.
func (d *Driver) OnLoopback() bool {
	endpoint, err := url.Parse(aws.ToString(d.ec2.Options().BaseEndpoint))
	return err == nil && config.IsLoopback(endpoint.Hostname())
}
