package storage

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// signedURLLifetime is how long a signed URL is valid. S3 checks it only when a request begins, so
// it does not limit how long a transfer may take.
const signedURLLifetime = 15 * time.Minute

// errNoKey is the error for an operation on an object that is given only a bucket.
var errNoKey = errors.New("it names a bucket, and no object in it")

// SignRead returns a URL with which anyone can GET an S3 object for the next 15 minutes. It does not
// check that the object exists. Treat the URL as a secret. If the object is public and the
// dispatcher's credentials are of no use for it, the URL has no signature.
func (a *Access) SignRead(ctx context.Context, l Location) (string, error) {
	if l.Path == "" {
		return "", errNoKey
	}
	clients, err := a.s3For(ctx, l)
	if err != nil {
		return "", err
	}
	l, unsigned, err := clients.chooseHowToRead(ctx, l)
	if err != nil {
		return "", classifyS3Error(l.Bucket, err)
	}

	return clients.presign(ctx, l, unsigned, func(signer *s3.PresignClient) (*v4.PresignedHTTPRequest, error) {
		return signer.PresignGetObject(ctx, &s3.GetObjectInput{Bucket: &l.Bucket, Key: &l.Path})
	})
}

// chooseHowToRead returns the object that l means, and whether to read it without credentials.
//
// Signing makes no request that could show the region or the credentials to be wrong. So each
// object gets a real request first, unless the credentials have worked and the bucket is not known to be public.
func (c *s3Clients) chooseHowToRead(ctx context.Context, l Location) (_ Location, unsigned bool, err error) {
	b := c.bucket(l.Bucket)
	if b.signedReadsWork.Load() && !b.isPublic.Load() && l.spacedPath == "" {
		return l, false, nil
	}

	_, unsigned, err = c.head(ctx, l)
	if l.spacedPath != "" && isMissingOrForbidden(err) {
		l = l.withSpaces()
		_, unsigned, err = c.head(ctx, l)
	}
	if err == nil && !unsigned {
		b.signedReadsWork.Store(true)
	}
	if isMissingOrForbidden(err) {
		return l, unsigned, nil // The node's own request will get a fuller answer.
	}
	return l, unsigned, err
}

// SignWrite returns a URL with which anyone can PUT to S3 for the next 15 minutes. If upload is empty
// the URL is for the whole object, and part is ignored. Otherwise upload is an id from
// [Access.BeginUpload], and the URL is for the given part, counted from 1. Treat the URL as a secret.
func (a *Access) SignWrite(ctx context.Context, l Location, upload string, part int32) (string, error) {
	return a.SignCheckedWrite(ctx, l, upload, part, "")
}

// SignCheckedWrite is [Access.SignWrite] for a request whose Content-MD5 header is
// contentMD5, unless that is empty. S3 then refuses a body that has another digest.
func (a *Access) SignCheckedWrite(
	ctx context.Context, l Location, upload string, part int32, contentMD5 string,
) (string, error) {
	if l.Path == "" {
		return "", errNoKey
	}
	var digest *string
	if contentMD5 != "" {
		digest = &contentMD5
	}
	clients, err := a.s3For(ctx, l)
	if err != nil {
		return "", err
	}
	if err := clients.learnRegion(ctx, l); err != nil {
		return "", err
	}

	return clients.presign(ctx, l, withCredentials, func(signer *s3.PresignClient) (*v4.PresignedHTTPRequest, error) {
		if upload == "" {
			return signer.PresignPutObject(ctx, &s3.PutObjectInput{Bucket: &l.Bucket, Key: &l.Path, ContentMD5: digest})
		}
		return signer.PresignUploadPart(ctx, &s3.UploadPartInput{
			Bucket:     &l.Bucket,
			Key:        &l.Path,
			UploadId:   &upload,
			PartNumber: &part,
			ContentMD5: digest,
		})
	})
}

// learnRegion makes one real request to a new bucket, because a signature is valid in only one region.
func (c *s3Clients) learnRegion(ctx context.Context, l Location) error {
	b := c.bucket(l.Bucket)
	if b.regionChecked.Load() {
		return nil
	}
	return c.write(ctx, l.Bucket, func(client *s3.Client) error {
		_, err := client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &l.Bucket, Key: &l.Path})
		region := regionInError(err)
		inAnotherRegion := region != "" && region != client.Options().Region
		failed := err != nil && !isMissingOrForbidden(err)
		if inAnotherRegion || failed {
			return err
		}
		b.regionChecked.Store(true)
		return nil
	})
}

// A presignFunc signs one kind of request.
type presignFunc func(*s3.PresignClient) (*v4.PresignedHTTPRequest, error)

func (c *s3Clients) presign(ctx context.Context, l Location, unsigned bool, sign presignFunc) (string, error) {
	client, err := c.client(ctx, c.bucket(l.Bucket).clientKey(withCredentials))
	if err != nil {
		return "", err
	}
	// The SDK gives an object's URL only with a signature. So an unsigned URL
	// is signed with made-up credentials, and then loses its query.
	useMadeUpCredentials := s3.WithPresignClientFromClientOptions(func(options *s3.Options) {
		if unsigned {
			options.Credentials = credentials.NewStaticCredentialsProvider("none", "none", "")
		}
	})

	request, err := sign(s3.NewPresignClient(client, s3.WithPresignExpires(c.urlLifetime(ctx)), useMadeUpCredentials))
	if err != nil {
		return "", classifyS3Error(l.Bucket, err)
	}
	if unsigned {
		url, _, _ := strings.Cut(request.URL, "?")
		return url, nil
	}
	return request.URL, nil
}

// BeginUpload starts a multipart upload to an S3 object, and returns its id. Send the parts to URLs
// from [Access.SignWrite], and then call [Access.FinishUpload] or [Access.AbortUpload]. S3 keeps the
// parts, and charges for them, until one of those is called.
//
// The object gets the [ContentType] of its key.
func (a *Access) BeginUpload(ctx context.Context, l Location) (upload string, err error) {
	return a.BeginUploadAs(ctx, l, "")
}

// BeginUploadAs is [Access.BeginUpload] for an object of the given media type, unless that is empty.
func (a *Access) BeginUploadAs(ctx context.Context, l Location, contentType string) (upload string, err error) {
	input := &s3.CreateMultipartUploadInput{Bucket: &l.Bucket, Key: &l.Path}
	contentType = cmp.Or(contentType, ContentType(l.Path))
	if contentType != "" {
		input.ContentType = &contentType
	}

	clients, err := a.s3For(ctx, l)
	if err != nil {
		return "", err
	}
	err = clients.write(ctx, l.Bucket, func(client *s3.Client) error {
		created, err := client.CreateMultipartUpload(ctx, input)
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

	clients, err := a.s3For(ctx, l)
	if err != nil {
		return err
	}
	return clients.write(ctx, l.Bucket, func(client *s3.Client) error {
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
	clients, err := a.s3For(ctx, l)
	if err != nil {
		return err
	}
	return clients.write(ctx, l.Bucket, func(client *s3.Client) error {
		_, err := client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{
			Bucket:   &l.Bucket,
			Key:      &l.Path,
			UploadId: &upload,
		})
		return err
	})
}
