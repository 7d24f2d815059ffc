package agent

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	goruntime "runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// A testRegistry is an image registry on the loopback interface. It has one image,
// and a test can make it fail, slow down or require a password.
type testRegistry struct {
	address string
	backend http.Handler

	// failuresLeft is how many more requests for a manifest get a 503.
	failuresLeft atomic.Int32

	// pulls counts the requests for a manifest that did not get a 503.
	pulls atomic.Int32

	// password is required if it is set.
	password atomic.Pointer[string]

	// rateLimited makes requests for a manifest get the answer that Docker Hub gives over its limit.
	rateLimited atomic.Bool

	slow atomic.Bool
}

// startRegistry serves an image whose only layer is the given tar archive.
func startRegistry(t *testing.T, layer []byte) *testRegistry {
	r := &testRegistry{backend: registry.New(registry.Logger(log.New(io.Discard, "", 0)))}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.address = server.Listener.Addr().String()

	tag, err := name.NewTag(r.image())
	must(t, err)
	must(t, remote.Write(tag, buildImage(t, layer, r.address)))
	return r
}

// buildImage returns an image that differs from those of other authors. Docker
// does not download a manifest that it already has, and so would miss a registry's faults.
func buildImage(t *testing.T, archive []byte, author string) v1.Image {
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(archive)), nil
	})
	must(t, err)

	config := &v1.ConfigFile{Author: author, OS: "linux", Architecture: goruntime.GOARCH, RootFS: v1.RootFS{Type: "layers"}}
	image, err := mutate.ConfigFile(empty.Image, config)
	must(t, err)
	image, err = mutate.AppendLayers(image, layer)
	must(t, err)
	return image
}

// image returns the full name of the registry's image.
func (r *testRegistry) image() string {
	return r.address + "/tools:1"
}

func (r *testRegistry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	_, given, _ := request.BasicAuth()
	if required := r.password.Load(); required != nil && given != *required {
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		http.Error(w, `{"errors": [{"code": "UNAUTHORIZED", "message": "authentication required"}]}`, http.StatusUnauthorized)
		return
	}

	isDownload := request.Method == http.MethodGet
	if isDownload && strings.Contains(request.URL.Path, "/manifests/") {
		if r.rateLimited.Load() {
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(http.StatusTooManyRequests)
			_, _ = io.WriteString(w, `{"errors": [{"code": "TOOMANYREQUESTS", "message": "pull rate limit reached"}]}`)
			return
		}
		failuresLeft := r.failuresLeft.Add(-1)
		if failuresLeft >= 0 {
			http.Error(w, "later", http.StatusServiceUnavailable)
			return
		}
		r.pulls.Add(1)
	}

	if isDownload && r.slow.Load() {
		w = slowWriter{ResponseWriter: w, slow: &r.slow}
	}
	r.backend.ServeHTTP(w, request)
}

// A slowWriter pauses between small writes for as long as slow is set.
type slowWriter struct {
	http.ResponseWriter
	slow *atomic.Bool
}

func (w slowWriter) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, 8<<10) {
		if w.slow.Load() {
			time.Sleep(50 * time.Millisecond)
		}
		if _, err := w.ResponseWriter.Write(chunk); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}
