package socket_test

import (
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/lib/wire/socket"
)

func TestDialChecksThePinnedKey(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn, err := socket.Accept(w, r); err == nil {
			conn.Close()
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()

	trustAsAuthority(t, server.Certificate())
	wrongHostURL := strings.Replace(server.URL, "127.0.0.1", "localhost", 1)

	tests := map[string]struct {
		peer         wire.Peer
		wantAccepted bool
	}{
		"the pinned key is accepted under any host name": {
			peer:         wire.Peer{URL: wrongHostURL, Pin: socket.Pin(server.Certificate())},
			wantAccepted: true,
		},
		"another key is rejected": {
			peer: wire.Peer{URL: server.URL, Pin: "another"},
		},
		"OrAuthority accepts a trusted certificate": {
			peer:         wire.Peer{URL: server.URL, Pin: "another", OrAuthority: true},
			wantAccepted: runtime.GOOS == "linux", // macOS ignores SSL_CERT_FILE.
		},
		"OrAuthority rejects a certificate for another host": {
			peer: wire.Peer{URL: wrongHostURL, Pin: "another", OrAuthority: true},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			conn, err := socket.Dial(t.Context(), test.peer)
			accepted := err == nil
			if accepted {
				conn.Close()
			}
			if accepted != test.wantAccepted {
				t.Errorf("accepted is %t (%v), want %t", accepted, err, test.wantAccepted)
			}
		})
	}
}

// trustAsAuthority makes the certificate one of the system's trusted roots.
func trustAsAuthority(t *testing.T, certificate *x509.Certificate) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "ca.pem")
	encoded := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})
	if err := os.WriteFile(file, encoded, 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SSL_CERT_FILE", file)
}
