package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"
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

// s3Clients holds an S3 client for the region of each bucket. Credentials and endpoints come from
// the AWS SDK's usual sources.
type s3Clients struct {
	defaultRegion string

	// byBucket maps each bucket that has answered to the *s3.Client for its region.
	byBucket sync.Map

	mu            sync.Mutex
	defaultClient *s3.Client // It is made on first use, since many clusters never use S3.
}

// clientFor returns the client for a bucket's region if that is known, and otherwise the default client.
func (c *s3Clients) clientFor(ctx context.Context, bucket string) (*s3.Client, error) {
	if client, ok := c.byBucket.Load(bucket); ok {
		return client.(*s3.Client), nil
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.defaultClient != nil {
		return c.defaultClient, nil
	}

	settings, err := config.LoadDefaultConfig(ctx,
		config.WithDefaultRegion(cmp.Or(c.defaultRegion, "us-east-1")),
		config.WithLogger(logging.Nop{}),
	)
	if err != nil {
		return nil, err
	}
	c.defaultClient = s3.NewFromConfig(settings, func(options *s3.Options) {
		// A compatible store at a custom endpoint seldom has a host name for each bucket.
		options.UsePathStyle = options.BaseEndpoint != nil
		// A signed URL cannot include the checksum of a body that does not exist yet, and many
		// compatible stores do not support checksums at all.
		options.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		options.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	})
	return c.defaultClient, nil
}

// call runs an operation on a bucket. If S3 answers that the bucket is in another region, call runs
// the operation once more with a client for that region, and remembers the client.
func (c *s3Clients) call(ctx context.Context, bucket string, operation func(*s3.Client) error) error {
	client, err := c.clientFor(ctx, bucket)
	if err != nil {
		return err
	}

	err = operation(client)
	if region, moved := redirectRegion(err); moved {
		client = s3.New(client.Options(), func(options *s3.Options) { options.Region = region })
		err = operation(client)
	}

	// Learning that an object does not exist also shows that this is the right client for the bucket.
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		c.byBucket.Store(bucket, client)
		return err
	}
	return classifyS3Error(bucket, err)
}

// redirectRegion reports whether an error says that the bucket is in another region, and which.
func redirectRegion(err error) (region string, moved bool) {
	response, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok || response.HTTPStatusCode() != http.StatusMovedPermanently {
		return "", false
	}
	return response.Response.Header.Get("X-Amz-Bucket-Region"), true
}

// classifyS3Error turns an error from the SDK into one that wraps [ErrUnavailable], or into an s3Error.
func classifyS3Error(bucket string, err error) error {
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

func headObject(ctx context.Context, client *s3.Client, l Location) (*s3.HeadObjectOutput, error) {
	return client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &l.Bucket, Key: &l.Path})
}
