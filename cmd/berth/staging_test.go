package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
)

func TestStagingThroughS3(t *testing.T) {
	moto, err := url.Parse(realpart.StartMoto(t))
	must(t, err)
	// Each request that a node makes fails the first time.
	var tried sync.Map
	proxy := httputil.NewSingleHostReverseProxy(moto)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if _, again := tried.LoadOrStore(r.Method+r.URL.Path+query.Get("partNumber")+r.Header.Get("Range"), true); !again && query.Has("X-Amz-Signature") {
			http.Error(w, "<Error><Code>SlowDown</Code></Error>", http.StatusServiceUnavailable)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	defer front.Close()
	ask := func(method, path, body string) string {
		return string(exchange(t, http.DefaultClient, method, (&url.URL{Scheme: "http", Host: moto.Host, Path: "/bucket/" + path}).String(), "AWS4-HMAC-SHA256 Credential=dummy/20300101/us-east-1/s3/aws4_request", body))
	}
	ask(http.MethodPut, "", "")
	for key, content := range map[string]string{"admin/in/a b+é": "a", "admin/in/sub/empty": "", "admin/in2": "no", "admin/in/hollow/": "",
		"admin/marked": "", "admin/marked/sub": "", "admin/marked//sub/f": "under a marker", "admin/twins/f": "a", "admin/twins//f": "b"} {
		ask(http.MethodPut, key, content)
	}
	s := startServer(t, inPlainProcesses+"storage: {allow: ['s3://bucket/{owner}', s3://absent]}", realpart.AWSEnv(front.URL)...)

	s.awaitTask(t, s.createTask(t, `{"inputs": [{"url": "s3://bucket/admin/in", "path": "/in"}], "outputs": [{"url": "s3://bucket/admin/out", "path": "/in"}],
		"executors": [{IMAGE, "command": ["sh", "-c", "test -d in/hollow && seq 9000000 > in/large && env | grep -c AWS_; true"]}]}`), "COMPLETE", "0\n", "/in/large 70888896")
	same(t, ask(http.MethodGet, "admin/out/a b+é", "")+ask(http.MethodGet, "admin/out/sub/empty", ""), "a")
	if _, inParts := tried.Load("PUT/bucket/admin/out/large2"); !inParts {
		t.Error("the large file was not sent in parts")
	}
	s.awaitTask(t, s.createTask(t, `{"inputs": [{"url": "s3://bucket/admin/out/large", "path": "/large"}, {"url": "s3://bucket/admin/out/hollow", "path": "/hollow"}],
		"executors": [{IMAGE, "command": ["sh", "-c", "seq 9000000 | cmp - large"]}]}`), "COMPLETE")
	s.awaitTask(t, s.createTask(t, `{"inputs": [{"url": "s3://bucket/admin/marked", "path": "/in"}, {"url": "s3://bucket/admin/in/sub/empty", "path": "/empty"}],
		"executors": [{IMAGE, "command": ["cat", "in/sub/f", "empty"]}]}`), "COMPLETE", "under a marker")
	s.awaitTask(t, s.createTask(t, `{"inputs": [{"url": "s3://bucket/admin/twins", "path": "/in"}], "executors": [{IMAGE, "command": ["true"]}]}`),
		"SYSTEM_ERROR", "twins//f would be the same file")
	s.awaitTask(t, s.createTask(t, `{"inputs": [{"url": "s3://bucket/admin/i", "path": "/in"}], "executors": [{IMAGE, "command": ["true"]}]}`),
		"SYSTEM_ERROR", "s3://bucket/admin/i: it does not exist")
	s.awaitTask(t, s.createTask(t, `{"outputs": [{"url": "s3://absent/x", "path": "/x"}], "executors": [{IMAGE, "command": ["touch", "x"]}]}`), "SYSTEM_ERROR", "NoSuchBucket")
}

func TestANodeReachesOnlyTheStorageOfWhatItRuns(t *testing.T) {
	s := startServer(t, inPlainProcesses+"storage: {allow: ['FOLDER/data/{owner}']}")
	putFiles(t, s.dir, map[string]string{"data/admin/x": "mine", "data/bob/x": "his"})
	s.shell(1, "sleep 300")
	s.await(1, container.Running)
	nodes, err := s.Nodes(t.Context())
	must(t, err)
	key := read(s.path("state/nodes/" + nodes.Nodes[0].InstanceID + "/agent/key"))
	expect := func(status int, key, attempt, file string) {
		t.Helper()
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.url+wire.FilesPath+attempt+"/read?url="+s.path("data")+file, nil)
		must(t, err)
		req.Header.Set("Authorization", "Bearer "+key)
		response, err := http.DefaultClient.Do(req)
		must(t, err)
		must(t, response.Body.Close())
		same(t, response.StatusCode, status)
	}
	expect(200, key, "c-1.1", "/admin/x")
	expect(422, key, "c-1.1", "/bob/x")
	expect(422, key, "c-1.1", "/admin&name=../bob/x")
	expect(401, key, "c-1.2", "/admin/x")
	expect(401, testToken, "c-1.1", "/admin/x")
	s.cancelAll()
	s.await(1, container.Cancelled)
	expect(401, key, "c-1.1", "/admin/x")
}

