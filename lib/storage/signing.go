package storage

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/berth-dispatch/berth/lib/wire"
)

// signedFor is how long a signed URL serves. It need only last until its request begins.
const signedFor = 15 * time.Minute

// list takes a name for one object if there is one, and else for the prefix of a folder.
func (o *objects) list(ctx context.Context, l Location) (entries []wire.Entry, err error) {
	err = o.call(ctx, l.Bucket, func(client *s3.Client) error {
		if l.Path != l.folder() {
			object, err := client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &l.Bucket, Key: &l.Path})
			if err == nil {
				entries = []wire.Entry{{Size: aws.ToInt64(object.ContentLength), Version: aws.ToString(object.ETag)}}
			}
			if status := statusOf(err); status != http.StatusNotFound && status != http.StatusForbidden { // a prefix may be allowed, and not its name
				return err
			}
		}
		entries, err = listFolder(ctx, client, l)
		return err
	})
	return entries, err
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
	return entries, nil
}

// SignRead returns a URL from which anyone may read an object, for a while.
func (a *Access) SignRead(ctx context.Context, l Location) (string, error) {
	return a.objects.sign(ctx, l, func(signer *s3.PresignClient) (*v4.PresignedHTTPRequest, error) {
		return signer.PresignGetObject(ctx, &s3.GetObjectInput{Bucket: &l.Bucket, Key: &l.Path})
	})
}

// SignWrite returns a URL to which anyone may put an object, or one part of an upload, for a while.
func (a *Access) SignWrite(ctx context.Context, l Location, upload string, part int32) (string, error) {
	return a.objects.sign(ctx, l, func(signer *s3.PresignClient) (*v4.PresignedHTTPRequest, error) {
		if upload == "" {
			return signer.PresignPutObject(ctx, &s3.PutObjectInput{Bucket: &l.Bucket, Key: &l.Path})
		}
		return signer.PresignUploadPart(ctx, &s3.UploadPartInput{Bucket: &l.Bucket, Key: &l.Path, UploadId: &upload, PartNumber: &part})
	})
}

func (o *objects) sign(ctx context.Context, l Location, sign func(*s3.PresignClient) (*v4.PresignedHTTPRequest, error)) (url string, err error) {
	if l.Path == "" {
		return "", errors.New("it names a bucket, and no object in it")
	}
	err = o.call(ctx, l.Bucket, func(client *s3.Client) error {
		// A signature names a region, and only a call can show that the bucket is in another.
		if _, known := o.reached.Load(l.Bucket); !known {
			_, err := client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &l.Bucket, Key: &l.Path})
			if status := statusOf(err); err != nil && status != http.StatusNotFound && status != http.StatusForbidden {
				return err
			}
		}
		request, err := sign(s3.NewPresignClient(client, s3.WithPresignExpires(signedFor)))
		if err == nil {
			url = request.URL
		}
		return err
	})
	return url, err
}

// BeginUpload returns the id of a new upload in parts.
func (a *Access) BeginUpload(ctx context.Context, l Location) (upload string, err error) {
	err = a.objects.call(ctx, l.Bucket, func(client *s3.Client) error {
		begun, err := client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: &l.Bucket, Key: &l.Path})
		if err == nil {
			upload = aws.ToString(begun.UploadId)
		}
		return err
	})
	return upload, err
}

// FinishUpload makes the object of the parts that have these ETags.
func (a *Access) FinishUpload(ctx context.Context, l Location, upload string, tags []string) error {
	var whole types.CompletedMultipartUpload
	for i := range tags {
		whole.Parts = append(whole.Parts, types.CompletedPart{ETag: &tags[i], PartNumber: new(int32(i + 1))})
	}
	return a.objects.call(ctx, l.Bucket, func(client *s3.Client) error {
		_, err := client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{Bucket: &l.Bucket, Key: &l.Path, UploadId: &upload, MultipartUpload: &whole})
		return err
	})
}

// AbortUpload drops the parts of an upload.
func (a *Access) AbortUpload(ctx context.Context, l Location, upload string) error {
	return a.objects.call(ctx, l.Bucket, func(client *s3.Client) error {
		_, err := client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: &l.Bucket, Key: &l.Path, UploadId: &upload})
		return err
	})
}
