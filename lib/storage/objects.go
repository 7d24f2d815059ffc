package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// mostHeads is how many objects are asked for one by one. More are found by listing.
const mostHeads = 16

// objects reaches S3, with credentials and endpoints from the SDK's usual sources.
type objects struct {
	region  string
	regions sync.Map // by bucket, of those that are elsewhere

	mu     sync.Mutex
	client *s3.Client // nil until it is needed
}

func (o *objects) connect(ctx context.Context) (*s3.Client, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.client == nil {
		settings, err := config.LoadDefaultConfig(ctx, config.WithDefaultRegion(cmp.Or(o.region, "us-east-1")), config.WithLogger(logging.Nop{}))
		if err != nil {
			return nil, err
		}
		o.client = s3.NewFromConfig(settings, func(options *s3.Options) { options.UsePathStyle = options.BaseEndpoint != nil })
	}
	return o.client, nil
}

func (o *objects) exist(ctx context.Context, locations []Location) ([]bool, error) {
	exists, bucket := make([]bool, len(locations)), locations[0].Bucket
	client, err := o.connect(ctx)
	if err != nil {
		return exists, err
	}
	ask := head
	if len(locations) > mostHeads {
		ask = list
	}
	inRegion := func(options *s3.Options) {
		if region, moved := o.regions.Load(bucket); moved {
			options.Region = region.(string)
		}
	}
	err = ask(ctx, client, locations, exists, inRegion)
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && response.HTTPStatusCode() == http.StatusMovedPermanently {
		o.regions.Store(bucket, response.Response.Header.Get("X-Amz-Bucket-Region"))
		err = ask(ctx, client, locations, exists, inRegion)
	}
	if refusal, ok := errors.AsType[smithy.APIError](err); ok { // without the request's id, which differs each time
		err = fmt.Errorf("s3://%s: %s: %s", bucket, refusal.ErrorCode(), refusal.ErrorMessage())
	}
	return exists, err
}

func head(ctx context.Context, client *s3.Client, locations []Location, exists []bool, option func(*s3.Options)) error {
	for i, l := range locations {
		_, err := client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &l.Bucket, Key: &l.Path}, option)
		response, answered := errors.AsType[*smithyhttp.ResponseError](err)
		if exists[i] = err == nil; err != nil && (!answered || response.HTTPStatusCode() != http.StatusNotFound) {
			return err
		}
	}
	return nil
}

// list reads the keys from the first that is wanted to the last, and skips ahead over others.
func list(ctx context.Context, client *s3.Client, locations []Location, exists []bool, option func(*s3.Options)) error {
	keys, found := make([]string, len(locations)), map[string]bool{}
	for i, l := range locations {
		keys[i] = l.Path
	}
	defer func() {
		for i, l := range locations {
			exists[i] = found[l.Path]
		}
	}()
	slices.Sort(keys)
	input := &s3.ListObjectsV2Input{Bucket: &locations[0].Bucket, Prefix: new(commonPrefix(keys[0], keys[len(keys)-1]))}
	for seen := ""; len(keys) > 0; {
		input.StartAfter = new(max(seen, justBefore(keys[0])))
		page, err := client.ListObjectsV2(ctx, input, option)
		if err != nil {
			return err
		}
		for _, object := range page.Contents {
			seen = aws.ToString(object.Key)
			i, wanted := slices.BinarySearch(keys, seen)
			if keys = keys[i:]; wanted {
				found[seen] = true
			}
		}
		if !aws.ToBool(page.IsTruncated) || len(page.Contents) == 0 {
			break
		}
	}
	return nil
}

func commonPrefix(a, b string) string {
	for i, r := range a {
		if end := i + len(string(r)); end > len(b) || a[i:end] != b[i:end] {
			return a[:i]
		}
	}
	return a
}

// justBefore returns a key that sorts before the given one, and close to it.
func justBefore(key string) string {
	runes := []rune(key)
	return string(runes[:max(0, len(runes)-1)])
}
