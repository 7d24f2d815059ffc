package storage

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// signedURLLifetime is how long a signed URL is valid. S3 checks it only when a request begins, so
// it does not limit how long a transfer may take.
const signedURLLifetime = 15 * time.Minute

// SignRead returns a URL with which anyone can GET an S3 object for the next 15 minutes. It does not
// check that the object exists. Treat the URL as a secret.
func (a *Access) SignRead(ctx context.Context, l Location) (string, error) {
	return a.s3.sign(ctx, l, func(signer *s3.PresignClient) (*v4.PresignedHTTPRequest, error) {
		return signer.PresignGetObject(ctx, &s3.GetObjectInput{Bucket: &l.Bucket, Key: &l.Path})
	})
}

// SignWrite returns a URL with which anyone can PUT to S3 for the next 15 minutes. If upload is empty
// the URL is for the whole object, and part is ignored. Otherwise upload is an id from
// [Access.BeginUpload], and the URL is for the given part, counted from 1. Treat the URL as a secret.
func (a *Access) SignWrite(ctx context.Context, l Location, upload string, part int32) (string, error) {
	return a.s3.sign(ctx, l, func(signer *s3.PresignClient) (*v4.PresignedHTTPRequest, error) {
		if upload == "" {
			return signer.PresignPutObject(ctx, &s3.PutObjectInput{Bucket: &l.Bucket, Key: &l.Path})
		}
		return signer.PresignUploadPart(ctx, &s3.UploadPartInput{
			Bucket:     &l.Bucket,
			Key:        &l.Path,
			UploadId:   &upload,
			PartNumber: &part,
		})
	})
}

// A presignFunc signs one kind of request.
type presignFunc func(*s3.PresignClient) (*v4.PresignedHTTPRequest, error)

func (c *s3Clients) sign(ctx context.Context, l Location, presign presignFunc) (url string, err error) {
	if l.Path == "" {
		return "", errors.New("it names a bucket, and no object in it")
	}

	err = c.call(ctx, l.Bucket, func(client *s3.Client) error {
		// A signature is valid in only one region, and signing makes no request that could show the
		// region to be wrong. So a new bucket gets one real request first, for call to see any redirect.
		if _, regionIsKnown := c.byBucket.Load(l.Bucket); !regionIsKnown {
			if _, err := headObject(ctx, client, l); err != nil && !isMissingOrForbidden(err) {
				return err
			}
		}

		request, err := presign(s3.NewPresignClient(client, s3.WithPresignExpires(signedURLLifetime)))
		if err != nil {
			return err
		}
		url = request.URL
		return nil
	})
	return url, err
}

// BeginUpload starts a multipart upload to an S3 object, and returns its id. Send the parts to URLs
// from [Access.SignWrite], and then call [Access.FinishUpload] or [Access.AbortUpload]. S3 keeps the
// parts, and charges for them, until one of those is called.
func (a *Access) BeginUpload(ctx context.Context, l Location) (upload string, err error) {
	err = a.s3.call(ctx, l.Bucket, func(client *s3.Client) error {
		created, err := client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: &l.Bucket, Key: &l.Path})
		if err != nil {
			return err
		}
		upload = aws.ToString(created.UploadId)
		return nil
	})
	return upload, err
}

// FinishUpload joins the parts of a multipart upload into the object. The tags are the ETags that S3
// returned for the parts, in order.
//
// If the upload was already finished or aborted, the error has a method ErrorCode() string that
// returns "NoSuchUpload". Other refusals by S3 give their codes in the same way.
func (a *Access) FinishUpload(ctx context.Context, l Location, upload string, tags []string) error {
	var parts []types.CompletedPart
	for i := range tags {
		parts = append(parts, types.CompletedPart{ETag: &tags[i], PartNumber: new(int32(i + 1))})
	}

	return a.s3.call(ctx, l.Bucket, func(client *s3.Client) error {
		_, err := client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
			Bucket:          &l.Bucket,
			Key:             &l.Path,
			UploadId:        &upload,
			MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
		})
		return err
	})
}

// AbortUpload gives up a multipart upload, and deletes the parts that were sent.
func (a *Access) AbortUpload(ctx context.Context, l Location, upload string) error {
	return a.s3.call(ctx, l.Bucket, func(client *s3.Client) error {
		_, err := client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{
			Bucket:   &l.Bucket,
			Key:      &l.Path,
			UploadId: &upload,
		})
		return err
	})
}
