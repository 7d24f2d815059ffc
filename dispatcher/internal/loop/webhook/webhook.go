// Package webhook tells a URL of stalls, behind the loop and in order.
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

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
)

const (
	mostWaiting = 100
	callTimeout = 10 * time.Second
	// Pauses double from the first, so a notice is tried for about four minutes.
	firstPause = 250 * time.Millisecond
	tries      = 11
)

// A Sender posts notices to one URL. That may hold a secret, and is never logged.
type Sender struct {
	url, cluster string
	log          *slog.Logger
	waiting      chan api.StallNotice
}

// New returns a sender, which does nothing if the URL is empty.
func New(url, cluster string, log *slog.Logger) *Sender {
	return &Sender{url: url, cluster: cluster, log: log, waiting: make(chan api.StallNotice, mostWaiting)}
}

// Tell queues the notice that a stall has begun or ended. It never waits.
func (s *Sender) Tell(stall model.Stall, stalled bool) {
	if s.url == "" {
		return
	}
	text := fmt.Sprintf("%s is no longer stalled (%s)", s.cluster, stall.Code)
	if stalled {
		text = fmt.Sprintf("%s is stalled (%s): %s. To mend it, %s.", s.cluster, stall.Code, stall.Message, stall.Fix)
	}
	text = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text) // a chat would take them for markup
	select {
	case s.waiting <- api.StallNotice{Stall: api.Stall(stall), Cluster: s.cluster, Stalled: stalled, At: time.Now().UTC(), Text: text}:
	default:
		s.log.Warn("stall_webhook is too far behind, and misses a notice", "reason", stall.Code)
	}
}

// Run sends until ctx ends.
func (s *Sender) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case notice := <-s.waiting:
			s.send(ctx, notice)
		}
	}
}

func (s *Sender) send(ctx context.Context, notice api.StallNotice) {
	body, _ := json.Marshal(notice) // strings and times always encode
	for try := range tries {
		again, err := s.post(ctx, body)
		if err == nil || ctx.Err() != nil {
			return
		}
		if again = again && try+1 < tries; try == 0 || !again {
			s.log.Warn("stall_webhook failed", "error", err, "will_retry", again)
		}
		if !again {
			return
		}
		select {
		case <-ctx.Done():
		case <-time.After(firstPause << try):
		}
	}
}

// post also reports whether a failure may pass.
func (s *Sender) post(ctx context.Context, body []byte) (again bool, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(body))
	if err != nil {
		return false, errors.New("it is not a URL")
	}
	request.Header.Set("Content-Type", "application/json")
	client := http.Client{Timeout: callTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err
		}
		return true, err
	}
	defer response.Body.Close()
	if status := response.StatusCode; status >= http.StatusMultipleChoices {
		return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests, fmt.Errorf("it answered %s", response.Status)
	}
	return false, nil
}
