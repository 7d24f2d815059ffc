package main

import (
	"fmt"
	"net/http"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// testHTTPSFormsOfS3 is part of TestStagingThroughS3, whose servers it shares.
func testHTTPSFormsOfS3(t *testing.T, s *server, s3 *flakyS3) {
	const hosted = "https://bucket.s3.us-east-1.amazonaws.com/admin"
	const oddName = "a b+é%41?#&\x01.html"
	// Nothing may try to decompress this object.
	s3.exchangeHeaders(http.MethodPut, "admin/odd/"+oddName, "not gzip;", http.Header{"Content-Encoding": {"gzip"}})
	s3.request(http.MethodPut, "admin/with+plus", "plus;")
	s3.request(http.MethodPut, "admin/with space", "space;")
	modified, err := http.ParseTime(s3.header("admin/with+plus", "Last-Modified"))
	must(t, err)

	task := s.runTask(t, `{
		"inputs": [
			{"url": "`+hosted+`/odd/", "path": "/odd"},
			{"url": "https://s3.amazonaws.com/bucket/admin/with+plus", "path": "/plus"},
			{"url": "`+hosted+`/with+space", "path": "/space"}],
		"outputs": [{"url": "`+hosted+`/odd%20copy", "path": "/odd"}],
		"executors": [{IMAGE, "command": ["sh", "-c", "cat odd/* plus space; stat -c %y plus; stat -c %Y plus"]}]}`,
		"COMPLETE", "not gzip;plus;space;", ".000000000", fmt.Sprint(modified.Unix()))
	assertEqual(t, task.Logs[0].Outputs[0].URL, hosted+"/odd%20copy/a%20b%2B%C3%A9%2541%3F%23&%01.html")
	assertEqual(t, s3.request(http.MethodGet, "admin/odd copy/"+oddName, ""), "not gzip;")
	assertEqual(t, s3.header("admin/odd copy/"+oddName, "Content-Type"), "text/html")

	request := container.Request{
		Command: trueCommand,
		WaitFor: []string{hosted + "/with+space", hosted + "/with%2Bplus"},
		Inputs:  []container.Input{{URL: hosted + "/out/large", Path: "/large"}},
	}
	id := s.mustSubmit(request).IDs[0]
	realpart.Eventually(t, func() error {
		c, err := s.Container(t.Context(), id)
		if err != nil || c.State != container.Complete {
			return fmt.Errorf("the container is %+v (%w)", c, err)
		}
		assertEqual(t, c.Inputs[0].URL, hosted+"/out/large")
		return nil
	})

	request.Inputs[0].URL = "https://bucket.s3.amazonaws.com/bob/x"
	_, err = s.Submit(t.Context(), request)
	assertContains(t, fmt.Sprint(err), "which is s3://bucket/bob/x, is outside storage.allow")
}

func TestFilesKeepTheirAttributesAndTheLaterInputWins(t *testing.T) {
	s := startServer(t, plainProcesses+"storage: {allow: [FOLDER/data], shared: [FOLDER/data/shared]}")

	for _, route := range []string{"relayed", "shared"} {
		dir := s.path("data/" + route)
		writeFiles(t, dir, map[string]string{"in/a.bam": "data", "in/a.bam.bai": "index", "in/sub/empty": ""})
		for i, name := range []string{"a.bam", "a.bam.bai", "sub/empty", "sub"} {
			must(t, os.Chtimes(dir+"/in/"+name, time.Time{}, time.Unix(int64(1000+60*i), 5000)))
			must(t, os.Chmod(dir+"/in/"+name, []os.FileMode{0o640, 0o444, 0o755, 0o750}[i]))
		}

		s.runTask(t, `{
			"inputs": [{"url": "`+dir+`/in", "path": "/in"}, {"url": "`+dir+`/in/a.bam", "path": "/alone"}],
			"outputs": [{"url": "`+dir+`/out", "path": "/in"}],
			"executors": [{IMAGE, "command": ["sh", "-c", "stat -c '%n %Y %a' alone in/* in/sub/*"]}]}`,
			"COMPLETE", "alone 1000 640\nin/a.bam 1000 640\nin/a.bam.bai 1060 644\nin/sub 1180 750\nin/sub/empty 1120 755\n")

		stored, err := os.Stat(dir + "/out/a.bam.bai")
		must(t, err)
		assertEqual(t, stored.ModTime().UnixNano(), time.Unix(1060, 5000).UnixNano())
	}

	writeFiles(t, s.path("data"), map[string]string{
		"one/both": "1", "one/first": "1", "one/kind": "1", "one/other/f": "1",
		"two/both": "2", "two/named": "2", "two/kind/f": "2", "two/other": "2", "two/last": "2",
	})
	s.runTask(t, `{
		"inputs": [
			{"content": "0", "path": "/in/named"},
			{"url": "DATA/one", "path": "/in"},
			{"url": "DATA/two", "path": "/in/"},
			{"content": "3", "path": "/in/last"},
			{"url": "DATA/one", "path": "/in/gone"},
			{"content": "3", "path": "/in/gone"},
			{"content": "0", "path": "/in/parent"},
			{"content": "3", "path": "/in/parent/f"}],
		"executors": [{IMAGE, "command": ["sh", "-c", "cd in; grep -r . . | sort | xargs"]}]}`,
		"COMPLETE", "./both:2 ./first:1 ./gone:3 ./kind/f:2 ./last:3 ./named:2 ./other:2 ./parent/f:3\n")
}

func TestAHungMountHoldsFewThreadsOfTheDispatcher(t *testing.T) {
	s := startServer(t, plainProcesses+"storage: {allow: [FOLDER/data]}")
	realpart.MountHung(t, s.path("data/hung"))
	writeFiles(t, s.path("data"), map[string]string{"healthy": "abc"})

	var submits sync.WaitGroup
	for i := range 10 {
		hung := s.path(fmt.Sprint("data/hung/", i))
		request := container.Request{Command: trueCommand, WaitFor: []string{hung}, EventLog: hung + ".log"}
		for j := range 20 {
			request.Inputs = append(request.Inputs, container.Input{URL: fmt.Sprint(hung, "/", j), Path: fmt.Sprint("/in/", j)})
		}
		submits.Go(func() {
			if _, err := s.Submit(t.Context(), request); err != nil {
				t.Error(err)
			}
		})
	}
	submits.Wait()

	healthy := s.mustSubmit(container.Request{
		Command:  trueCommand,
		WaitFor:  []string{s.path("data/healthy")},
		Inputs:   []container.Input{{URL: s.path("data/healthy"), Path: "/in"}},
		EventLog: s.path("data/log"),
	}).IDs
	s.await(1, container.Complete)
	s.awaitEventLog("data/log", healthy, "pending queued locked running complete ")
	assertEqual(t, realpart.StuckThreads(s.process.Process.Pid), 16)
}
