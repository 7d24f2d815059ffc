package agent

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/ecr"
	"github.com/distribution/reference"
	"github.com/moby/moby/api/pkg/authconfig"
	"github.com/moby/moby/api/types/registry"

	"github.com/berth-dispatch/berth/lib/wire"
)

const (
	// minTokenLifetime is how long a cached ECR token must still be valid to be used
	// for a new pull. It keeps the token from expiring in the middle of a long pull.
	minTokenLifetime = time.Hour

	ecrTimeout = 30 * time.Second
)

// ecrHost matches the host of a private ECR registry. The two forms of the name each have a group for the region.
var ecrHost = regexp.MustCompile(`^\d{12}\.(?:` +
	`dkr\.ecr(?:-fips)?\.([a-z0-9-]+)\.amazonaws\.com(?:\.cn)?` +
	`|` +
	`dkr-ecr(?:-fips)?\.([a-z0-9-]+)\.on\.aws` +
	`)$`)

// logins provides the credentials for image registries. A login from the dispatcher's
// settings takes precedence. For ECR, the fallback is a token for the node's IAM role.
// Credentials are only ever given for the host that they belong to.
//
// The connection loop configures the logins while the goroutines of pulls read them.
type logins struct {
	// metadata provides the node's role. It is nil if there is no metadata service,
	// and does not change once the agent has started.
	metadata *imds.Client

	// mu guards the two maps. It is not held while ECR is called.
	mu            sync.Mutex
	loginByHost   map[string]wire.Login
	tokenByRegion map[string]ecrToken
}

type ecrToken struct {
	login   wire.Login
	expires time.Time
}

func newLogins() *logins {
	return &logins{tokenByRegion: map[string]ecrToken{}}
}

// configure replaces the logins that come from the dispatcher's settings.
func (l *logins) configure(loginByHost map[string]wire.Login) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.loginByHost = loginByHost
}

// authHeader returns the credentials for an image in the form that the engine expects, or "" if there are none.
func (l *logins) authHeader(ctx context.Context, image string) (string, error) {
	name, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return "", nil //nolint:nilerr // An invalid name has no registry, and the engine will say what is wrong with it.
	}

	host := strings.ToLower(reference.Domain(name))
	login, err := l.loginFor(ctx, host)
	if err != nil || login.Username == "" {
		return "", err
	}
	return authconfig.Encode(registry.AuthConfig{
		Username:      login.Username,
		Password:      login.Password,
		ServerAddress: host,
	})
}

// loginFor returns the login for a registry, or the zero value if there is none.
func (l *logins) loginFor(ctx context.Context, host string) (wire.Login, error) {
	l.mu.Lock()
	login, configured := l.loginByHost[host]
	l.mu.Unlock()
	if configured {
		return login, nil
	}

	match := ecrHost.FindStringSubmatch(host)
	if match == nil || l.metadata == nil {
		return wire.Login{}, nil
	}
	region := match[1] + match[2] // One of the two groups is empty.
	return l.ecrLogin(ctx, region)
}

// ecrLogin returns the login for ECR in a region, and caches it.
func (l *logins) ecrLogin(ctx context.Context, region string) (wire.Login, error) {
	l.mu.Lock()
	cached := l.tokenByRegion[region]
	l.mu.Unlock()
	if time.Until(cached.expires) > minTokenLifetime {
		return cached.login, nil
	}

	token, err := l.requestECRToken(ctx, region)
	if err != nil {
		return wire.Login{}, fmt.Errorf("logging in to ECR with the node's role (cloud.ec2.instance_profile): %w", err)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.tokenByRegion[region] = token
	return token.login, nil
}

func (l *logins) requestECRToken(ctx context.Context, region string) (ecrToken, error) {
	ctx, cancel := context.WithTimeout(ctx, ecrTimeout)
	defer cancel()

	role := ec2rolecreds.New(func(options *ec2rolecreds.Options) { options.Client = l.metadata })
	awsConfig, err := config.LoadDefaultConfig(ctx, config.WithRegion(region), config.WithCredentialsProvider(role))
	if err != nil {
		return ecrToken{}, err
	}

	response, err := ecr.NewFromConfig(awsConfig).GetAuthorizationToken(ctx, &ecr.GetAuthorizationTokenInput{})
	if err != nil {
		return ecrToken{}, err
	}
	if len(response.AuthorizationData) == 0 {
		return ecrToken{}, errors.New("ECR returned no token")
	}
	data := response.AuthorizationData[0]

	// The token is "username:password" in base64.
	decoded, err := base64.StdEncoding.DecodeString(aws.ToString(data.AuthorizationToken))
	if err != nil {
		return ecrToken{}, err
	}
	username, password, _ := strings.Cut(string(decoded), ":")
	return ecrToken{
		login:   wire.Login{Username: username, Password: password},
		expires: aws.ToTime(data.ExpiresAt),
	}, nil
}
