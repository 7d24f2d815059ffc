package dispatcher

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/host"
	"github.com/berth-dispatch/berth/lib/wire"
)

// An afar is a loopback listener that takes its peers for another machine's.
type afar struct{ net.Listener }

type farConn struct{ net.Conn }

func (farConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 9)} }

func (l afar) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return farConn{conn}, err
}

func require(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serveAfar returns the join value, and the address on loopback that stands for it.
func serveAfar(t *testing.T, c *config.Config, handler http.Handler) (wire.Join, string) {
	plain, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require(t, err)
	listener, join, err := secure(c, afar{plain})
	require(t, err)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return join, plain.Addr().String()
}

func fetch(t *testing.T, url, certFile string) string {
	t.Helper()
	certificate, _ := os.ReadFile(certFile)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require(t, err)
	response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}).Do(request)
	require(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require(t, err)
	return string(body)
}

func TestBeyondLoopbackThereIsOnlyTLS(t *testing.T) {
	hello := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, "hello") })
	c := &config.Config{StateDir: t.TempDir(), Listen: "0.0.0.0:9280", AdvertiseURL: "http://192.0.2.1:9280"}
	generated := filepath.Join(c.StateDir, host.CertFile)
	first, address := serveAfar(t, c, hello)
	if secure, plain := fetch(t, "https://"+address, generated), fetch(t, "http://"+address, ""); secure != "hello" || !strings.Contains(plain, "only TLS") {
		t.Errorf("TLS gave %q, and plain HTTP %q", secure, plain)
	}
	if first.URL != "https://192.0.2.1:9280" || first.Pin == "" || first.OrAuthority {
		t.Errorf("nodes are given %+v", first)
	}

	c.AdvertiseURL = "https://berth.example"
	renamed, _ := serveAfar(t, c, hello)
	pair, err := tls.LoadX509KeyPair(generated, filepath.Join(c.StateDir, keyFile))
	if err != nil || renamed.Pin != first.Pin || pair.Leaf.VerifyHostname("berth.example") != nil {
		t.Errorf("a new name must keep the key, and be in the certificate; got %+v (%v)", renamed, err)
	}

	c.TLS, c.StateDir = config.TLS{CertFile: generated, KeyFile: filepath.Join(c.StateDir, keyFile)}, t.TempDir()
	if own, address := serveAfar(t, c, hello); own.Pin != first.Pin || !own.OrAuthority || fetch(t, "https://"+address, generated) != "hello" {
		t.Errorf("with the operator's certificate, nodes are given %+v", own)
	}

	c.TLS = config.TLS{Disabled: true}
	if proxied, address := serveAfar(t, c, hello); proxied.Peer() != (wire.Peer{URL: "https://berth.example"}) || fetch(t, "http://"+address, "") != "hello" {
		t.Errorf("behind a proxy, nodes are given %+v", proxied)
	}
}

func TestNodesAreServedTheProgramThatTheirChecksumIsOf(t *testing.T) {
	own, err := os.Executable()
	require(t, err)
	program, err := os.ReadFile(own)
	require(t, err)
	c := &config.Config{StateDir: t.TempDir(), AdvertiseURL: "https://127.0.0.1/"}
	path := filepath.Join(c.StateDir, "berth")
	require(t, os.WriteFile(path, program, 0o600))
	served, err := openPrograms(c, path)
	require(t, err)
	defer served.close()
	require(t, host.WriteFile(path, []byte("an upgrade")))

	mux := http.NewServeMux()
	mux.Handle(wire.ProgramPath+"{sha256}", served)
	join, address := serveAfar(t, c, mux)
	source, found := served.sources(c, join)[container.Arch(runtime.GOARCH)]
	if found != (runtime.GOOS == "linux") {
		t.Fatalf("on %s, the sources are %v", runtime.GOOS, served.sources(c, join))
	}
	if found {
		got := fetch(t, strings.Replace(source.URL, "127.0.0.1", address, 1), filepath.Join(c.StateDir, host.CertFile))
		if got != string(program) || fmt.Sprintf("%x", sha256.Sum256(program)) != source.SHA256 || source.Pin != join.Pin {
			t.Errorf("%+v gave %d bytes, want %d", source, len(got), len(program))
		}
	}
}

func TestALoopbackAddressFailsTheCheckWithARealCloud(t *testing.T) {
	var r CloudReport
	if r.checkAddress(new(config.DefaultEC2()), false); !r.Failed() || !strings.Contains(r.Findings[0].Fix, "advertise_url") {
		t.Errorf("got %+v", r.Findings)
	}
}
