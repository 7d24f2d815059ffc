package storage

// This file reads public buckets, which need no credentials and may refuse the dispatcher's.

import (
	"context"
	"fmt"
	"net/http"
	"time"
)

const (
	// credentialsWait is how long a read waits for credentials before it tries without them. On a
	// machine that has none, the SDK looks for several seconds.
	credentialsWait = time.Second

	// credentialsTimeout ends a search for credentials that nobody is waiting for.
	credentialsTimeout = time.Minute
)

// read makes a request that changes nothing. It tries both with the dispatcher's credentials and
// without, because one bucket may be public in one place and private in another. It starts with
// the way that last worked, and reports whether the answer came from an unsigned request.
func (c *s3Clients) read(ctx context.Context, b *bucket, request s3Request) (unsigned bool, err error) {
	signFirst := !b.preferUnsigned.Load() && c.findCredentials(ctx)
	if !signFirst {
		return c.readUnsignedFirst(ctx, b, request)
	}

	signedErr := c.send(ctx, b, withCredentials, request)
	if !isRefusal(signedErr) {
		return false, signedErr
	}
	unsignedErr := c.sendUnsigned(ctx, b, request)
	if unsignedErr == nil || httpStatus(unsignedErr) == http.StatusNotFound {
		return true, unsignedErr
	}
	return false, signedErr // What S3 says of the credentials is what the operator needs to know.
}

// readUnsignedFirst tries without credentials, and then with them. If both fail, it returns the error that says more.
func (c *s3Clients) readUnsignedFirst(ctx context.Context, b *bucket, request s3Request) (unsigned bool, err error) {
	unsignedErr := c.sendUnsigned(ctx, b, request)
	// Some compatible stores answer 404 for what is private, so that is final only if nothing else can be tried.
	notFound := httpStatus(unsignedErr) == http.StatusNotFound
	if unsignedErr == nil || (notFound && c.credentialsMissing.Load()) {
		return true, unsignedErr
	}

	signedErr := c.send(ctx, b, withCredentials, request)
	if signedErr == nil {
		b.preferUnsigned.Store(false)
		c.credentialsMissing.Store(false)
		return false, nil
	}

	// With no credentials to sign it, a request gets no status.
	couldNotSign := httpStatus(signedErr) == 0
	switch {
	case couldNotSign && isRefusal(unsignedErr):
		return false, &unsignedOnlyError{refusal: unsignedErr, signingErr: signedErr}
	case (couldNotSign || isRefusal(signedErr)) && !isRefusal(unsignedErr):
		return true, unsignedErr
	default:
		return false, signedErr
	}
}

func (c *s3Clients) sendUnsigned(ctx context.Context, b *bucket, request s3Request) error {
	err := c.send(ctx, b, withoutCredentials, request)
	if err == nil {
		b.isPublic.Store(true)
		b.preferUnsigned.Store(true)
	}
	return err
}

// findCredentials looks for the dispatcher's credentials, and reports whether it found any in time.
// After a search has found none, it does not wait for later searches, which run in the background.
func (c *s3Clients) findCredentials(ctx context.Context) bool {
	client, err := c.client(ctx, clientKey{})
	if err != nil || client.Options().Credentials == nil {
		return false
	}

	search := c.credentialSearch.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), credentialsTimeout)
		defer cancel()
		_, err := client.Options().Credentials.Retrieve(ctx) // The SDK caches what it finds.
		c.credentialsMissing.Store(err != nil)
		return nil, err
	})
	if c.credentialsMissing.Load() {
		return false
	}
	select {
	case result := <-search:
		return result.Err == nil
	case <-time.After(credentialsWait):
		return false
	}
}

// isRefusal reports whether S3 refused a request because of its credentials, or its lack of them.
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
