package storage

// This file reads public buckets, which need no credentials and may refuse the dispatcher's.

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// credentialsWait is how long a read waits for credentials before it tries without them. On a
// machine that has none, the SDK looks for several seconds.
const credentialsWait = time.Second

// An s3Request makes one request with the client that it is given.
type s3Request func(*s3.Client) error

// read makes a request that changes nothing. It tries both with the dispatcher's credentials and
// without, because one bucket may be public in one place and private in another. It starts with
// the way that last worked, and reports whether the answer came from an unsigned request.
func (c *s3Clients) read(ctx context.Context, b *bucket, request s3Request) (unsigned bool, err error) {
	unsignedFirst := b.preferUnsigned.Load() || !c.hasCredentials(ctx)
	firstErr := c.send(ctx, b, unsignedFirst, request)
	if !isRefusal(firstErr) {
		b.noteRead(unsignedFirst, firstErr)
		return unsignedFirst, firstErr
	}

	secondErr := c.send(ctx, b, !unsignedFirst, request)
	switch {
	case secondErr == nil || httpStatus(secondErr) == http.StatusNotFound:
		b.noteRead(!unsignedFirst, secondErr)
		return !unsignedFirst, secondErr
	case !unsignedFirst && b.isPublic.Load() && !isRefusal(secondErr):
		return true, secondErr
	case !unsignedFirst:
		return false, firstErr // What S3 says of the credentials is what the operator needs to know.
	case httpStatus(secondErr) == 0:
		return false, &unsignedOnlyError{refusal: firstErr, signingErr: secondErr}
	default:
		return false, secondErr
	}
}

func (b *bucket) noteRead(unsigned bool, err error) {
	if err != nil && httpStatus(err) != http.StatusNotFound {
		return
	}
	b.preferUnsigned.Store(unsigned)
	if unsigned {
		b.isPublic.Store(true)
	}
}

func (c *s3Clients) hasCredentials(ctx context.Context) bool {
	client, err := c.client(ctx, clientKey{})
	if err != nil || client.Options().Credentials == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, credentialsWait)
	defer cancel()
	_, err = client.Options().Credentials.Retrieve(ctx)
	return err == nil
}

// isRefusal reports whether S3 refused a request for who sent it.
func isRefusal(err error) bool {
	status := httpStatus(err)
	if status == http.StatusForbidden || status == http.StatusUnauthorized {
		return true
	}
	switch errorCode(err) {
	case codeBadRequest, "ExpiredToken", "InvalidToken", "TokenRefreshRequired":
		return true
	default:
		return false
	}
}

// An unsignedOnlyError says that S3 refused an unsigned request, and that no signed one could be made.
type unsignedOnlyError struct{ refusal, signingErr error }

func (e *unsignedOnlyError) Error() string {
	return fmt.Sprintf("it answers %s without credentials, and a request with them failed: %v",
		errorCode(e.refusal), e.signingErr)
}

func (e *unsignedOnlyError) Unwrap() error { return e.refusal }
