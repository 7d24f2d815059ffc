// Package webhook posts a notice to the stall_webhook URL when a stall begins or
// ends. One goroutine sends the notices in order, so a slow receiver never delays
// the loop, and never hears of a recovery before it hears of the stall.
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
	"strings"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
)

const (
	maxQueued      = 100
	requestTimeout = 10 * time.Second

	// The delay doubles after each try, so a notice is retried for about four minutes.
	firstRetryDelay = 250 * time.Millisecond
	maxTries        = 11
)

// A Sender posts notices to one URL.
type Sender struct {
	url     string // it may contain a secret, so it must never be logged
	cluster string
	log     *slog.Logger
	queue   chan api.StallNotice
}

// New returns a Sender. It does nothing if the URL is empty.
func New(url, cluster string, log *slog.Logger) *Sender {
	return &Sender{url: url, cluster: cluster, log: log, queue: make(chan api.StallNotice, maxQueued)}
}

// Notify queues the notice that a stall has begun or ended. It never blocks: if
// the queue is full, it drops the notice.
func (s *Sender) Notify(stall model.Stall, stalled bool) {
	if s.url == "" {
		return
	}
	notice := api.StallNotice{
		Stall:   explain.PublicStall(stall),
		Cluster: s.cluster,
		Stalled: stalled,
		At:      time.Now().UTC(),
		Text:    escapeMarkup(explain.StallNotice(s.cluster, stall, stalled)),
	}
	select {
	case s.queue <- notice:
	default:
		s.log.Warn("dropped a notice, because too many are waiting to be sent to stall_webhook", "reason", stall.Code)
	}
}

// escapeMarkup escapes the characters that a chat service such as Slack would read as links or mentions.
func escapeMarkup(text string) string {
	return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text)
}

// Run sends the queued notices until ctx ends.
func (s *Sender) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case notice := <-s.queue:
			s.send(ctx, notice)
		}
	}
}

// send posts one notice, with retries. It logs only the first failure and the last.
func (s *Sender) send(ctx context.Context, notice api.StallNotice) {
	body, _ := json.Marshal(notice) // strings and times always encode
	delay := firstRetryDelay
	for try := 1; ; try++ {
		retryable, err := s.post(ctx, body)
		if err == nil || ctx.Err() != nil {
			return
		}
		willRetry := retryable && try < maxTries
		if try == 1 || !willRetry {
			s.log.Warn("stall_webhook failed", "error", err, "will_retry", willRetry)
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
		return false, errors.New("stall_webhook is not a valid URL")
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
