package storage

import (
	"context"
	"io/fs"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/berth-dispatch/berth/lib/wire"
)

// list is [Access.List] for S3.
func (c *s3Clients) list(ctx context.Context, l Location) ([]wire.Entry, error) {
	entries, err := c.listObjectOrFolder(ctx, l)
	if l.spacedPath != "" && isMissingOrForbidden(err) {
		entries, err = c.listObjectOrFolder(ctx, l.withSpaces())
	}
	return entries, classifyS3Error(l.Bucket, err)
}

// CheckRead tests whether the objects under l can be listed and read. It lists one key, and asks
// for that object's details. If there is no object under l, the error is [fs.ErrNotExist].
//
// A refusal by S3 has a method ErrorCode() string, as for [Access.FinishUpload].
func (a *Access) CheckRead(ctx context.Context, l Location) error {
	clients, err := a.s3For(ctx, l)
	if err != nil {
		return err
	}
	page, err := clients.listPage(ctx, s3.ListObjectsV2Input{
		Bucket:  &l.Bucket,
		Prefix:  new(l.keyPrefix()),
		MaxKeys: new(int32(1)),
	})
	if err != nil {
		return classifyS3Error(l.Bucket, err)
	}
	if len(page.Contents) == 0 {
		return fs.ErrNotExist
	}

	l.Path = aws.ToString(page.Contents[0].Key)
	_, _, err = clients.head(ctx, l)
	return classifyS3Error(l.Bucket, err)
}

// listObjectOrFolder decides what a name means, since S3 has no real folders. A name that ends in a
// slash is a folder. Any other is the object of that name if there is one, and otherwise a folder.
// The exception is an empty object, which some tools create to mark a folder of the same name.
func (c *s3Clients) listObjectOrFolder(ctx context.Context, l Location) ([]wire.Entry, error) {
	if l.Path == l.keyPrefix() {
		return c.listFolder(ctx, l)
	}

	object, _, err := c.head(ctx, l)
	// A 400 says nothing, but the listing gets an answer with a code and a message.
	if isMissingOrForbidden(err) || errorCode(err) == codeBadRequest {
		return c.listFolder(ctx, l)
	}
	if err != nil {
		return nil, err
	}
	entry := objectEntry(object.ContentLength, object.ETag, object.LastModified)
	if entry.Size != 0 {
		return []wire.Entry{entry}, nil
	}

	entries, err := c.listFolder(ctx, l)
	if isMissingOrForbidden(err) {
		return []wire.Entry{entry}, nil // It is no marker, but an empty file.
	}
	return entries, err
}

func objectEntry(size *int64, etag *string, modified *time.Time) wire.Entry {
	return wire.Entry{
		Size:    aws.ToInt64(size),
		Version: aws.ToString(etag),
		// Some stores list fractions of a second, which a HEAD leaves out. An index that is
		// named alone could then seem older than its data file in a folder.
		Modified: aws.ToTime(modified).Truncate(time.Second),
	}
}

// listFolder lists the objects under l. If there are none, the error is [fs.ErrNotExist].
func (c *s3Clients) listFolder(ctx context.Context, l Location) ([]wire.Entry, error) {
	prefix := l.keyPrefix()
	entries := []wire.Entry{{Folder: true}} // The first entry is for l itself.
	input := s3.ListObjectsV2Input{Bucket: &l.Bucket, Prefix: &prefix}
	for {
		page, err := c.listPage(ctx, input)
		if err != nil {
			return nil, err
		}
		for _, object := range page.Contents {
			key := aws.ToString(object.Key)
			entry := objectEntry(object.Size, object.ETag, object.LastModified)
			entry.Name = strings.TrimPrefix(key, prefix)
			entry.Folder = strings.HasSuffix(key, "/")
			entries = append(entries, entry)
		}

		input.ContinuationToken = page.NextContinuationToken
		if !aws.ToBool(page.IsTruncated) || aws.ToString(input.ContinuationToken) == "" {
			break
		}
	}

	if len(entries) == 1 {
		return nil, fs.ErrNotExist
	}
	convertMarkersToFolders(entries)
	return entries, nil
}

// listPage returns one page of a listing. It has the keys sent URL-encoded, because XML cannot hold
// every character that a key can.
func (c *s3Clients) listPage(ctx context.Context, input s3.ListObjectsV2Input) (*s3.ListObjectsV2Output, error) {
	input.EncodingType = types.EncodingTypeUrl
	var page *s3.ListObjectsV2Output
	_, err := c.read(ctx, c.bucket(*input.Bucket), func(client *s3.Client) (err error) {
		page, err = client.ListObjectsV2(ctx, &input)
		return err
	})
	if err != nil || page.EncodingType != types.EncodingTypeUrl { // Not every store encodes when asked.
		return page, err
	}

	for i, object := range page.Contents {
		key, err := url.QueryUnescape(aws.ToString(object.Key))
		if err == nil {
			page.Contents[i].Key = &key
		}
	}
	return page, nil
}

// convertMarkersToFolders turns an empty object into a folder if other objects are under its name. A
// file system could not hold both the file "a" and the file "a/b".
func convertMarkersToFolders(entries []wire.Entry) {
	isParent := map[string]bool{}
	for _, entry := range entries {
		// This ends at the latest at "/", which is its own parent.
		for dir := path.Dir("/" + entry.Name); !isParent[dir]; dir = path.Dir(dir) {
			isParent[dir] = true
		}
	}

	for i, entry := range entries {
		if entry.Size == 0 && isParent[path.Clean("/"+entry.Name)] {
			entries[i].Folder = true
		}
	}
}
