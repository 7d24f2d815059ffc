package stage

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/lib/storage"
	"github.com/berth-dispatch/berth/lib/wire"
)

// These are the error codes of S3 that change what a transfer does next.
const (
	s3BadDigest      = "BadDigest"
	s3ExpiredToken   = "ExpiredToken"
	s3NoSuchUpload   = "NoSuchUpload"
	s3RequestTimeout = "RequestTimeout"
)

// abortTimeout limits how long a failed multipart upload may take to be aborted.
const abortTimeout = 5 * time.Second

// callS3 asks the dispatcher for a presigned URL, and then sends one request to
// that URL. It returns a response only for a success.
func (a *Area) callS3(ctx context.Context, method string, sign fileRequest, p payload) (*http.Response, error) {
	signedURL, err := callJSON[string](ctx, &a.dispatcher, sign, nil)
	if err != nil {
		return nil, err
	}

	response, err := send(ctx, http.DefaultClient, method, signedURL, p)
	if err != nil {
		return nil, transientError{err}
	}
	if err := checkResponse(response); err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	return response, nil
}

// contentType returns the media type of an output, or "". It comes from the file's own
// name, as with "aws s3 cp", or failing that from the name that it is stored under.
func contentType(from string, to remotePath) string {
	return cmp.Or(storage.ContentType(from), storage.ContentType(storage.JoinURL(to.url, to.name)))
}

// uploadToS3 stores a file as an object. A large file is sent as a multipart upload.
func (a *Area) uploadToS3(ctx context.Context, file *os.File, size int64, to remotePath, contentType string) error {
	if size > a.partBytes {
		return a.uploadMultipart(ctx, file, size, to, contentType)
	}

	header := http.Header{}
	if contentType != "" {
		header.Set("Content-Type", contentType)
	}
	sign := fileRequest{verb: wire.SignWrite, path: to, query: url.Values{}}
	_, err := a.put(ctx, sign, header, file, part{size: size})
	return err
}

// makeS3Folder stores an empty object whose key ends in a slash, which is how S3 represents an empty folder.
func (a *Area) makeS3Folder(ctx context.Context, folder remotePath) error {
	markerURL := strings.TrimSuffix(storage.JoinURL(folder.url, folder.name), "/") + "/"
	sign := fileRequest{verb: wire.SignWrite, path: remotePath{url: markerURL}, query: url.Values{}}
	_, err := a.put(ctx, sign, http.Header{}, nil, part{})
	return err
}

// put uploads the whole object or the part of a multipart upload that sign names, and returns its ETag.
func (a *Area) put(ctx context.Context, sign fileRequest, header http.Header, file *os.File, p part) (string, error) {
	// With a digest, S3 refuses data that was damaged on the way. A bucket with Object Lock requires one.
	digest, err := contentMD5(ctx, file, p)
	if err != nil {
		return "", err
	}
	sign.query.Set("md5", digest)
	header.Set("Content-MD5", digest)

	var etag string
	err = a.retryStream(ctx, func(ctx context.Context, keepAlive func()) error {
		body := newPartReader(ctx, file, p, keepAlive)
		response, err := a.callS3(ctx, http.MethodPut, sign, payload{header: header, body: body, size: p.size})
		if err != nil {
			return err
		}
		etag = response.Header.Get("ETag")
		return response.Body.Close()
	}, alwaysAtStart)
	return etag, err
}

// contentMD5 returns the digest of a part, in the form of a Content-MD5 header.
func contentMD5(ctx context.Context, file *os.File, p part) (string, error) {
	hash := md5.New()
	_, err := io.Copy(hash, newPartReader(ctx, file, p, func() {}))
	return base64.StdEncoding.EncodeToString(hash.Sum(nil)), err
}

// A multipartUpload is an S3 multipart upload that has begun.
type multipartUpload struct {
	area *Area
	id   string
	to   remotePath
	size int64
}

func (a *Area) uploadMultipart(ctx context.Context, file *os.File, size int64, to remotePath, contentType string) error {
	begin := fileRequest{verb: wire.Begin, path: to, query: url.Values{"type": {contentType}}}
	id, err := callWithRetry[string](ctx, a, begin, nil)
	if err != nil {
		return err
	}
	upload := multipartUpload{area: a, id: id, to: to, size: size}

	etags, err := upload.putParts(ctx, file)
	if err == nil {
		err = upload.finish(ctx, etags)
	}
	if err != nil {
		upload.abort(ctx)
	}
	return err
}

// putParts uploads every part of the file, and returns the parts' ETags in order.
func (u multipartUpload) putParts(ctx context.Context, file *os.File) ([]string, error) {
	parts := u.area.splitIntoParts(u.size)
	etags := make([]string, len(parts))

	err := transferParts(ctx, parts, func(ctx context.Context, p part) (err error) {
		partNumber := p.index + 1 // S3 numbers parts from 1.
		sign := u.request(wire.SignWrite)
		sign.query.Set("part", strconv.Itoa(partNumber))
		etags[p.index], err = u.area.put(ctx, sign, http.Header{}, file, p)
		return err
	})
	return etags, err
}

// finish joins the uploaded parts into the object.
//
// If the request succeeds but its response is lost, the retry fails with
// NoSuchUpload, because S3 forgets an upload once it is complete. S3 gives the same
// error for an upload that was aborted, so only the object can tell the two apart.
// After any other error, a matching object would be one from an earlier upload.
func (u multipartUpload) finish(ctx context.Context, etags []string) error {
	body, _ := json.Marshal(etags) // Strings cannot fail to encode.

	_, err := callWithRetry[noResult](ctx, u.area, u.request(wire.Finish), body)
	if hasS3Code(err, s3NoSuchUpload) && u.objectMatches(ctx, len(etags)) {
		return nil
	}
	return err
}

// objectMatches reports whether the destination holds an object with this upload's size and number of parts.
func (u multipartUpload) objectMatches(ctx context.Context, partCount int) bool {
	entries, err := u.area.list(ctx, u.to)
	if err != nil {
		return false
	}

	// The ETag of a multipart object is in quotes, and ends with a dash and the number of parts.
	etagSuffix := fmt.Sprintf(`-%d"`, partCount)
	object := entries[0]
	return object.Size == u.size && strings.HasSuffix(object.Version, etagSuffix)
}

// abort discards the uploaded parts, even if ctx is already cancelled. If that
// fails, they are left for the bucket's lifecycle rule to delete.
func (u multipartUpload) abort(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
	defer cancel()
	_, _ = callWithRetry[noResult](ctx, u.area, u.request(wire.Abort), nil)
}

func (u multipartUpload) request(verb wire.Verb) fileRequest {
	return fileRequest{verb: verb, path: u.to, query: url.Values{"upload": {u.id}}}
}
