package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/berth-dispatch/berth/lib/wire"
)

// mostHeads is how many objects are asked for one by one. More are found by listing.
const mostHeads = 16

// objects reaches S3, with credentials and endpoints from the SDK's usual sources.
type objects struct {
	region  string
	reached sync.Map // the client of each bucket that has answered

	mu     sync.Mutex
	client *s3.Client // nil until it is needed
}

// ErrUnavailable marks a failure of S3 that may pass.
var ErrUnavailable = errors.New("S3 is not available")

func (o *objects) connect(ctx context.Context, bucket string) (*s3.Client, error) {
	if client, ok := o.reached.Load(bucket); ok {
		return client.(*s3.Client), nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.client == nil {
		settings, err := config.LoadDefaultConfig(ctx, config.WithDefaultRegion(cmp.Or(o.region, "us-east-1")), config.WithLogger(logging.Nop{}))
		if err != nil {
			return nil, err
		}
		o.client = s3.NewFromConfig(settings, func(options *s3.Options) {
			options.UsePathStyle = options.BaseEndpoint != nil
			// A signed URL cannot know the sum of its body, and many compatible stores take none.
			options.RequestChecksumCalculation, options.ResponseChecksumValidation = aws.RequestChecksumCalculationWhenRequired, aws.ResponseChecksumValidationWhenRequired
		})
	}
	return o.client, nil
}

// call asks something of a bucket, and again in its own region if that is another.
func (o *objects) call(ctx context.Context, bucket string, ask func(*s3.Client) error) error {
	client, err := o.connect(ctx, bucket)
	if err != nil {
		return err
	}
	err = ask(client)
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && response.HTTPStatusCode() == http.StatusMovedPermanently {
		client = s3.New(client.Options(), func(options *s3.Options) { options.Region = response.Response.Header.Get("X-Amz-Bucket-Region") })
		err = ask(client)
	}
	refusal, refused := errors.AsType[smithy.APIError](err)
	switch status := statusOf(err); {
	case err == nil || errors.Is(err, fs.ErrNotExist):
		o.reached.Store(bucket, client)
		return err
	case !refused:
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	case status >= http.StatusInternalServerError || status == http.StatusTooManyRequests:
		return fmt.Errorf("%w: s3://%s: %s", ErrUnavailable, bucket, refusal.ErrorCode())
	default: // without the request's id, which differs each time
		return fmt.Errorf("s3://%s: %s: %s", bucket, refusal.ErrorCode(), refusal.ErrorMessage())
	}
}

// statusOf returns 0 for an error that is no reply.
func statusOf(err error) int {
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		return response.HTTPStatusCode()
	}
	return 0
}

func (o *objects) exist(ctx context.Context, locations []Location) ([]bool, error) {
	exists, ask := make([]bool, len(locations)), head
	if len(locations) > mostHeads {
		ask = find
	}
	return exists, o.call(ctx, locations[0].Bucket, func(client *s3.Client) error { return ask(ctx, client, locations, exists) })
}

func head(ctx context.Context, client *s3.Client, locations []Location, exists []bool) error {
	for i, l := range locations {
		_, err := client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &l.Bucket, Key: &l.Path})
		if exists[i] = err == nil; err != nil && statusOf(err) != http.StatusNotFound {
			return err
		}
	}
	return nil
}

// find reads the keys from the first that is wanted to the last, and skips ahead over others.
func find(ctx context.Context, client *s3.Client, locations []Location, exists []bool) error {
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
		page, err := client.ListObjectsV2(ctx, input)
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

// list takes a name for one object if there is one, and else for the prefix of a folder.
// Some tools mark a folder with an empty object of its name, so such a one gives way to a folder.
func (o *objects) list(ctx context.Context, l Location) (entries []wire.Entry, err error) {
	err = o.call(ctx, l.Bucket, func(client *s3.Client) error {
		var empty []wire.Entry
		if l.Path != l.folder() {
			switch object, err := client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &l.Bucket, Key: &l.Path}); {
			case err == nil && aws.ToInt64(object.ContentLength) == 0:
				empty = []wire.Entry{{Version: aws.ToString(object.ETag)}}
			case err == nil:
				entries = []wire.Entry{{Size: *object.ContentLength, Version: aws.ToString(object.ETag)}}
				return nil
			case !isHidden(err):
				return err
			}
		}
		if entries, err = listFolder(ctx, client, l); empty != nil && isHidden(err) {
			entries, err = empty, nil
		}
		return err
	})
	return entries, err
}

// isHidden counts a refusal as an absence, since a policy may allow a prefix and not its name, or the reverse.
func isHidden(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || statusOf(err) == http.StatusNotFound || statusOf(err) == http.StatusForbidden
}

func listFolder(ctx context.Context, client *s3.Client, l Location) ([]wire.Entry, error) {
	entries := []wire.Entry{{Folder: true}}
	for pages := s3.NewListObjectsV2Paginator(client, &s3.ListObjectsV2Input{Bucket: &l.Bucket, Prefix: new(l.folder())}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, object := range page.Contents {
			key := aws.ToString(object.Key)
			entries = append(entries, wire.Entry{Name: strings.TrimPrefix(key, l.folder()), Folder: strings.HasSuffix(key, "/"),
				Size: aws.ToInt64(object.Size), Version: aws.ToString(object.ETag)})
		}
	}
	if len(entries) == 1 {
		return nil, fs.ErrNotExist
	}
	markFolders(entries)
	return entries, nil
}

// markFolders takes an empty object for a folder if others are within its name.
func markFolders(entries []wire.Entry) {
	folders := map[string]bool{}
	for _, entry := range entries {
		for name := path.Dir("/" + entry.Name); !folders[name]; name = path.Dir(name) {
			folders[name] = true
		}
	}
	for i, entry := range entries {
		entries[i].Folder = entry.Folder || entry.Size == 0 && folders[path.Clean("/"+entry.Name)]
	}
}
