package stage

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// A file is cut into more pieces than a transfer has tries.
const (
	cutBytes  = 1000
	fileBytes = 30 * cutBytes
)

// A cuttingServer serves one file, and breaks each response after cutBytes. It also acts as
// the dispatcher that lists the file, and relays it or signs URLs for it.
type cuttingServer struct {
	// etag is a format for the file's version. If it is empty, there is no ETag.
	etag string
	// modified is the time of the first version. The second is a minute newer.
	modified time.Time

	changesAt  int32  // the request from which the second version is served, or 0
	wholeFrom  int32  // the request from which responses are not cut, or 0
	ignores    string // a header field of the request
	goesSilent bool   // in place of closing the connection

	requests atomic.Int32
	ranges   atomic.Int32
}

func contentOf(version int) []byte {
	content := make([]byte, fileBytes)
	_, _ = rand.NewChaCha8([32]byte{byte(version)}).Read(content)
	return content
}

func (s *cuttingServer) version() (version int, etag string, modified time.Time) {
	modified = s.modified
	if s.changesAt > 0 && s.requests.Load() >= s.changesAt {
		version = 1
		if !modified.IsZero() {
			modified = modified.Add(time.Minute)
		}
	}
	return version, strings.ReplaceAll(s.etag, "N", fmt.Sprint(version)), modified
}

func (s *cuttingServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch wire.Verb(path.Base(r.URL.Path)) {
	case wire.List:
		_, etag, modified := s.version()
		_ = json.NewEncoder(w).Encode([]wire.Entry{{Size: fileBytes, Version: etag, Modified: modified}})
	case wire.SignRead:
		_ = json.NewEncoder(w).Encode("http://" + r.Host + "/file")
	default:
		s.serveFile(w, r)
	}
}

func (s *cuttingServer) serveFile(w http.ResponseWriter, r *http.Request) {
	request := s.requests.Add(1)
	version, etag, modified := s.version()
	if etag != "" {
		w.Header().Set("ETag", etag)
	}
	if r.Header.Get("Range") != "" {
		s.ranges.Add(1)
	}
	r.Header.Del(s.ignores)

	whole := httptest.NewRecorder()
	whole.Header()["Etag"] = w.Header()["Etag"]
	http.ServeContent(whole, r, "", modified, bytes.NewReader(contentOf(version)))
	for name, values := range whole.Header() {
		w.Header()[name] = values
	}
	w.WriteHeader(whole.Code)

	body := whole.Body.Bytes()
	if len(body) <= cutBytes || (s.wholeFrom > 0 && request >= s.wholeFrom) {
		_, _ = w.Write(body)
		return
	}
	_, _ = w.Write(body[:cutBytes])
	_ = http.NewResponseController(w).Flush()
	if s.goesSilent {
		<-r.Context().Done()
	}
	panic(http.ErrAbortHandler)
}

// fetchFrom fetches one input to /in. In its URL, SERVER stands for the handler's.
func fetchFrom(t *testing.T, handler http.Handler, url string, idleTimeout time.Duration) (*Area, error) {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)

	input := container.Input{Path: "/in", URL: strings.Replace(url, "SERVER", server.URL, 1)}
	files := &wire.Files{Inputs: []container.Input{input}, Allow: []string{server.URL}, Private: t.TempDir()}
	area, err := New(filepath.Join(t.TempDir(), "scratch"), t.TempDir(), files, Dispatcher{
		Client:        func() (*http.Client, string, error) { return server.Client(), server.URL, nil },
		Connection:    context.Background,
		OutageTimeout: time.Minute,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = area.Close() })
	area.partBytes = fileBytes / 2
	area.retryDelay = time.Millisecond
	area.streamIdleTimeout = idleTimeout
	return area, area.FetchInputs(t.Context(), new(Progress))
}

// requireVersion fails unless /in is exactly the given version of the file.
func requireVersion(t *testing.T, area *Area, fetchErr error, version int) {
	t.Helper()
	if fetchErr != nil {
		t.Fatal(fetchErr)
	}
	got, err := os.ReadFile(area.HostPath("/in"))
	if err != nil || !bytes.Equal(got, contentOf(version)) {
		t.Fatalf("the input has %d bytes (%v), which are not version %d", len(got), err, version)
	}
}

