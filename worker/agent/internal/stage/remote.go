package stage

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-dispatch/berth/lib/wire"
)

const (
	// A transfer is tried so many times, each after twice the pause, and begun again after so long a silence.
	tries   = 8
	silence = 5 * time.Minute
	// shortSilence is for a transfer that began before the agent lost its dispatcher, which may be frozen.
	shortSilence = 5 * time.Second
	// mostPieces is how many parts an object of S3 may have.
	mostPieces = 10_000
)

// ErrAway means that the dispatcher cannot be reached. It is no fault of the container's.
var ErrAway = errors.New("the dispatcher cannot be reached")

// A passing is a failure that is worth another try.
type passing struct{ error }

func (p passing) Unwrap() error { return p.error }

func isPassing(err error) bool {
	_, ok := errors.AsType[passing](err)
	return ok
}

// A missing is the dispatcher's word that a place is allowed, and has nothing in it.
type missing struct{ error }

// persist does one transfer, which calls alive as its bytes move. It tries
// again for a while after a failure that may pass, and for long while the dispatcher is away.
func (a *Area) persist(ctx context.Context, transfer func(ctx context.Context, alive func()) error) error {
	for failures, began := 0, time.Now(); ; {
		err, pause := a.try(ctx, transfer), a.firstPause
		switch {
		case errors.Is(err, ErrAway) && time.Since(began) < a.dispatcher.Patience:
		case isPassing(err) && failures+1 < tries:
			pause, failures = pause<<failures, failures+1
		default:
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

func (a *Area) try(ctx context.Context, transfer func(ctx context.Context, alive func()) error) error {
	select {
	case a.turns <- struct{}{}:
		defer func() { <-a.turns }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	tenure := a.dispatcher.Tenure()
	watch := time.AfterFunc(silence, func() {
		if tenure.Err() != nil {
			cancel(ErrAway) // so that this try is not counted
		}
		cancel(fmt.Errorf("no bytes moved for %s", silence))
	})
	defer watch.Stop()
	alive := func() {
		if watch.Reset(silence); tenure.Err() != nil {
			watch.Reset(shortSilence)
		}
	}
	defer context.AfterFunc(tenure, alive)()
	return transfer(ctx, alive)
}

// A piece is a part of a file that is moved, and tried again, by itself.
type piece struct {
	index        int
	offset, size int64
}

func (a *Area) sizeOfPieces(size int64) int64 { return max(a.pieceSize, size/mostPieces+1) }

func (a *Area) countPieces(size int64) int {
	return int((size + a.sizeOfPieces(size) - 1) / a.sizeOfPieces(size))
}

func (a *Area) inPieces(ctx context.Context, size int64, move func(context.Context, piece) error) error {
	pieces, ctx := errgroup.WithContext(ctx)
	pieces.SetLimit(atOnce)
	each := a.sizeOfPieces(size)
	for i := range a.countPieces(size) {
		pieces.Go(func() error { return move(ctx, piece{i, int64(i) * each, min(each, size-int64(i)*each)}) })
	}
	return pieces.Wait()
}

// A request is what is sent to a URL.
type request struct {
	header http.Header
	body   io.Reader
	size   int64
}

func (r request) send(ctx context.Context, client *http.Client, method, to string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, to, nil)
	if err != nil {
		return nil, err
	}
	if r.size > 0 {
		req.Body, req.ContentLength = io.NopCloser(r.body), r.size
	}
	req.Header.Set("Accept-Encoding", "identity") // so that a compressed object stays as it is
	maps.Copy(req.Header, r.header)
	response, err := client.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // a signed URL is a secret
	}
	return response, err
}

// call makes one request of the dispatcher, and returns the response if it is a success.
func (a *Area) call(ctx context.Context, verb wire.Verb, at place, more url.Values, r request) (*http.Response, error) {
	d, query, header := &a.dispatcher, url.Values{"url": {at.url}, "name": {at.name}}, http.Header{}
	maps.Copy(query, more)
	maps.Copy(header, r.header)
	if header.Set("Authorization", "Bearer "+d.Key); r.size > 1<<20 {
		header.Set("Expect", "100-continue") // so that a refusal is heard, and not a broken connection
	}
	r.header = header
	client, base, err := d.Reach()
	if err != nil {
		return nil, err
	}
	response, err := r.send(ctx, client, http.MethodPost, fmt.Sprintf("%s%s%s/%s?%s", strings.TrimSuffix(base, "/"), wire.FilesPath, d.Attempt, verb, query.Encode()))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrAway, err)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response, nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // the status is enough
	switch err := errors.New(cmp.Or(strings.TrimSpace(string(text)), response.Status)); response.StatusCode {
	case http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return nil, fmt.Errorf("%w: %w", ErrAway, err)
	case http.StatusNotFound:
		return nil, missing{err}
	case http.StatusBadGateway:
		return nil, passing{err}
	default:
		return nil, err
	}
}

// answer decodes the response to a call, if T has anything in it.
func answer[T any](response *http.Response, err error) (value T, _ error) {
	if err != nil {
		return value, err
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&value); err != nil && response.ContentLength != 0 {
		return value, passing{err}
	}
	return value, nil
}

// ask is a call that is tried until it has an answer.
func ask[T any](ctx context.Context, a *Area, verb wire.Verb, at place, query url.Values, body []byte) (value T, err error) {
	err = a.persist(ctx, func(ctx context.Context, _ func()) (err error) {
		value, err = answer[T](a.call(ctx, verb, at, query, request{body: bytes.NewReader(body), size: int64(len(body))})) //nolint:bodyclose // answer closes it
		return err
	})
	return value, err
}

// signed makes one request of S3, for which the dispatcher signs.
func (a *Area) signed(ctx context.Context, verb wire.Verb, method string, at place, query url.Values, r request) (*http.Response, error) {
	to, err := answer[string](a.call(ctx, verb, at, query, request{}))
	if err != nil {
		return nil, err
	}
	response, err := r.send(ctx, http.DefaultClient, method, to)
	if err != nil {
		return nil, passing{err}
	}
	if err := refusal(response); err != nil {
		return nil, cmp.Or(err, response.Body.Close())
	}
	return response, nil
}

func (a *Area) read(ctx context.Context, from place, header http.Header) (*http.Response, error) {
	if from.isObject() {
		return a.signed(ctx, wire.SignRead, http.MethodGet, from, nil, request{header: header})
	}
	return a.call(ctx, wire.Read, from, nil, request{header: header})
}

// put sends an object, or a part of one, and returns its ETag.
func (a *Area) put(ctx context.Context, to place, query url.Values, file *os.File, p piece) (tag string, err error) {
	err = a.persist(ctx, func(ctx context.Context, alive func()) error {
		response, err := a.signed(ctx, wire.SignWrite, http.MethodPut, to, query, request{body: sending(ctx, file, p, alive), size: p.size})
		if err != nil {
			return err
		}
		tag = response.Header.Get("ETag")
		return response.Body.Close()
	})
	return tag, err
}

// errorCode finds the code in a refusal of S3's.
var errorCode = regexp.MustCompile(`<Code>(\w+)</Code>`)

// refusal returns the error that a response of S3 or of a web server stands for, or nil.
func refusal(response *http.Response) error {
	status := response.StatusCode
	if status < http.StatusMultipleChoices {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // the status is enough
	code := http.StatusText(status)
	if found := errorCode.FindSubmatch(text); found != nil {
		code = string(found[1])
	}
	err := fmt.Errorf("its server answered %d %s", status, code)
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout ||
		code == "RequestTimeout" || code == "ExpiredToken" {
		return passing{err}
	}
	return err
}
