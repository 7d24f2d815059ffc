package main

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
)

// A flakyS3 is moto behind a proxy that fails the first try of each request from a node.
type flakyS3 struct {
	t        *testing.T
	motoHost string
	proxyURL string
	// seen has a key for each request: its method, path, part number and range. The
	// value is the position of its latest try among all requests.
	seen     sync.Map
	requests atomic.Int64
}

func startFlakyS3(t *testing.T) *flakyS3 {
	moto, err := url.Parse(realpart.StartMoto(t))
	must(t, err)
	s3 := &flakyS3{t: t, motoHost: moto.Host}

	toMoto := httputil.NewSingleHostReverseProxy(moto)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		_, isRetry := s3.seen.Swap(r.Method+r.URL.Path+query.Get("partNumber")+r.Header.Get("Range"), s3.requests.Add(1))
		fromNode := query.Has("X-Amz-Signature") // Only nodes use presigned URLs.
		if fromNode && !isRetry {
			http.Error(w, "<Error><Code>SlowDown</Code></Error>", http.StatusServiceUnavailable)
			return
		}
		if fromNode && r.Method == http.MethodPut {
			checkSignedDigest(t, r)
		}
		toMoto.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	s3.proxyURL = proxy.URL

	s3.request(http.MethodPut, "", "") // This creates the bucket.
	return s3
}

// checkSignedDigest requires of an upload what a bucket with Object Lock does.
func checkSignedDigest(t *testing.T, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	if err != nil {
		return // The node gave up on this upload.
	}
	sum := md5.Sum(body)
	correct := r.Header.Get("Content-MD5") == base64.StdEncoding.EncodeToString(sum[:])
	signed := strings.Contains(r.URL.Query().Get("X-Amz-SignedHeaders"), "content-md5")
	if !correct || !signed {
		t.Errorf("the upload to %s lacks a correct and signed digest: %v", r.URL, r.Header)
	}
}

const motoAuthorization = "AWS4-HMAC-SHA256 Credential=dummy/20300101/us-east-1/s3/aws4_request"

// address returns moto's own URL for a key of the bucket.
func (s3 *flakyS3) address(key string) string {
	address := url.URL{Scheme: "http", Host: s3.motoHost, Path: "/bucket/" + key}
	return address.String()
}

// request sends a request for one key of the bucket straight to moto.
func (s3 *flakyS3) request(method, key, body string) string {
	return string(mustRequest(s3.t, http.DefaultClient, method, s3.address(key), motoAuthorization, body))
}

// exchangeHeaders is like request, but sends a header and returns the reply's.
func (s3 *flakyS3) exchangeHeaders(method, key, body string, header http.Header) http.Header {
	request, err := http.NewRequestWithContext(s3.t.Context(), method, s3.address(key), strings.NewReader(body))
	must(s3.t, err)
	request.Header = header
	request.Header.Set("Authorization", motoAuthorization)
	response, err := http.DefaultClient.Do(request)
	must(s3.t, err)
	must(s3.t, response.Body.Close())
	assertEqual(s3.t, response.StatusCode, http.StatusOK)
	return response.Header
}

func (s3 *flakyS3) header(key, name string) string {
	return s3.exchangeHeaders(http.MethodHead, key, "", http.Header{}).Get(name)
}

func (s3 *flakyS3) position(request string) int64 {
	position, ok := s3.seen.Load(request)
	if !ok {
		s3.t.Fatalf("there was no request %s", request)
	}
	return position.(int64)
}

