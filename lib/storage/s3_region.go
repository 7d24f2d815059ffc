package storage

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

const (
	regionHeader = "X-Amz-Bucket-Region"

	// noLocationMessage is how S3 says that a bucket is in us-east-1, whose buckets have no location constraint.
	noLocationMessage = "The unspecified location constraint is incompatible " +
		"for the region specific endpoint this request was sent to."

	// responseTimeout makes the SDK retry on a connection that has gone silent. The aws command waits as long.
	responseTimeout = time.Minute
)

// regionInMessage matches the messages of IllegalLocationConstraintException and
// AuthorizationHeaderMalformed, and captures the bucket's region.
var regionInMessage = regexp.MustCompile(`(?:^The |expecting ')([a-z]{2,4}(?:-[a-z]+)+-[0-9]+)(?: location constraint|')`)

// findRegion returns the region of a bucket, if an error shows it or suggests that the request went to
// the wrong one. Otherwise it returns "".
//
// S3 answers such a request with 301, with 307 if the bucket is new, or with 400 if either region is
// an opt-in region. Not every answer names the region, and the answer to a HEAD has no message at all.
func findRegion(ctx context.Context, client *s3.Client, bucket string, err error) string {
	region := regionInError(err)
	if region != "" || !mayBeWrongRegion(err) {
		return region
	}

	head, err := client.HeadBucket(ctx, &s3.HeadBucketInput{Bucket: &bucket})
	if err == nil {
		return aws.ToString(head.BucketRegion)
	}
	region = regionInError(err)
	if region != "" {
		return region
	}

	// Unlike the answer to a HEAD, the answer to a listing has a message, which may name the region.
	_, err = client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: &bucket, MaxKeys: new(int32(1))})
	return regionInError(err)
}

func regionInError(err error) string {
	response, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok {
		return ""
	}
	if region := response.Response.Header.Get(regionHeader); region != "" {
		return region
	}

	apiErr, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return ""
	}
	if apiErr.ErrorMessage() == noLocationMessage {
		return "us-east-1"
	}
	if match := regionInMessage.FindStringSubmatch(apiErr.ErrorMessage()); match != nil {
		return match[1]
	}
	return ""
}

func mayBeWrongRegion(err error) bool {
	switch httpStatus(err) {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusTemporaryRedirect:
		return true
	}
	switch errorCode(err) {
	case codeBadRequest, "IllegalLocationConstraintException", "AuthorizationHeaderMalformed":
		return true
	default:
		return false
	}
}

// adjustHTTPClient returns a client that does not follow a redirect to another region. The
// signature would be wrong there, and berth must learn the region to sign URLs for nodes.
func adjustHTTPClient(client s3.HTTPClient) s3.HTTPClient {
	buildable, ok := client.(*awshttp.BuildableClient)
	if !ok {
		return client
	}

	checkRedirect := func(next *http.Request, earlier []*http.Request) error {
		status := next.Response.StatusCode
		keepsMethod := status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect
		toAnotherRegion := next.Response.Header.Get(regionHeader) != "" || s3Host.MatchString(next.URL.Host)
		if !keepsMethod || toAnotherRegion || len(earlier) > maxRedirects {
			return http.ErrUseLastResponse
		}
		// Some compatible stores redirect each request to the server that holds the object.
		if next.URL.Host != earlier[0].URL.Host {
			next.Header.Del("X-Amz-Security-Token")
		}
		return nil
	}
	transport := buildable.GetTransport()
	transport.ResponseHeaderTimeout = responseTimeout
	return &http.Client{Transport: transport, CheckRedirect: checkRedirect}
}
