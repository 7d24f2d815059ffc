package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/sync/singleflight"
)

// ErrUnavailable is wrapped by an error from S3 that is worth retrying: a network failure,
// throttling or a server error. Test for it with [errors.Is].
var ErrUnavailable = errors.New("S3 is not available")

// An s3Error is a refusal by S3 that a retry would not change, such as AccessDenied. It leaves out
// the id of the request, so that a repeated failure has the same text and is not stored as a new reason.
type s3Error struct {
	bucket  string
	code    string
	message string
}

// Error returns "s3://BUCKET: CODE: MESSAGE". The text is relayed to agents, and older ones look for
// the code in it, so its form must not change.
func (e *s3Error) Error() string { return fmt.Sprintf("s3://%s: %s: %s", e.bucket, e.code, e.message) }

// ErrorCode returns S3's code for the refusal, such as "NoSuchUpload".
func (e *s3Error) ErrorCode() string { return e.code }

// codeBadRequest is the code that the SDK gives to a 400 with no body, which is all that a HEAD gets.
const codeBadRequest = "BadRequest"

// s3Clients holds an S3 client for each region, and what is known of each bucket. Credentials and
// endpoints come from the AWS SDK's usual sources.
type s3Clients struct {
	defaultRegion string

	// ownerCredentials, if set, replaces the credentials that the SDK would find.
	ownerCredentials aws.CredentialsProvider

	// credentialsMissing is set if the latest search for credentials found none.
	credentialsMissing atomic.Bool
	credentialSearch   singleflight.Group

	// mu guards the maps. They are filled on first use, since many clusters never use S3.
	mu      sync.Mutex
	clients map[clientKey]*s3.Client
	buckets map[string]*bucket
}

// These name the two values of the parameter "unsigned", so that a call says what it means.
const (
	withCredentials    = false
	withoutCredentials = true
)

// A clientKey selects a client. The zero value is the one that the SDK's own settings give.
type clientKey struct {
	region   string
	unsigned bool
}

// A bucket holds what S3's answers have shown about one bucket.
type bucket struct {
	name string

	// region is nil unless S3 has said that the bucket is outside the default region.
	region atomic.Pointer[string]

	// regionChecked is set once a request has been made to check the region for signed URLs.
	regionChecked atomic.Bool
	// signedReadsWork is set once an object has been found with the dispatcher's credentials.
	signedReadsWork atomic.Bool

	// isPublic is set once any read has succeeded without credentials.
	isPublic atomic.Bool
	// preferUnsigned is set if the latest read that succeeded had no credentials.
	preferUnsigned atomic.Bool
}

func (b *bucket) clientKey(unsigned bool) clientKey {
	return clientKey{region: aws.ToString(b.region.Load()), unsigned: unsigned}
}

func (c *s3Clients) bucket(name string) *bucket {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.buckets == nil {
		c.buckets = map[string]*bucket{}
	}
	if c.buckets[name] == nil {
		c.buckets[name] = &bucket{name: name}
	}
	return c.buckets[name]
}

func (c *s3Clients) client(ctx context.Context, key clientKey) (*s3.Client, error) {
	c.mu.Lock()
	defer c.mu.Unlock()

	// Every other client is a copy of the default one, so the SDK's settings are read only once.
	defaultKey := clientKey{}
	if c.clients == nil {
		client, err := c.newDefaultClient(ctx)
		if err != nil {
			return nil, &settingsError{err}
		}
		c.clients = map[clientKey]*s3.Client{defaultKey: client}
	}

	if c.clients[key] == nil {
		c.clients[key] = s3.New(c.clients[defaultKey].Options(), func(options *s3.Options) {
			options.Region = cmp.Or(key.region, options.Region)
			if key.unsigned {
				options.Credentials = aws.AnonymousCredentials{}
			}
		})
	}
	return c.clients[key], nil
}

// A settingsError means that the AWS SDK's own settings cannot be read, which a retry would not change.
type settingsError struct{ error }

