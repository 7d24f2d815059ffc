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
	err := fmt.Errorf("its server answered %d %s", status, code)

	transientStatus := status >= http.StatusInternalServerError ||
		status == http.StatusTooManyRequests ||
		status == http.StatusRequestTimeout
	// S3 sends these two with status 400. A retry gets a newly signed URL, which cures an expired token.
	transientCode := code == s3RequestTimeout || code == s3ExpiredToken
	if transientStatus || transientCode {
		return transientError{err}
	}
	return err
}
