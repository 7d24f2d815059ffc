package leader

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/wire/socket"
)

const (
	// handoverPatience is how long a request waits for there to be a leader.
	handoverPatience = 15 * time.Second

	// A request that is passed on has the lease's secret, and who made it.
	secretHeader = "Berth-Lease"
	callerHeader = "Berth-Caller"
)

// ErrNoLeader means that a request did not reach a leader, or that its answer was lost.
var ErrNoLeader = errors.New("no dispatcher that leads can be reached just now")

// A remote is another dispatcher, for as long as it leads.
type remote struct {
	url       *url.URL
	secret    string
	transport http.RoundTripper
	leading   context.Context // ends when another is known to
	depose    context.CancelFunc
}

func newRemote(d store.Dispatcher, secret string) (*remote, error) {
	address, err := url.Parse(d.URL)
	if err != nil {
		return nil, err
	}
	client, err := socket.Client(d.Peer)
	if err != nil {
		return nil, err
	}
	r := &remote{url: address, secret: secret, transport: client.Transport}
	r.leading, r.depose = context.WithCancel(context.Background())
	context.AfterFunc(r.leading, client.CloseIdleConnections)
	return r, nil
}

// Caller returns who made a request that another dispatcher has passed on.
// passed is true for such a request, and known if that one took this one for the leader rightly.
func (s *Seat) Caller(req *http.Request) (caller api.Grant, passed, known bool) {
	secret := req.Header.Get(secretHeader)
	text, err := base64.StdEncoding.DecodeString(req.Header.Get(callerHeader))
	return caller, secret != "", secret != "" && s.vouches(secret) && err == nil && json.Unmarshal(text, &caller) == nil
}

// Pass returns this dispatcher's term, for it to serve a request. Otherwise it has the leader
// answer the request, and returns nil. While nobody leads, it waits.
func (s *Seat) Pass(w http.ResponseWriter, req *http.Request, caller api.Grant) (*Term, error) {
	for patience := time.After(handoverPatience); ; {
		term, other, changed := s.look()
		switch {
		case term != nil:
			return term, nil
		case s.isCutOff(), other != nil && req.Header.Get(secretHeader) != "": // it is not passed on twice
			return nil, ErrNoLeader
		case other != nil:
			if sent, err := other.serve(w, req, caller); sent {
				return nil, err
			}
		}
		select {
		case <-changed:
		case <-time.After(pollPause):
		case <-patience:
			return nil, ErrNoLeader
		case <-req.Context().Done():
			return nil, ErrNoLeader
		}
	}
}

// isCutOff reports whether this dispatcher has lost its database, and so will learn of no leader.
func (s *Seat) isCutOff() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unsure
}

// serve reports false if the request can have had no effect, and may be tried again.
func (r *remote) serve(w http.ResponseWriter, req *http.Request, caller api.Grant) (sent bool, err error) {
	ctx, cancel := context.WithCancel(req.Context())
	defer cancel()
	defer context.AfterFunc(r.leading, cancel)() // a frozen leader would never answer
	who, _ := json.Marshal(caller)               // strings always encode
	proxy := httputil.ReverseProxy{Transport: r.transport, ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, failure error) { err = failure },
		Rewrite: func(p *httputil.ProxyRequest) {
			p.SetURL(r.url)
			for _, name := range []string{"Authorization", "Origin", "Sec-Fetch-Site"} { // they have been checked
				p.Out.Header.Del(name)
			}
			p.Out.Header.Set(secretHeader, r.secret)
			p.Out.Header.Set(callerHeader, base64.StdEncoding.EncodeToString(who))
		}}
	var connected atomic.Bool // in the latest try, as the transport makes another if a kept connection proves closed
	out := req.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { connected.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	}))
	out.Body = io.NopCloser(req.Body) // it may be wanted again
	if proxy.ServeHTTP(w, out); err == nil {
		return true, nil
	}
	return req.Method != http.MethodGet && connected.Load(), fmt.Errorf("%w: %w", ErrNoLeader, err)
}