func (c *s3Clients) newDefaultClient(ctx context.Context) (*s3.Client, error) {
	settings, err := config.LoadDefaultConfig(ctx,
		config.WithDefaultRegion(cmp.Or(c.defaultRegion, "us-east-1")),
		config.WithLogger(logging.Nop{}),
	)
	if err != nil {
		return nil, err
	}
	return s3.NewFromConfig(settings, func(options *s3.Options) {
		// A compatible store at a custom endpoint seldom has a host name for each bucket.
		options.UsePathStyle = options.BaseEndpoint != nil
		// A signed URL cannot include the checksum of a body that does not exist yet, and many
		// compatible stores do not support checksums at all.
		options.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		options.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		options.HTTPClient = adjustHTTPClient(options.HTTPClient)
		if c.ownerCredentials != nil {
			options.Credentials = c.ownerCredentials
		}
	}), nil
}

// An s3Request makes one request with the client that it is given.
type s3Request func(*s3.Client) error

// send makes a request to a bucket. If S3 answers that the bucket is in another region, send
// remembers the region and makes the request once more. It returns the SDK's own error.
func (c *s3Clients) send(ctx context.Context, b *bucket, unsigned bool, request s3Request) error {
	client, err := c.client(ctx, b.clientKey(unsigned))
	if err != nil {
		return err
	}
	requestErr := request(client)
	region := findRegion(ctx, client, b.name, requestErr)
	if region == "" || region == client.Options().Region {
		return requestErr
	}

	b.region.Store(&region)
	client, err = c.client(ctx, b.clientKey(unsigned))
	if err != nil {
		return err
	}
	return request(client)
}

// write makes a request that changes a bucket, with the dispatcher's credentials.
func (c *s3Clients) write(ctx context.Context, bucket string, request s3Request) error {
	return classifyS3Error(bucket, c.send(ctx, c.bucket(bucket), withCredentials, request))
}

// head describes an object, and reports whether that took an unsigned request.
func (c *s3Clients) head(ctx context.Context, l Location) (object *s3.HeadObjectOutput, unsigned bool, err error) {
	unsigned, err = c.read(ctx, c.bucket(l.Bucket), func(client *s3.Client) (err error) {
		object, err = client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &l.Bucket, Key: &l.Path})
		return err
	})
	return object, unsigned, err
}

// classifyS3Error turns an error from the SDK into one that wraps [ErrUnavailable], or into an s3Error.
// It returns nil, [fs.ErrNotExist] and a settingsError as they are.
func classifyS3Error(bucket string, err error) error {
	_, badSettings := errors.AsType[*settingsError](err)
	isMissing := err == fs.ErrNotExist //nolint:errorlint // The error for a missing credentials file wraps it too.
	if err == nil || isMissing || badSettings {
		return err
	}
	if unsignedOnly, ok := errors.AsType[*unsignedOnlyError](err); ok {
		return fmt.Errorf("%w: s3://%s: %s", ErrUnavailable, bucket, unsignedOnly.Error())
	}
	apiErr, answered := errors.AsType[smithy.APIError](err)
	if !answered {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}

	status := httpStatus(err)
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests {
		return fmt.Errorf("%w: s3://%s: %s", ErrUnavailable, bucket, apiErr.ErrorCode())
	}
	return &s3Error{bucket: bucket, code: apiErr.ErrorCode(), message: apiErr.ErrorMessage()}
}

// errorCode returns S3's code in an error from the SDK, or "" if there was no response.
func errorCode(err error) string {
	if apiErr, ok := errors.AsType[smithy.APIError](err); ok {
		return apiErr.ErrorCode()
	}
	return ""
}

// httpStatus returns the HTTP status in an error from the SDK, or 0 if there was no response.
func httpStatus(err error) int {
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		return response.HTTPStatusCode()
	}
	return 0
}

// isMissingOrForbidden reports whether an error may mean only that there is no such object or folder.
// A 403 counts, because a bucket's policy can allow "data/*" and not "data", or the reverse.
func isMissingOrForbidden(err error) bool {
	status := httpStatus(err)
	return errors.Is(err, fs.ErrNotExist) || status == http.StatusNotFound || status == http.StatusForbidden
}