func TestACutWebDownloadResumesOnlyIfItsFileIsUnchanged(t *testing.T) {
	t.Parallel()
	old := time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC)
	tests := map[string]struct {
		server      *cuttingServer
		wantVersion int
		wantRanges  bool
	}{
		"an ETag":                {&cuttingServer{etag: `"N"`}, 0, true},
		"only a date":            {&cuttingServer{modified: old}, 0, true},
		"a weak ETag and a date": {&cuttingServer{etag: `W/"N"`, modified: old}, 0, true},
		"ranges are ignored":     {&cuttingServer{etag: `"N"`, ignores: "Range", wholeFrom: 4}, 0, true},

		"the ETag changes":            {&cuttingServer{etag: `"N"`, changesAt: 20}, 1, true},
		"the date changes":            {&cuttingServer{modified: old, changesAt: 20}, 1, true},
		"If-Range is ignored":         {&cuttingServer{etag: `"N"`, ignores: "If-Range", changesAt: 20}, 1, true},
		"If-Range's date is ignored":  {&cuttingServer{modified: old, ignores: "If-Range", changesAt: 20}, 1, true},
		"a weak ETag hides a change":  {&cuttingServer{etag: `W/"same"`, changesAt: 2, wholeFrom: 3}, 1, false},
		"nothing could show a change": {&cuttingServer{changesAt: 2, wholeFrom: 3}, 1, false},
		"the date is too recent": {
			&cuttingServer{modified: time.Now().Add(time.Hour), changesAt: 2, wholeFrom: 3}, 1, false,
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			area, err := fetchFrom(t, test.server, "SERVER/file", time.Minute)
			requireVersion(t, area, err, test.wantVersion)
			if ranges := test.server.ranges.Load(); (ranges > 0) != test.wantRanges {
				t.Errorf("%d requests asked for a range", ranges)
			}

			_, _, modified := test.server.version()
			info, err := area.stat("/in")
			if err != nil || (!modified.IsZero() && info.ModTime().Unix() != modified.Unix()) {
				t.Errorf("the input is %v (%v), want it to have the time %v", info, err, modified)
			}
		})
	}
}

func TestADownloadThatGetsNoFurtherFails(t *testing.T) {
	t.Parallel()
	for want, server := range map[string]*cuttingServer{
		"could not be resumed": {},
		"unexpected EOF":       {etag: `"N"`, ignores: "Range"},
	} {
		_, err := fetchFrom(t, server, "SERVER/file", time.Minute)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %q", err, want)
		}
	}
}

func TestEveryRouteResumes(t *testing.T) {
	t.Parallel()
	for route, url := range map[string]string{"web": "SERVER/file", "S3": "s3://b/k", "relayed": "/data/file"} {
		t.Run(route+" after cuts", func(t *testing.T) {
			server := &cuttingServer{etag: `"N"`}
			area, err := fetchFrom(t, server, url, time.Minute)
			requireVersion(t, area, err, 0)
			if requests := server.requests.Load(); requests != fileBytes/cutBytes {
				t.Errorf("it took %d requests, so some bytes were fetched twice", requests)
			}
		})
		t.Run(route+" after silence", func(t *testing.T) {
			area, err := fetchFrom(t, &cuttingServer{etag: `"N"`, goesSilent: true, wholeFrom: 3}, url, 100*time.Millisecond)
			requireVersion(t, area, err, 0)
		})
		t.Run(route+" but not after a change", func(t *testing.T) {
			area, err := fetchFrom(t, &cuttingServer{etag: `"N"`, changesAt: 10}, url, time.Minute)
			requireVersion(t, area, err, 1)
		})
	}
}

// A response with no length ends when its connection closes, so a cut looks like the end.
func TestACutResponseWithNoLengthIsNotTakenForWhole(t *testing.T) {
	t.Parallel()
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"0"`)
		if r.Method == http.MethodGet && r.Header.Get("Range") == "" {
			w.Header().Set("Transfer-Encoding", "identity")
			_, _ = w.Write(contentOf(0)[:fileBytes/2])
			return
		}
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(contentOf(0)))
	})
	area, err := fetchFrom(t, handler, "SERVER/file", time.Minute)
	requireVersion(t, area, err, 0)
}
