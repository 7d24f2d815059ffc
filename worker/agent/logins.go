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
	// loginMargin is how long a token must still be good for, to begin a pull with it.
	loginMargin  = time.Hour
	loginTimeout = 30 * time.Second
)

// ecrHost matches the private registries of ECR, and captures the region.
var ecrHost = regexp.MustCompile(`^\d{12}\.(?:dkr\.ecr(?:-fips)?\.([a-z0-9-]+)\.amazonaws\.com(?:\.cn)?|dkr-ecr(?:-fips)?\.([a-z0-9-]+)\.on\.aws)$`)

// logins knows what to show each registry. Credentials go only to the host that they are for.
type logins struct {
	metadata *imds.Client // gives the node's role; nil if there is none

	mu         sync.Mutex
	configured map[string]wire.Login // by host
	tokens     map[string]ecrToken   // by region
}

type ecrToken struct {
	wire.Login
	expires time.Time
}

func (l *logins) configure(byHost map[string]wire.Login) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.configured = byHost
}

// header returns the credentials for an image as the engine takes them, or "" if there are none.
func (l *logins) header(ctx context.Context, image string) (string, error) {
	name, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return "", nil //nolint:nilerr // it names no registry, and the engine says what is wrong with it
	}
	host := strings.ToLower(reference.Domain(name))
	login, err := l.find(ctx, host)
	if err != nil || login.Username == "" {
		return "", err
	}
	return authconfig.Encode(registry.AuthConfig{Username: login.Username, Password: login.Password, ServerAddress: host})
}

func (l *logins) find(ctx context.Context, host string) (wire.Login, error) {
	l.mu.Lock()
	login, configured := l.configured[host]
	l.mu.Unlock()
	match := ecrHost.FindStringSubmatch(host)
	if configured || match == nil || l.metadata == nil {
		return login, nil
	}
	region := match[1] + match[2]
	l.mu.Lock()
	token := l.tokens[region]
	l.mu.Unlock()
	if time.Until(token.expires) > loginMargin {
		return token.Login, nil
	}
	token, err := l.askECR(ctx, region)
	if err != nil {
		return wire.Login{}, fmt.Errorf("the node's role (cloud.ec2.instance_profile) gets no token from ECR: %w", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tokens[region] = token
	return token.Login, nil
}

func (l *logins) askECR(ctx context.Context, region string) (ecrToken, error) {
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	role := ec2rolecreds.New(func(o *ec2rolecreds.Options) { o.Client = l.metadata })
	settings, err := config.LoadDefaultConfig(ctx, config.WithRegion(region), config.WithCredentialsProvider(role))
	if err != nil {
		return ecrToken{}, err
	}
	reply, err := ecr.NewFromConfig(settings).GetAuthorizationToken(ctx, &ecr.GetAuthorizationTokenInput{})
	if err != nil {
		return ecrToken{}, err
	}
	if len(reply.AuthorizationData) == 0 {
		return ecrToken{}, errors.New("the reply is empty")
	}
	data := reply.AuthorizationData[0]
	pair, err := base64.StdEncoding.DecodeString(aws.ToString(data.AuthorizationToken))
	username, password, _ := strings.Cut(string(pair), ":")
	return ecrToken{wire.Login{Username: username, Password: password}, aws.ToTime(data.ExpiresAt)}, err
}
