package storage

import (
	"context"
	"net/http"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// maxHeadRequests is the largest number of objects that are checked with a request each. For more,
// it is cheaper to list the bucket, which gives up to 1,000 keys in a request.
const maxHeadRequests = 16

// exist is [Access.Exists] for objects, which are all in one bucket.
func (c *s3Clients) exist(ctx context.Context, objects []Location) ([]bool, error) {
	// An object whose URL can be read in two ways is looked for under both keys.
	candidates := slices.Clone(objects)
	for _, object := range objects {
		if object.spacedPath != "" {
			candidates = append(candidates, object.withSpaces())
		}
	}

	check := c.checkOneByOne
	if len(objects) > maxHeadRequests {
		check = c.checkByListing
	}
	found := make([]bool, len(candidates))
	err := check(ctx, candidates, found)

	exists, foundWithSpaces := found[:len(objects)], found[len(objects):]
	for i, object := range objects {
		if object.spacedPath != "" {
			exists[i] = exists[i] || foundWithSpaces[0]
			foundWithSpaces = foundWithSpaces[1:]
		}
	}
	return exists, classifyS3Error(objects[0].Bucket, err)
}

// checkOneByOne sets exists[i] for each object. It carries on after a 403, which is how a
// bucket that may not be listed says that an object is missing.
func (c *s3Clients) checkOneByOne(ctx context.Context, objects []Location, exists []bool) error {
	var forbidden error
	for i, object := range objects {
		_, _, err := c.head(ctx, object)
		exists[i] = err == nil
		switch {
		case httpStatus(err) == http.StatusForbidden:
			forbidden = err
		case err != nil && httpStatus(err) != http.StatusNotFound:
			return err
		}
	}
	return forbidden
}

// checkByListing sets exists[i] for each object. After an error it is set for those found until then.
func (c *s3Clients) checkByListing(ctx context.Context, objects []Location, exists []bool) error {
	keys := make([]string, len(objects))
	for i, object := range objects {
		keys[i] = object.Path
	}
	slices.Sort(keys)

	found, err := c.findKeys(ctx, objects[0].Bucket, keys)
	for i, object := range objects {
		exists[i] = found[object.Path]
	}
	return err
}

// findKeys returns those of the wanted keys, which must be sorted, that a bucket has.
//
// S3 lists keys in order, and can start after any key. Each page starts just before the next key that
// is wanted, so a long run of other objects between two wanted keys is skipped instead of read.
func (c *s3Clients) findKeys(ctx context.Context, bucket string, wanted []string) (map[string]bool, error) {
	found := map[string]bool{}
	prefix := commonPrefix(wanted[0], wanted[len(wanted)-1])
	lastListed := ""
	for len(wanted) > 0 {
		page, err := c.listPage(ctx, s3.ListObjectsV2Input{
			Bucket:     &bucket,
			Prefix:     &prefix,
			StartAfter: new(max(lastListed, justBefore(wanted[0]))),
		})
		if err != nil {
			return found, err
		}

		for _, object := range page.Contents {
			lastListed = aws.ToString(object.Key)
			position, isWanted := slices.BinarySearch(wanted, lastListed)
			if isWanted {
				found[lastListed] = true
			}
			wanted = wanted[position:] // The listing has passed the earlier keys.
		}
		if !aws.ToBool(page.IsTruncated) || len(page.Contents) == 0 {
			break
		}
	}
	return found, nil
}

// commonPrefix returns the longest prefix of both keys that does not end in the middle of a character.
func commonPrefix(a, b string) string {
	for start, r := range a {
		end := start + len(string(r))
		if end > len(b) || a[start:end] != b[start:end] {
			return a[:start]
		}
	}
	return a
}

// justBefore returns a key that sorts shortly before the given one, by dropping its last character.
func justBefore(key string) string {
	runes := []rune(key)
	return string(runes[:max(0, len(runes)-1)])
}
