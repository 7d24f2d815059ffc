package native

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/berth-dispatch/berth/lib/wire"
)

// A peer is one connection, on which a test writes HTTP by hand.
type peer struct {
	*testing.T
	conn    net.Conn
	replies *bufio.Reader
}

func dial(t *testing.T, to *httptest.Server) peer {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", to.Listener.Addr().String())
	if err != nil || conn.SetDeadline(time.Now().Add(time.Minute)) != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return peer{t, conn, bufio.NewReader(conn)}
}

// post promises a body of some length, and sends so much of it.
func (p peer) post(path string, length, sent int) peer {
	fmt.Fprintf(p.conn, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", path, length, strings.Repeat(" ", sent))
	return p
}

func (p peer) expect(status int, words string) peer {
	p.Helper()
	response, err := http.ReadResponse(p.replies, nil)
	if err != nil {
		p.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if isProblem := response.Header.Get("Content-Type") == "application/problem+json"; err != nil ||
		response.StatusCode != status || !strings.Contains(string(text), words) || isProblem != (status >= 400) {
		p.Fatalf("got %s %s (%v), want %d %s", response.Status, text, err, status, words)
	}
	return p
}

func (p peer) expectClose() {
	p.Helper()
	if _, err := p.replies.ReadByte(); err != io.EOF {
		p.Fatalf("got %v, want the connection closed", err)
	}
}

// serveBodies parses each body with a function of its request.
func serveBodies(t *testing.T, in *intake, parse func(*http.Request)) *httptest.Server {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if in.admit(w, req) {
			b := &body{intake: in, w: w, req: req}
			defer b.release()
			_, err := b.parse(func([]byte) error { parse(req); return req.Context().Err() })
			new(server).fail(w, req, err)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func TestALargeBodyIsRefusedWhetherOrNotItIsSent(t *testing.T) {
	s := serveBodies(t, newIntake(), func(*http.Request) { t.Error("it was parsed") })
	dial(t, s).post("/", 1<<40, 0).expect(413, "over 32MiB")
	dial(t, s).post("/", int(maxBody)+1, int(maxBody)+1).expect(413, "over 32MiB").expectClose()
	chunked := dial(t, s)
	fmt.Fprintf(chunked.conn, "POST / HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", int(maxBody)+1, strings.Repeat(" ", int(maxBody)+1))
	chunked.expect(413, "over 32MiB")
}

func TestABodyHasADeadlineAndItsReplyHasNone(t *testing.T) {
	in, timedOut := newIntake(), make(chan struct{})
	in.bodyPatience = 300 * time.Millisecond
	begun := make(chan struct{}, 2)
	s := serveBodies(t, in, func(*http.Request) { begun <- struct{}{}; <-timedOut })
	whole, empty := dial(t, s).post("/", 10, 10), dial(t, s).post("/", 0, 0)
	<-begun
	<-begun
	dial(t, s).post("/", 10, 5).expect(408, "took over 300ms").expectClose()
	close(timedOut)
	whole.expect(200, "")
	empty.expect(200, "")
}

func TestLargeBodiesShareTheirRoomAndSmallOnesNeedNone(t *testing.T) {
	const large = int(smallBody) + 1
	in, holding, done := newIntake(), make(chan struct{}), make(chan struct{})
	in.room, in.roomPatience = semaphore.NewWeighted(int64(large)), 100*time.Millisecond
	s := serveBodies(t, in, func(req *http.Request) {
		if req.URL.Path == "/slow" {
			close(holding)
			<-done
		}
	})
	slow := dial(t, s).post("/slow", large, large)
	<-holding
	dial(t, s).post("/", large, large).expect(503, "other requests in hand")
	dial(t, s).post("/", large-1, large-1).expect(200, "")
	close(done)
	slow.expect(200, "").post("/", large, large).expect(200, "")
}

func TestPastTheirLimitClientsAreRefusedAndNodesAreNot(t *testing.T) {
	c, arrived := &Connections{mostClients: 2, mostRefusals: 10, mostOfNodes: 1}, make(chan struct{})
	s := httptest.NewUnstartedServer(c.Guard(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		if isFromNode(req) {
			arrived <- struct{}{}
			<-t.Context().Done()
		}
	})))
	s.Config.ConnContext, s.Config.ConnState = c.Mark, c.Count
	s.Start()
	t.Cleanup(s.Close)
	first, _ := dial(t, s).post("/", 0, 0).expect(200, ""), dial(t, s).post("/", 0, 0).expect(200, "")
	dial(t, s).post("/", 10, 10).expect(503, "2 connections from clients").expectClose()
	dial(t, s).post("/healthz", 0, 0).expect(200, "").expectClose()
	for _, path := range []string{wire.Path, wire.FilesPath + "c-1.1/read"} {
		dial(t, s).post(path, 0, 0)
		<-arrived
		dial(t, s).post(path, 0, 0).expect(503, "1 connections from nodes").expectClose()
	}
	for c.Open() > 4 { // until the server has let go of those that it refused
		runtime.Gosched()
	}
	for range c.mostRefusals {
		dial(t, s) // it says nothing
	}
	dial(t, s).expectClose()
	first.post("/", 0, 0).expect(200, "")
}
