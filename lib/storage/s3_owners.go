package storage

// This file chooses the credentials with which an owner's objects are used.

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// UseCredentials makes every request for an owner's S3 objects use the given credentials, and never those
// of this process. The provider must do its own caching. If it fails, methods return its error as it is.
//
// Call it before the Access is first used.
func (a *Access) UseCredentials(owner string, provider aws.CredentialsProvider) {
	if a.s3ByOwner == nil {
		a.s3ByOwner = map[string]*s3Clients{}
	}
	// What one set of credentials has learned of a bucket need not hold for another, so nothing is shared.
	a.s3ByOwner[owner] = &s3Clients{defaultRegion: a.s3.defaultRegion, ownerCredentials: provider}
}

// s3For returns the clients for the owner of a location.
//
// It fails if that owner's credentials cannot be had. A read would otherwise go on
// without any, and S3's refusal of that would hide the real cause.
func (a *Access) s3For(ctx context.Context, l Location) (*s3Clients, error) {
	clients := a.s3ByOwner[l.owner]
	if clients == nil {
		return &a.s3, nil
	}
	_, err := clients.ownerCredentials.Retrieve(ctx)
	return clients, err
}

// urlLifetime returns how long a URL that is signed now should say that it is valid. S3
// refuses one whose session has expired, whatever it says.
func (c *s3Clients) urlLifetime(ctx context.Context) time.Duration {
	if c.ownerCredentials == nil {
		return signedURLLifetime
	}
	credentials, err := c.ownerCredentials.Retrieve(ctx)
	if err != nil || !credentials.CanExpire {
		return signedURLLifetime // After an error, signing fails too.
	}
	return max(time.Second, min(signedURLLifetime, time.Until(credentials.Expires)))
}
