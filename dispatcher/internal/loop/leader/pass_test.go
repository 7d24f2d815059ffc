package leader

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/wire"
)

// The leader here takes a connection and never answers, so over TLS it is sent no request.
func TestARequestOutlivesASilentLeaderUnlessItMayHaveHadEffect(t *testing.T) {
	for _, c := range []struct {
		method, scheme string
		want           error
	}{
		{http.MethodPost, "https", nil},
		{http.MethodGet, "http", nil},
		{http.MethodPost, "http", ErrNoLeader},
	} {
		t.Run(c.method+" over "+c.scheme, func(t *testing.T) {
			listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer listener.Close()
			silent, err := newRemote(store.Dispatcher{Peer: wire.Peer{URL: c.scheme + "://" + listener.Addr().String()}}, "secret")
			if err != nil {
				t.Fatal(err)
			}
			campaign, next := Campaign{Seat: new(Seat)}, new(Term)
			campaign.setOther(silent)
			go func() {
				if conn, err := listener.Accept(); err == nil {
					defer conn.Close()
					_, _ = conn.Read(make([]byte, 1))
					campaign.setOther(nil)
					campaign.Seat.Take(next)
					<-t.Context().Done()
				}
			}()

			req := httptest.NewRequestWithContext(t.Context(), c.method, "/", strings.NewReader("body"))
			term, err := campaign.Seat.Pass(httptest.NewRecorder(), req, api.Grant{})
			if !errors.Is(err, c.want) || (term == next) != (c.want == nil) {
				t.Fatalf("got the term %v and the error %v, want the error %v", term, err, c.want)
			}
			if c.scheme == "https" {
				if body, _ := io.ReadAll(req.Body); string(body) != "body" {
					t.Errorf("%q is left of the body", body)
				}
			}
		})
	}
}
