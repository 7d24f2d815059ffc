package stage

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/lib/storage"
	"github.com/berth-dispatch/berth/lib/wire"
)

// expectContinueBytes is the size above which a request waits for the dispatcher's
// approval before it sends its body. A dispatcher that rejected a large body
// halfway would break the connection, and the node would never see the reason.
const expectContinueBytes = 1 << 20

// A Dispatcher holds what an attempt needs to make requests to [wire.FilesPath].
// Its functions must be safe for concurrent use.
type Dispatcher struct {
	// Client returns the HTTP client and the URL of the dispatcher that the agent is
	// using now. It is called for every request, so that transfers follow a failover.
	Client func() (client *http.Client, baseURL string, err error)

	// Connection returns a context that is cancelled when the agent next loses its dispatcher.
	Connection func() context.Context

	// Key is the agent's credential.
	Key string

	Attempt wire.Attempt

	// OutageTimeout is how long a transfer keeps trying while no dispatcher answers.
	OutageTimeout time.Duration
}

// A fileRequest is one request to [wire.FilesPath].
type fileRequest struct {
	verb wire.Verb
	path remotePath

	// query holds any parameters besides "url" and "name".
	query url.Values
}

// call sends one request to the dispatcher, without retrying. It returns a response only for a success.
func (d *Dispatcher) call(ctx context.Context, request fileRequest, p payload) (*http.Response, error) {
	client, baseURL, err := d.Client()
	if err != nil {
		return nil, err
	}

	header := http.Header{}
	maps.Copy(header, p.header)
	header.Set("Authorization", "Bearer "+d.Key)
	if p.size > expectContinueBytes {
		header.Set("Expect", "100-continue")
	}
	p.header = header

	response, err := send(ctx, client, http.MethodPost, d.requestURL(baseURL, request), p)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDispatcherUnreachable, err)
	}
	if isSuccess(response) {
		return response, nil
	}
	defer response.Body.Close()

	failure := readDispatcherError(response)
	switch failure.status {
	case http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return nil, fmt.Errorf("%w: %w", ErrDispatcherUnreachable, failure)
	case http.StatusBadGateway:
		return nil, transientError{failure}
	default:
		return nil, failure
	}
}

func (d *Dispatcher) requestURL(baseURL string, request fileRequest) string {
	query := url.Values{"url": {request.path.url}, "name": {request.path.name}}
	maps.Copy(query, request.query)

	route := strings.TrimSuffix(baseURL, "/") + wire.FilesPath
	return fmt.Sprintf("%s%s/%s?%s", route, d.Attempt, request.verb, query.Encode())
}

// noResult is the result type of the verbs whose response has no body.
type noResult struct{}

// callJSON sends one request to the dispatcher, and decodes its response. A
// response with no body gives the zero value.
func callJSON[T any](ctx context.Context, d *Dispatcher, request fileRequest, body []byte) (T, error) {
	var result T
	response, err := d.call(ctx, request, payload{body: bytes.NewReader(body), size: int64(len(body))})
	if err != nil {
		return result, err
	}
	defer response.Body.Close()

	if err := json.NewDecoder(response.Body).Decode(&result); err != nil && response.ContentLength != 0 {
		return result, transientError{err}
	}
	return result, nil
}

// callWithRetry is [callJSON] with the retries of [Area.retry].
func callWithRetry[T any](ctx context.Context, a *Area, request fileRequest, body []byte) (T, error) {
	var result T
	err := a.retry(ctx, func(ctx context.Context, _ func()) (err error) {
		result, err = callJSON[T](ctx, &a.dispatcher, request, body)
		return err
	})
	return result, err
}

// list asks the dispatcher to describe a path. The first entry is the path itself.
// If it is a folder, the other entries are its contents.
func (a *Area) list(ctx context.Context, remote remotePath) ([]wire.Entry, error) {
	return callWithRetry[[]wire.Entry](ctx, a, fileRequest{verb: wire.List, path: remote}, nil)
}

// uploadToDispatcher stores a file on the dispatcher's file system.
func (a *Area) uploadToDispatcher(
	ctx context.Context, file *os.File, size int64, to remotePath, attributes storage.Attributes,
) error {
	query := url.Values{"modified": {attributes.Modified.UTC().Format(time.RFC3339Nano)}}
	if attributes.Executable {
		query.Set("executable", "")
	}
	request := fileRequest{verb: wire.Write, path: to, query: query}

	return a.retry(ctx, func(ctx context.Context, keepAlive func()) error {
		body := newPartReader(ctx, file, part{size: size}, keepAlive)
		response, err := a.dispatcher.call(ctx, request, payload{body: body, size: size})
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
}

// A dispatcherError is an error response from [wire.FilesPath].
type dispatcherError struct {
	status  int
	message string

	// s3Code is S3's error code, or empty if S3 did not reject the request.
	s3Code string
}

func (e *dispatcherError) Error() string { return e.message }

// legacyS3Error matches "s3://bucket: code: message". A dispatcher that is older than
// [wire.ErrorCodeHeader] gives S3's error code only in this form. An agent can meet
// such a dispatcher during a rolling upgrade or after a rollback.
var legacyS3Error = regexp.MustCompile(`^s3://\S+: (\w+): `)

func readDispatcherError(response *http.Response) *dispatcherError {
	body := string(readErrorBody(response))

	s3Code := response.Header.Get(wire.ErrorCodeHeader)
	if match := legacyS3Error.FindStringSubmatch(body); s3Code == "" && match != nil {
		s3Code = match[1]
	}

	return &dispatcherError{
		status:  response.StatusCode,
		message: cmp.Or(strings.TrimSpace(body), response.Status),
		s3Code:  s3Code,
	}
}

// hasS3Code reports whether S3 rejected the dispatcher's request with the given error code.
func hasS3Code(err error, code string) bool {
	failure, ok := errors.AsType[*dispatcherError](err)
	return ok && failure.s3Code == code
}
