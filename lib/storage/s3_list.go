package storage

import (
	"context"
	"io/fs"
	"path"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/berth-dispatch/berth/lib/wire"
)

// list is [Access.List] for S3.
func (c *s3Clients) list(ctx context.Context, l Location) ([]wire.Entry, error) {
	var entries []wire.Entry
	err := c.call(ctx, l.Bucket, func(client *s3.Client) error {
		var err error
		entries, err = listObjectOrFolder(ctx, client, l)
		return err
	})
	return entries, err
}

// listObjectOrFolder decides what a name means, since S3 has no real folders. A name that ends in a
// slash is a folder. Any other is the object of that name if there is one, and otherwise a folder.
// The exception is an empty object, which some tools create to mark a folder of the same name.
func listObjectOrFolder(ctx context.Context, client *s3.Client, l Location) ([]wire.Entry, error) {
	if l.Path == l.keyPrefix() {
		return listFolder(ctx, client, l)
	}

	object, err := headObject(ctx, client, l)
	if isMissingOrForbidden(err) {
		return listFolder(ctx, client, l)
	}
	if err != nil {
		return nil, err
	}
	entry := wire.Entry{Size: aws.ToInt64(object.ContentLength), Version: aws.ToString(object.ETag)}
	if entry.Size != 0 {
		return []wire.Entry{entry}, nil
	}

	entries, err := listFolder(ctx, client, l)
	if isMissingOrForbidden(err) {
		return []wire.Entry{entry}, nil // It is no marker, but an empty file.
	}
	return entries, err
}

// listFolder lists the objects under l. If there are none, the error is [fs.ErrNotExist].
func listFolder(ctx context.Context, client *s3.Client, l Location) ([]wire.Entry, error) {
	prefix := l.keyPrefix()
	entries := []wire.Entry{{Folder: true}} // The first entry is for l itself.
	pages := s3.NewListObjectsV2Paginator(client, &s3.ListObjectsV2Input{Bucket: &l.Bucket, Prefix: &prefix})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, object := range page.Contents {
			key := aws.ToString(object.Key)
			entries = append(entries, wire.Entry{
				Name:    strings.TrimPrefix(key, prefix),
				Folder:  strings.HasSuffix(key, "/"),
				Size:    aws.ToInt64(object.Size),
				Version: aws.ToString(object.ETag),
			})
		}
	}

	if len(entries) == 1 {
		return nil, fs.ErrNotExist
	}
	convertMarkersToFolders(entries)
	return entries, nil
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