func TestStagingThroughS3(t *testing.T) {
	s3 := startFlakyS3(t)
	objects := map[string]string{
		"admin/in/a b+é":      "a",
		"admin/in/sub/empty":  "",
		"admin/in2":           "no",
		"admin/in/hollow/":    "",
		"admin/marked":        "",
		"admin/marked/sub":    "",
		"admin/marked//sub/f": "under a marker",
		"admin/twins/f":       "a",
		"admin/twins//f":      "b",
	}
	for key, content := range objects {
		s3.request(http.MethodPut, key, content)
	}
	settings := plainProcesses + "storage: {allow: ['s3://bucket/{owner}', s3://absent]}"
	s := startServer(t, settings, realpart.AWSEnv(s3.proxyURL)...)

	// A directory is fetched and stored, and the container sees no AWS credentials.
	const script = "test -d in/hollow && seq 9000000 > in/large && env | grep -c AWS_; true"
	s.runTask(t, `{
		"inputs": [{"url": "s3://bucket/admin/in", "path": "/in"}],
		"outputs": [{"url": "s3://bucket/admin/out", "path": "/in"}],
		"executors": [{IMAGE, "command": ["sh", "-c", "`+script+`"]}]}`,
		"COMPLETE", "0\n", "/in/large 70888896")
	assertEqual(t, s3.request(http.MethodGet, "admin/out/a b+é", ""), "a")
	assertEqual(t, s3.request(http.MethodGet, "admin/out/sub/empty", ""), "")
	if _, sentSecondPart := s3.seen.Load("PUT/bucket/admin/out/large2"); !sentSecondPart {
		t.Error("the large file was not sent in parts")
	}

	// What was stored can be read back.
	s.runTask(t, `{
		"inputs": [
			{"url": "s3://bucket/admin/out/large", "path": "/large"},
			{"url": "s3://bucket/admin/out/hollow", "path": "/hollow"}],
		"executors": [{IMAGE, "command": ["sh", "-c", "seq 9000000 | cmp - large"]}]}`,
		"COMPLETE")

	// An empty object marks a directory only if there are keys under it.
	s.runTask(t, `{
		"inputs": [
			{"url": "s3://bucket/admin/marked", "path": "/in"},
			{"url": "s3://bucket/admin/in/sub/empty", "path": "/empty"}],
		"executors": [{IMAGE, "command": ["cat", "in/sub/f", "empty"]}]}`,
		"COMPLETE", "under a marker")

	// A large object gets its type too, and an index is sent only once its data file is whole.
	s.runTask(t, `{
		"outputs": [{"url": "s3://bucket/admin/indexed", "path": "/out"}],
		"executors": [{IMAGE, "command": ["sh", "-c",
			"mkdir out; cd out; truncate -s 65M z.txt; touch z.txt.index z.csi"]}]}`,
		"COMPLETE")
	assertEqual(t, s3.header("admin/indexed/z.txt", "Content-Type"), "text/plain")
	for _, index := range []string{"z.txt.index", "z.csi"} {
		if s3.position("PUT/bucket/admin/indexed/"+index) < s3.position("POST/bucket/admin/indexed/z.txt") {
			t.Errorf("%s was sent before its data file was whole", index)
		}
	}

	t.Run("by HTTPS URLs", func(t *testing.T) { testHTTPSFormsOfS3(t, s, s3) })
	t.Run("from the cache", func(t *testing.T) { testCachedObjects(t, s, s3) })

	s.runTask(t, taskWithInput("s3://bucket/admin/twins"), "SYSTEM_ERROR", "twins//f would be the same file")
	s.runTask(t, taskWithInput("s3://bucket/admin/i"), "SYSTEM_ERROR", "s3://bucket/admin/i: it does not exist")
	s.runTask(t, `{
		"outputs": [{"url": "s3://absent/x", "path": "/x"}],
		"executors": [{IMAGE, "command": ["touch", "x"]}]}`,
		"SYSTEM_ERROR", "NoSuchBucket")
}

func TestANodeReachesOnlyTheStorageOfWhatItRuns(t *testing.T) {
	s := startServer(t, plainProcesses+"storage: {allow: ['FOLDER/data/{owner}']}")
	writeFiles(t, s.dir, map[string]string{"data/admin/x": "mine", "data/bob/x": "his"})
	s.submitShell(1, "sleep 300")
	s.await(1, container.Running)
	pool, err := s.Nodes(t.Context())
	must(t, err)
	nodeKey := readFile(s.path("state/nodes/" + pool.Nodes[0].InstanceID + "/agent/key"))

	readStatus := func(key, attempt, file string) int {
		t.Helper()
		address := s.url + wire.FilesPath + attempt + "/read?url=" + s.path("data") + file
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, address, nil)
		must(t, err)
		request.Header.Set("Authorization", "Bearer "+key)
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		must(t, response.Body.Close())
		return response.StatusCode
	}
	assertEqual(t, readStatus(nodeKey, "c-1.1", "/admin/x"), http.StatusOK)
	assertEqual(t, readStatus(nodeKey, "c-1.1", "/bob/x"), http.StatusUnprocessableEntity)
	assertEqual(t, readStatus(nodeKey, "c-1.1", "/admin&name=../bob/x"), http.StatusUnprocessableEntity)
	assertEqual(t, readStatus(nodeKey, "c-1.2", "/admin/x"), http.StatusUnauthorized)
	assertEqual(t, readStatus(testToken, "c-1.1", "/admin/x"), http.StatusUnauthorized)

	s.cancelAll()
	s.await(1, container.Cancelled)
	assertEqual(t, readStatus(nodeKey, "c-1.1", "/admin/x"), http.StatusUnauthorized)
}

