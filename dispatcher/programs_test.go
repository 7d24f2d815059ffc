package dispatcher

import (
	"crypto/sha256"
	"fmt"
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

func TestNodesGetTheProgramOfTheirChecksumEvenAfterAnUpgrade(t *testing.T) {
	// A copy of the test's own executable stands in for berth.
	executable, err := os.Executable()
	must(t, err)
	original, err := os.ReadFile(executable)
	must(t, err)
	c := &config.Config{StateDir: t.TempDir(), AdvertiseURL: "https://127.0.0.1/"}
	path := filepath.Join(c.StateDir, "berth")
	must(t, os.WriteFile(path, original, 0o600))

	served, err := openPrograms(c, path)
	must(t, err)
	defer served.close()
	must(t, host.WriteFile(path, []byte("an upgrade")))

	mux := http.NewServeMux()
	mux.Handle(wire.ProgramPath+"{sha256}", served)
	join, address := serveToRemoteClients(t, c, mux)
	sources := served.sources(c, join)
	source, found := sources[container.Arch(runtime.GOARCH)]
	if found != (runtime.GOOS == "linux") {
		t.Fatalf("on %s, the sources are %v; want its own program only on Linux", runtime.GOOS, sources)
	}
	if !found {
		return
	}

	if want := fmt.Sprintf("%x", sha256.Sum256(original)); source.SHA256 != want {
		t.Errorf("nodes are given the checksum %s; want %s", source.SHA256, want)
	}
	if source.Pin != join.Pin {
		t.Errorf("nodes are given the pin %q; want %q", source.Pin, join.Pin)
	}
	url := strings.Replace(source.URL, "127.0.0.1", address, 1)
	if got := fetch(t, url, filepath.Join(c.StateDir, host.CertFile)); got != string(original) {
		t.Errorf("%s gave %d bytes; want the original %d", url, len(got), len(original))
	}
}
