package socket_test

import (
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

func TestAnAgentTalksOnlyToTheKeyThatItWasLaunchedWith(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn, err := socket.Accept(w, r); err == nil {
			conn.Close()
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	authority := filepath.Join(t.TempDir(), "ca.pem") // the node's system trusts the server's certificate
	if err := os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SSL_CERT_FILE", authority)
	otherName := strings.Replace(server.URL, "127.0.0.1", "localhost", 1)
	for join, want := range map[wire.Peer]bool{
		{URL: otherName, Pin: socket.Pin(server.Certificate())}: true,
		{URL: server.URL, Pin: "another"}:                       false,
		{URL: server.URL, Pin: "another", OrAuthority: true}:    runtime.GOOS == "linux", // macOS reads no such file
		{URL: otherName, Pin: "another", OrAuthority: true}:     false,
	} {
		conn, err := socket.Dial(t.Context(), join)
		if err == nil {
			conn.Close()
		}
		if (err == nil) != want {
			t.Errorf("%+v gave %v", join, err)
		}
	}
}