func TestAFullNodeDiskCausesARetry(t *testing.T) {
	s := startServer(t, plainProcesses+"storage: {allow: [FOLDER/data]}\ndefaults: {max_attempts: 2}")
	mountSmallDisk(t, s.path("state/nodes"), "4m")
	writeFiles(t, s.dir, map[string]string{"data/large": strings.Repeat("x", 8<<20)})

	const fillDiskOnce = "[ $BERTH_ATTEMPT = 2 ] || cat /dev/zero > filler"
	s.runTask(t, `{"executors": [{IMAGE, "command": ["sh", "-c", "`+fillDiskOnce+`"]}]}`, "COMPLETE")

	s.runTask(t, taskWithInput("DATA/large"), "SYSTEM_ERROR", "attempts_exhausted", "its disk is full")
	c, err := s.Container(t.Context(), 2)
	must(t, err)
	assertEqual(t, c.Attempts, 2)
	assertEqual(t, c.Resources.Disk.String(), "16MiB")
}

func TestALowDiskEndsTheAttemptThatIsFurthestOverAndRunsItAgain(t *testing.T) {
	s := startServer(t, plainProcesses)
	mountSmallDisk(t, s.path("state/nodes"), "64m")
	submit := func(script string, disk container.Bytes) {
		resources := container.Resources{CPUs: container.CPU / 10, Memory: 32 * container.MiB, Disk: disk}
		_, err := s.Submit(t.Context(), container.Request{Command: []string{"sh", "-c", script}, Resources: resources})
		must(t, err)
	}

	// The neighbour has to write once the other's space is free again, and the other never fills the disk entirely.
	submit("until [ -e "+s.path("go")+" ]; do sleep 0.02; done; head -c 20000000 /dev/zero > kept", 24*container.MiB)
	s.await(1, container.Running)
	submit("[ $BERTH_ATTEMPT = 2 ] || { head -c 60M /dev/zero > filler; sleep 600; }", container.MiB)
	realpart.Eventually(t, func() error {
		c, err := s.Container(t.Context(), 2)
		if err == nil && c.Resources.Disk < 90*container.MiB {
			err = fmt.Errorf("its disk is still %s, want twice the 48 to 60MiB that it used", c.Resources.Disk)
		}
		return err
	})
	s.touch("go")
	s.await(2, container.Complete)

	neighbour, err := s.Container(t.Context(), 1)
	must(t, err)
	assertEqual(t, neighbour.Attempts, 1)
	why, err := s.Why(t.Context(), 2, time.Time{})
	must(t, err)
	if timeline := fmt.Sprint(why.Timeline); !strings.Contains(timeline, "and reserved 1MiB; ask for more in resources.disk") {
		t.Errorf("the timeline does not say why it ran again: %s", timeline)
	}
}

func TestANodeWritesNoSharedFileThatIsNoLongerAllowed(t *testing.T) {
	s := startServer(t, plainProcesses+"storage: {allow: [FOLDER/data], shared: [FOLDER/data]}")
	writeFiles(t, s.path("data"), map[string]string{"x": "precious"})
	script := "until [ -e " + s.path("go") + " ]; do sleep 0.02; done; echo new > out/x"
	id := s.createTask(t, `{
		"outputs": [{"path": "/out/x", "url": "DATA/x"}],
		"executors": [{IMAGE, "command": ["sh", "-c", "`+script+`"]}]}`)
	s.awaitTask(t, id, "RUNNING")

	must(t, s.stop(syscall.SIGTERM))
	s.writeSettings(strings.ReplaceAll(readFile(s.path("berth.yaml")), "/data]", "/other]"))
	s.start()

	s.touch("go")
	s.awaitTask(t, id, "SYSTEM_ERROR", "outside storage.allow")
	assertEqual(t, readFile(s.path("data/x")), "precious")
}
