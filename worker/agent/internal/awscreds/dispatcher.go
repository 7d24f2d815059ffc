package awscreds

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/stage"
)

const (
	// requestTimeout is longer than a dispatcher takes to give up on STS, so that its own message gets through.
	requestTimeout = 15 * time.Second

	// maxResponseBytes is many times the size of a session's credentials.
	maxResponseBytes = 64 << 10

	// The delay before another try doubles from firstRetryDelay to maxRetryDelay.
	firstRetryDelay = 250 * time.Millisecond
	maxRetryDelay   = 10 * time.Second

	// stsOutageTimeout is how long an attempt waits to start while STS is unavailable.
	stsOutageTimeout = 10 * time.Minute
)

// An unavailableError is the dispatcher's message that STS is unavailable for the moment.
type unavailableError string

func (e unavailableError) Error() string { return string(e) }

// Check returns once the dispatcher has said whether it can assume the role of an attempt's
// owner. It waits through an outage of the dispatcher or of STS, and passes each such failure to onWait.
//
// The error wraps [stage.ErrDispatcherUnreachable] if no dispatcher answered.
func Check(ctx context.Context, d *stage.Dispatcher, onWait func(error)) (wire.CheckedRole, error) {
	began := time.Now()
	for delay := firstRetryDelay; ; delay = min(2*delay, maxRetryDelay) {
		checked, err := ask[wire.CheckedRole](ctx, d, wire.CheckRole)
		_, stsIsDown := errors.AsType[unavailableError](err)
		dispatcherIsDown := errors.Is(err, stage.ErrDispatcherUnreachable)
		waited := time.Since(began)
		keepWaiting := (stsIsDown && waited < stsOutageTimeout) || (dispatcherIsDown && waited < d.OutageTimeout)
		if !keepWaiting || ctx.Err() != nil {
			return checked, err
		}

		onWait(err)
		select {
		case <-ctx.Done():
			return checked, ctx.Err()
		case <-time.After(delay):
		}
	}
}

// ask sends one request to the dispatcher that the agent is using now.
func ask[T wire.CheckedRole | wire.AWSCredentials](ctx context.Context, d *stage.Dispatcher, verb wire.Verb) (T, error) {
	var result T
	status, body, err := post(ctx, d, verb)
	if err != nil {
		return result, fmt.Errorf("%w: %w", stage.ErrDispatcherUnreachable, err)
	}
	if status == http.StatusOK {
		err := json.Unmarshal(body, &result)
		return result, err
	}

	message := cmp.Or(strings.TrimSpace(string(body)), http.StatusText(status))
	switch status {
	case http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return result, fmt.Errorf("%w: %s", stage.ErrDispatcherUnreachable, message)
	case http.StatusBadGateway:
		return result, unavailableError(message)
	default:
		return result, errors.New(message)
	}
}

func post(ctx context.Context, d *stage.Dispatcher, verb wire.Verb) (status int, body []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// A dispatcher that the agent has left may be frozen, and another may answer at once.
	stopWatching := context.AfterFunc(d.Connection(), cancel)
	defer stopWatching()

	client, baseURL, err := d.Client()
	if err != nil {
		return 0, nil, err
	}
	url := fmt.Sprintf("%s%s%s/%s", strings.TrimSuffix(baseURL, "/"), wire.FilesPath, d.Attempt, verb)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Authorization", "Bearer "+d.Key)

	response, err := client.Do(request)
	if err != nil {
		return 0, nil, errors.Unwrap(err) // Users read this error, and the URL may have a proxy's login in it.
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxResponseBytes))
	return response.StatusCode, body, err
}
