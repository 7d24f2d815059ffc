package storage

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// signedFor is how long a signed URL serves. It need only last until its request begins.
const signedFor = 15 * time.Minute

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
