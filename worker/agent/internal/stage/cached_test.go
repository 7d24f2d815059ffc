package stage

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/cache"
)

// The URLs of the one file that an origin has. SERVER stands for the origin's own.
const (
	objectURL  = "s3://bucket/file"
	relayedURL = "/data/file"
	webURL     = "SERVER/file"
)

// An origin is a web server, S3 and the dispatcher, for a node with one cache.
type origin struct {
	t     *testing.T
	url   string
	dir   string
	cache *cache.Cache

	// These are set before the first fetch. In the values of header, N stands for the version.
	header      map[string]string
	hasNoStamp  bool
	refusesHead bool

	// midway, if set, is called once, when half of a response has been sent. That response is then cut.
	midway atomic.Pointer[func(*http.Request)]

	version   atomic.Int32
	isDeleted atomic.Bool
	sentBytes atomic.Int64

	// isFresh is set until the file is next listed, and makes it lack a stamp then.
	isFresh atomic.Bool
}

func newOrigin(t *testing.T) *origin {
	t.Parallel()
	o := &origin{t: t, dir: t.TempDir(), header: map[string]string{"ETag": `"N"`}}
	o.cache = cache.New(filepath.Join(o.dir, "cache"), 0)
	t.Cleanup(func() { o.cache.FreeUnused() })
	server := httptest.NewServer(o)
	t.Cleanup(server.Close)
	o.url = server.URL
	return o
}

