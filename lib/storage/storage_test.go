package storage_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/storage"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyWhatIsAllowedCanBeNamed(t *testing.T) {
	access := storage.New([]string{"/data/", "/home/{owner}", "s3://b/{owner}", "s3://open", "https://example.com"}, "", "/data/state")
	for name, want := range map[string]string{
		"ann /data/a/../b": "/data/b", "ann file:///data/x": "/data/x", "ann /home/ann/x": "/home/ann/x", "ann s3://b/ann/k": "ann/k", "ann s3://open/k": "k",
		"ann /data/../etc/passwd": "", "ann /database": "", "ann data/x": "", "ann /data/state/admin.token": "", "ann /home/bob/x": "", "ann /home/anne": "",
		"ann s3://b/anne/k": "", "ann s3://b/ann/../bob/k": "", "ann s3://opener/k": "", "ann https://example.com/x": "",
		".. /etc/passwd": "", ". /home/bob/x": "", "bob/x /home/bob/x/y": "",
	} {
		owner, name, _ := strings.Cut(name, " ")
		if got, err := access.Locate(owner, name); (err == nil) != (want != "") || err == nil && got.Path != want {
			t.Errorf("%s for %s gave %+v, %v; want %q", name, owner, got, err, want)
		}
	}
}

func TestALinkLeadsNoFurtherThanWhatIsAllowed(t *testing.T) {
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	must(t, os.MkdirAll(at("real/state"), 0o700))
	for _, name := range []string{"secret", "real/file", "real/state/token"} {
		must(t, os.WriteFile(at(name), nil, 0o600))
	}
	for link, to := range map[string]string{"data": "real", "real/near": at("real/file"), "real/out": at("secret"), "real/up": "..",
		"real/in": "state", "real/dangling": "state/new"} {
		must(t, os.Symlink(to, at(link)))
	}
	access := storage.New([]string{at("data")}, "", at("real/state"))
	for name, want := range map[string][2]bool{ // whether it exists, and whether it can be written
		"file": {true, true}, "near": {true, true}, "new": {false, true}, "no/folder": {}, "file/x": {},
		"out": {}, "up/secret": {}, "up/new": {}, "in/token": {}, "state/token": {}, "dangling": {},
	} {
		l, err := access.Locate("ann", at("data/"+name))
		must(t, err)
		exists, err := access.Exists(t.Context(), []storage.Location{l})
		must(t, err)
		file, err := access.Open(l, os.O_WRONLY|os.O_CREATE)
		if err == nil {
			must(t, file.Close())
		}
		if got := [2]bool{exists[0], err == nil}; got != want {
			t.Errorf("%s gave %v (%v), want %v", name, got, err, want)
		}
	}
	if made, _ := filepath.Glob(at("real/state/*")); len(made) != 1 {
		t.Errorf("the private folder has %v", made)
	}
}

func TestALinkInThePlaceOfAnOwnerIsNotTrusted(t *testing.T) {
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	must(t, os.MkdirAll(at("real/bob"), 0o700))
	must(t, os.WriteFile(at("real/bob/file"), nil, 0o600))
	for link, to := range map[string]string{"logs": "real", "real/ann": "bob", "real/ann.log": "bob/file"} {
		must(t, os.Symlink(to, at(link)))
	}
	access := storage.New([]string{at("logs/{owner}"), "file://" + at("logs/{owner}.log")}, "", t.TempDir())
	for name, want := range map[string]bool{"bob/file": true, "bob/new": true, "bob.log": true, "ann/file": false, "ann/new": false, "ann.log": false} {
		l, err := access.Locate(name[:3], at("logs/"+name))
		must(t, err)
		file, err := access.Open(l, os.O_WRONLY|os.O_CREATE)
		if (err == nil) != want || want && file.Close() != nil {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

// A brief context ends once it has been asked so many times.
type brief struct {
	context.Context
	left *int
}

func (b brief) Err() error {
	if *b.left--; *b.left < 0 {
		return context.DeadlineExceeded
	}
	return nil
}

func TestChecksThatRunOutOfTimeReachEveryFileBetweenThem(t *testing.T) {
	dir := t.TempDir()
	access, files := storage.New([]string{dir}, "", t.TempDir()), make([]storage.Location, 10)
	for i := range files {
		files[i], _ = access.Locate("ann", filepath.Join(dir, fmt.Sprint(i)))
	}
	must(t, os.WriteFile(files[9].Path, nil, 0o600))
	for range 200 {
		if exists, err := access.Exists(brief{t.Context(), new(3)}, files); exists[9] && err != nil {
			return
		}
	}
	t.Error("the last file was never reached")
}

func TestObjectsAreFoundOneByOneOrByListing(t *testing.T) {
	moto, _ := url.Parse(realpart.StartMoto(t))
	requests := 0
	front := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		requests++
		r.SetURL(moto)
		r.Out.URL.RawQuery = strings.Replace(r.Out.URL.RawQuery, "list-type=2", "list-type=2&max-keys=7", 1)
	}})
	defer front.Close()
	realpart.UseAWS(t, front.URL)
	put := func(path string) {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, moto.JoinPath(path).String(), nil)
		must(t, err)
		request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=dummy/20300101/us-east-1/s3/aws4_request")
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		must(t, response.Body.Close())
	}
	put("bucket")
	access := storage.New([]string{"s3://bucket", "s3://absent"}, "", "/state")
	var frames []storage.Location
	for i := range 60 {
		l, err := access.Locate("ann", fmt.Sprintf("s3://bucket/é f&%d.exr", i))
		must(t, err)
		if frames = append(frames, l); i%3 == 0 {
			put("bucket/" + l.Path)
		} else {
			put("bucket/" + l.Path + ".part")
		}
	}
	for _, some := range [][]storage.Location{frames[:4], frames} {
		requests = 0
		exists, err := access.Exists(t.Context(), some)
		for i := range some {
			if err != nil || exists[i] != (i%3 == 0) || requests > 12 {
				t.Fatalf("%d requests gave %v, %v", requests, exists, err)
			}
		}
	}
	for i := range frames {
		frames[i].Bucket = "absent"
	}
	if _, err := access.Exists(t.Context(), frames); err == nil || !strings.HasPrefix(err.Error(), "s3://absent: NoSuchBucket") {
		t.Errorf("got %v", err)
	}
}
