// Package webhook posts a notice when a stall or a warning begins or ends. One
// goroutine for each URL sends the notices in order, so a slow receiver never
// delays the loop, and never hears of a recovery before it hears of the fault.
package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
)

const (
	maxQueued      = 100
	requestTimeout = 10 * time.Second

	// The delay doubles after each try, so a notice is retried for about four minutes.
	firstRetryDelay = 250 * time.Millisecond
	maxTries        = 11
)

// A Sender posts notices to one URL. It does nothing if the URL is empty.
type Sender struct {
	setting string // the name of the setting that holds the URL
	url     string // it may contain a secret, so it must never be logged
	log     *slog.Logger
	queue   chan []byte
}

func newSender(setting, url string, log *slog.Logger) *Sender {
	return &Sender{setting: setting, url: url, log: log, queue: make(chan []byte, maxQueued)}
}

// enqueue never blocks: if the queue is full, it drops the notice.
func enqueue[Notice api.StallNotice | api.WarningNotice](s *Sender, code string, notice Notice) {
	if s.url == "" {
		return
	}
	body, _ := json.Marshal(notice) // strings and times always encode
	select {
	case s.queue <- body:
	default:
		s.log.Warn("dropped a notice, because too many are waiting to be sent to "+s.setting, "reason", code)
	}
}

// Run sends the queued notices until ctx ends.
func (s *Sender) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case body := <-s.queue:
			s.send(ctx, body)
		}
	}
}

// send posts one notice, with retries. It logs only the first failure and the last.
func (s *Sender) send(ctx context.Context, body []byte) {
	delay := firstRetryDelay
	for try := 1; ; try++ {
		retryable, err := s.post(ctx, body)
		if err == nil || ctx.Err() != nil {
			return
		}
		willRetry := retryable && try < maxTries
		if try == 1 || !willRetry {
			s.log.Warn(s.setting+" failed", "error", err, "will_retry", willRetry)
		}
		if !willRetry {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
		delay *= 2
	}
}

// post makes one request. Its error never contains the URL.
func (s *Sender) post(ctx context.Context, body []byte) (retryable bool, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(body))
	if err != nil {
		return false, errors.New(s.setting + " is not a valid URL")
	}
	request.Header.Set("Content-Type", "application/json")

	// Most redirects would turn the POST into a GET, and lose the notice with no error.
	client := http.Client{
		Timeout:       requestTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err
		}
		return true, err
	}
	defer response.Body.Close()

	status := response.StatusCode
	if status < http.StatusMultipleChoices {
		return false, nil
	}
	retryable = status >= http.StatusInternalServerError || status == http.StatusTooManyRequests
	return retryable, fmt.Errorf("the server answered %s", response.Status)
}