func (o *origin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	version := int(o.version.Load())
	for name, value := range o.header {
		w.Header().Set(name, strings.ReplaceAll(value, "N", fmt.Sprint(version)))
	}

	verb := wire.Verb(path.Base(r.URL.Path))
	switch {
	case o.isDeleted.Load():
		http.NotFound(w, r)
	case verb == wire.List:
		entry := wire.Entry{Size: fileBytes, Version: w.Header().Get("ETag")}
		wasFresh := o.isFresh.Swap(false)
		if !o.hasNoStamp && !wasFresh {
			entry.Stamp = fmt.Sprint(version)
		}
		_ = json.NewEncoder(w).Encode([]wire.Entry{entry})
	case verb == wire.SignRead:
		_ = json.NewEncoder(w).Encode(o.url + "/file?owner=" + strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	case r.URL.Query().Get("owner") == "stranger", o.refusesHead && r.Method == http.MethodHead:
		http.Error(w, "<Code>AccessDenied</Code>", http.StatusForbidden)
	default:
		http.ServeContent(&countingWriter{ResponseWriter: w, origin: o, request: r}, r, "", time.Time{}, bytes.NewReader(contentOf(version)))
	}
}

type countingWriter struct {
	http.ResponseWriter
	origin  *origin
	request *http.Request
}

func (w *countingWriter) Write(data []byte) (int, error) {
	midway := w.origin.midway.Swap(nil)
	if midway == nil {
		w.origin.sentBytes.Add(int64(len(data)))
		return w.ResponseWriter.Write(data)
	}

	half := data[:len(data)/2]
	w.origin.sentBytes.Add(int64(len(half)))
	_, _ = w.ResponseWriter.Write(half)
	_ = http.NewResponseController(w.ResponseWriter).Flush()
	(*midway)(w.request)
	panic(http.ErrAbortHandler)
}

// newArea returns the area of an attempt with one input at /in. The owner "stranger" may read nothing.
func (o *origin) newArea(owner, url string, readOnly bool) *Area {
	input := container.Input{Path: "/in", URL: strings.Replace(url, "SERVER", o.url, 1), ReadOnly: &readOnly}
	files := &wire.Files{Inputs: []container.Input{input}, Owner: owner, Private: o.dir}
	if owner != "stranger" {
		files.Allow = []string{o.url}
	}
	area, err := New(filepath.Join(o.t.TempDir(), "scratch"), o.dir, files, Dispatcher{
		Client:     func() (*http.Client, string, error) { return http.DefaultClient, o.url, nil },
		Connection: context.Background,
		Key:        owner,
	})
	if err != nil {
		o.t.Fatal(err)
	}
	area.retryDelay = time.Millisecond

	session := o.cache.Begin(0)
	area.UseCache(session, true)
	o.t.Cleanup(func() {
		session.End()
		_ = area.Close()
	})
	return area
}

func (o *origin) fetch(url string, readOnly bool, wantVersion int) *Area {
	o.t.Helper()
	area := o.newArea("ann", url, readOnly)
	requireVersion(o.t, area, area.FetchInputs(o.t.Context(), new(Progress)), wantVersion)
	return area
}

func (o *origin) expectDownloads(want int64) {
	o.t.Helper()
	if sent := o.sentBytes.Load(); sent != want*fileBytes {
		o.t.Fatalf("%d bytes were sent, want %d times %d", sent, want, fileBytes)
	}
}

func forEachKindOfURL(t *testing.T, test func(t *testing.T, o *origin, url string)) {
	t.Parallel()
	for _, url := range []string{objectURL, relayedURL, webURL} {
		t.Run(url, func(t *testing.T) { test(t, newOrigin(t), url) })
	}
}

func TestFiftyAttemptsMakeOneDownloadEvenIfTheFirstIsCancelled(t *testing.T) {
	forEachKindOfURL(t, func(t *testing.T, o *origin, url string) {
		o.midway.Store(new(func(r *http.Request) { <-r.Context().Done() }))
		awaitProgress := func(progress *Progress) {
			realpart.Eventually(t, func() error {
				if progress.FetchedBytes.Load() < fileBytes/2 {
					return os.ErrNotExist
				}
				return nil
			})
		}

		var fetches sync.WaitGroup
		firstCtx, cancelFirst := context.WithCancel(t.Context())
		defer cancelFirst()
		first := o.newArea("ann", url, false)
		var firstProgress Progress
		fetches.Go(func() { _ = first.FetchInputs(firstCtx, &firstProgress) })
		awaitProgress(&firstProgress)

		var areas [49]*Area
		var errs [len(areas)]error
		var progress [len(areas)]Progress
		for i := range areas {
			areas[i] = o.newArea("ann", url, i%2 == 0)
			fetches.Go(func() { errs[i] = areas[i].FetchInputs(t.Context(), &progress[i]) })
		}
		awaitProgress(&progress[0]) // One that waits shows the download's progress as its own.
		cancelFirst()
		fetches.Wait()

		for i, area := range areas {
			requireVersion(t, area, errs[i], 0)
		}
		// The one that takes over an S3 object first reads a byte of it.
		if sent := o.sentBytes.Load(); sent > fileBytes+1 {
			t.Errorf("%d bytes were sent for a file of %d", sent, fileBytes)
		}
	})
}

func TestEveryUseIsRevalidated(t *testing.T) {
	forEachKindOfURL(t, func(t *testing.T, o *origin, url string) {
		first := o.fetch(url, true, 0)
		o.fetch(url, false, 0)
		o.expectDownloads(1)

		o.version.Store(1)
		o.fetch(url, true, 1)
		o.fetch(url, false, 1)
		o.expectDownloads(2)
		requireVersion(t, first, nil, 0)

		o.isDeleted.Store(true)
		if err := o.newArea("ann", url, true).FetchInputs(t.Context(), new(Progress)); !hasStatus(err, http.StatusNotFound) {
			t.Errorf("a deleted file gave %v", err)
		}
	})
}

func TestChangingACopyChangesNoOther(t *testing.T) {
	forEachKindOfURL(t, func(t *testing.T, o *origin, url string) {
		for range 3 {
			area := o.fetch(url, false, 0)
			if err := os.WriteFile(area.HostPath("/in"), []byte("changed"), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := o.fetch(url, true, 0).Create("/in"); err == nil {
			t.Error("a stream could be sent to a read-only input")
		}
		o.fetch(url, true, 0)
		o.expectDownloads(1)
	})
}

func TestAFileThatChangesMidwayIsCachedAsItsNewVersion(t *testing.T) {
	forEachKindOfURL(t, func(_ *testing.T, o *origin, url string) {
		o.midway.Store(new(func(*http.Request) { o.version.Store(1) }))
		o.fetch(url, false, 1)
		o.sentBytes.Store(0)
		o.fetch(url, true, 1)
		o.expectDownloads(0)

		o.version.Store(0)
		o.fetch(url, true, 0)
	})
}

func TestAnOwnerWhoCannotReadAFileGetsNoCachedCopy(t *testing.T) {
	o := newOrigin(t)
	for url, want := range map[string]string{objectURL: "403 AccessDenied", webURL: "outside storage.allow"} {
		o.fetch(url, true, 0)
		area := o.newArea("stranger", url, true)
		err := area.FetchInputs(t.Context(), new(Progress))
		if err == nil || !strings.Contains(err.Error(), want) || area.exists("/in") {
			t.Errorf("%s gave %v, want %q and no file", url, err, want)
		}
		o.fetch(url, true, 0)
	}
	o.expectDownloads(2)
}

func TestAReadOnlyFileThatWasJustWrittenIsShared(t *testing.T) {
	o := newOrigin(t)
	o.isFresh.Store(true)
	o.fetch(relayedURL, true, 0)
	o.fetch(relayedURL, true, 0)
	o.expectDownloads(1)
}

func TestOnlyAFileWithAValidatorIsCached(t *testing.T) {
	t.Parallel()
	const old, now = "Thu, 02 Jan 2020 03:04:0N GMT", "Thu, 02 Jan 2020 03:04:00 GMT"
	type header = map[string]string
	tests := map[string]struct {
		url         string
		header      header
		refusesHead bool
		isCached    bool
	}{
		"a date and a size":        {webURL, header{"Last-Modified": old}, false, true},
		"a weak ETag and a date":   {webURL, header{"ETag": `W/"a"`, "Last-Modified": old}, false, true},
		"an ETag, and no HEAD":     {webURL, header{"ETag": `"N"`}, true, true},
		"nothing":                  {webURL, nil, false, false},
		"a weak ETag":              {webURL, header{"ETag": `W/"a"`}, false, false},
		"a date of this second":    {webURL, header{"Last-Modified": now, "Date": now}, false, false},
		"nginx's ETag of a moment": {webURL, header{"ETag": `"5e0d5da0-7530"`, "Last-Modified": now, "Date": now}, false, false},
		"no-store":                 {webURL, header{"ETag": `"N"`, "Cache-Control": "private, no-Store"}, false, false},
		"an object with no ETag":   {objectURL, nil, false, false},
		"a file with no stamp":     {relayedURL, header{"ETag": `"a"`}, false, false},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			o := newOrigin(t)
			o.header = test.header
			o.refusesHead = test.refusesHead
			o.hasNoStamp = true

			o.fetch(test.url, false, 0)
			o.fetch(test.url, true, 0)
			o.fetch(test.url, false, 0)
			if test.isCached {
				o.expectDownloads(1)
			} else {
				o.expectDownloads(3)
			}

			o.version.Store(1)
			o.fetch(test.url, true, 1)
		})
	}
}
