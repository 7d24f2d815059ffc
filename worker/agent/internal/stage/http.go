package stage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"time"
)

// maxErrorBodyBytes is how much of an error response is read.
const maxErrorBodyBytes = 4 << 10

// A payload holds the headers and the body of an HTTP request. The zero value has neither.
type payload struct {
	header http.Header
	body   io.Reader
	size   int64
}

// send makes one HTTP request. Its errors never include the URL, because a presigned URL is a secret.
func send(ctx context.Context, client *http.Client, method, target string, p payload) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, target, nil)
	if err != nil {
		return nil, err
	}
	if p.size > 0 {
		request.Body = io.NopCloser(p.body)
		request.ContentLength = p.size
	}

	// Without this header, net/http would decompress an object that is stored compressed.
	request.Header.Set("Accept-Encoding", "identity")
	maps.Copy(request.Header, p.header)

	response, err := client.Do(request)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return response, urlErr.Err
	}
	return response, err
}

func isSuccess(response *http.Response) bool {
	return response.StatusCode < http.StatusMultipleChoices
}

// readErrorBody returns as much of an error response as it can read. It ignores a
// failure to read, because the status alone is enough to act on.
func readErrorBody(response *http.Response) []byte {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBodyBytes))
	return body
}

// unknownSize is the size of a file whose server does not give one.
const unknownSize = -1

// rangeOf returns where in its file the body of a response starts, and the size of the whole file.
func rangeOf(response *http.Response) (start, fileSize int64, err error) {
	if response.StatusCode != http.StatusPartialContent {
		return 0, response.ContentLength, nil
	}

	contentRange := response.Header.Get("Content-Range")
	var last int64
	fileSize = unknownSize
	found, _ := fmt.Sscanf(contentRange, "bytes %d-%d/%d", &start, &last, &fileSize) // The size may be "*".
	if found < 2 || start < 0 {
		return 0, 0, fmt.Errorf("its server sent a part with the invalid Content-Range %q", contentRange)
	}
	return start, fileSize, nil
}

// lastModified returns the time that a response gives for its file, or zero.
func lastModified(response *http.Response) time.Time {
	modified, _ := http.ParseTime(response.Header.Get("Last-Modified"))
	return modified
}

// A serverError is an error response from S3 or a web server.
type serverError struct {
	status int
	code   string
}

func (e *serverError) Error() string {
	return fmt.Sprintf("its server answered %d %s", e.status, e.code)
}

// hasStatus reports whether an error is a response with the given status, from any server or dispatcher.
func hasStatus(err error, status int) bool {
	if failure, ok := errors.AsType[*serverError](err); ok {
		return failure.status == status
	}
	failure, ok := errors.AsType[*dispatcherError](err)
	return ok && failure.status == status
}

// xmlErrorCode matches the code in the XML body of an S3 error response.
var xmlErrorCode = regexp.MustCompile(`<Code>(\w+)</Code>`)

// checkResponse returns the error for a response from S3 or a web server, or nil for a success.
func checkResponse(response *http.Response) error {
	if isSuccess(response) {
		return nil
	}

	status := response.StatusCode
	code := http.StatusText(status)
	if match := xmlErrorCode.FindSubmatch(readErrorBody(response)); match != nil {
		code = string(match[1])
	}
	err := &serverError{status: status, code: code}

	transientStatus := status >= http.StatusInternalServerError ||
		status == http.StatusTooManyRequests ||
		status == http.StatusRequestTimeout
	// S3 sends these with status 400. A retry gets a newly signed URL, which cures an expired token.
	transientCode := code == s3RequestTimeout || code == s3ExpiredToken || code == s3BadDigest
	if transientStatus || transientCode {
		return transientError{err}
	}
	return err
}