// smallDisk mounts a file system of the test's own.
func smallDisk(t *testing.T, dir, size string) {
	must(t, os.MkdirAll(dir, 0o700))
	if output, err := exec.CommandContext(t.Context(), "mount", "-t", "tmpfs", "-o", "size="+size, "tmpfs", dir).CombinedOutput(); err != nil {
		realpart.Missing(t, "root, to mount a small file system ("+strings.TrimSpace(string(output))+")")
	}
	t.Cleanup(func() { must(t, exec.Command("umount", "--lazy", dir).Run()) }) //nolint:noctx // the test's has ended
}

func TestAFullDiskIsTheNodesFault(t *testing.T) {
	s := startServer(t, inPlainProcesses+"storage: {allow: [FOLDER/data]}\ndefaults: {max_attempts: 2}")
	smallDisk(t, s.path("state/nodes"), "4m")
	putFiles(t, s.dir, map[string]string{"data/large": strings.Repeat("x", 8<<20)})
	s.awaitTask(t, s.createTask(t, `{"executors": [{IMAGE, "command": ["sh", "-c", "[ $BERTH_ATTEMPT = 2 ] || cat /dev/zero > filler"]}]}`), "COMPLETE")
	s.awaitTask(t, s.createTask(t, `{"inputs": [{"url": "DATA/large", "path": "/in"}], "executors": [{IMAGE, "command": ["true"]}]}`),
		"SYSTEM_ERROR", "attempts_exhausted", "its disk is full")
	c, err := s.Container(t.Context(), 2)
	must(t, err)
	same(t, fmt.Sprint(c.Attempts, c.Resources.Disk), "2 16MiB")
}

func TestANodeWritesNoSharedFileThatIsNoLongerAllowed(t *testing.T) {
	s := startServer(t, inPlainProcesses+"storage: {allow: [FOLDER/data], shared: [FOLDER/data]}")
	putFiles(t, s.path("data"), map[string]string{"x": "precious"})
	id := s.createTask(t, `{"outputs": [{"path": "/out/x", "url": "DATA/x"}],
		"executors": [{IMAGE, "command": ["sh", "-c", "until [ -e `+s.path("go")+` ]; do sleep 0.02; done; echo new > out/x"]}]}`)
	s.awaitTask(t, id, "RUNNING")
	must(t, s.stop(syscall.SIGTERM))
	putFiles(t, s.dir, map[string]string{"berth.yaml": strings.ReplaceAll(read(s.path("berth.yaml")), "/data]", "/other]")})
	s.start()
	s.touch("go")
	s.awaitTask(t, id, "SYSTEM_ERROR", "outside storage.allow")
	same(t, read(s.path("data/x")), "precious")
}
