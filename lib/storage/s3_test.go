package storage_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/storage"
)

// put creates a bucket or an empty object in moto.
func put(t *testing.T, moto *url.URL, path string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, moto.JoinPath(path).String(), nil)
	must(t, err)
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=dummy/20300101/us-east-1/s3/aws4_request")
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	must(t, response.Body.Close())
}

func TestObjectsAreFoundOneByOneOrByListing(t *testing.T) {
	const maxRequests = 12
	moto, err := url.Parse(realpart.StartMoto(t))
	must(t, err)

	// The proxy counts requests, and makes pages small so that a listing needs several.
	requests := 0
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		requests++
		r.SetURL(moto)
		r.Out.URL.RawQuery = strings.Replace(r.Out.URL.RawQuery, "list-type=2", "list-type=2&max-keys=7", 1)
	}})
	defer proxy.Close()
	realpart.UseAWS(t, proxy.URL)
	access := storage.New([]string{"s3://bucket", "s3://absent"}, "", "/state")

	// Every third frame exists. For the others there is an object whose key only begins the same.
	put(t, moto, "bucket")
	var frames []storage.Location
	for i := range 60 {
		l, err := access.Locate("ann", fmt.Sprintf("s3://bucket/é f&%d.exr", i))
		must(t, err)
		frames = append(frames, l)
		if i%3 == 0 {
			put(t, moto, "bucket/"+l.Path)
		} else {
			put(t, moto, "bucket/"+l.Path+".part")
		}
	}

	for _, wanted := range [][]storage.Location{frames[:4], frames} {
		requests = 0
		exists, err := access.Exists(t.Context(), wanted)
		must(t, err)
		if requests > maxRequests {
			t.Errorf("checking %d objects took %d requests", len(wanted), requests)
		}
		for i := range wanted {
			if exists[i] != (i%3 == 0) {
				t.Fatalf("got %v, want every third to be true", exists)
			}
		}
	}

	for i := range frames {
		frames[i].Bucket = "absent"
	}
	_, err = access.Exists(t.Context(), frames)
	if err == nil || !strings.HasPrefix(err.Error(), "s3://absent: NoSuchBucket") {
		t.Errorf("a missing bucket gave %v", err)
	}
}

// Agents recognise an upload that is already finished by this code, and older ones by this text.
func TestARefusalByS3HasItsCode(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusNotFound)
		fmt.Fprintln(w, "<Error><Code>NoSuchUpload</Code><Message>It does not exist.</Message></Error>")
	}))
	defer server.Close()
	realpart.UseAWS(t, server.URL)
	access := storage.New([]string{"s3://bucket"}, "")
	l, err := access.Locate("ann", "s3://bucket/key")
	must(t, err)

	err = access.FinishUpload(t.Context(), l, "upload", []string{`"tag"`})

	var coded interface{ ErrorCode() string }
	if !errors.As(err, &coded) || coded.ErrorCode() != "NoSuchUpload" {
		t.Fatalf("got %v, want an error with the code NoSuchUpload", err)
	}
	if want := "s3://bucket: NoSuchUpload: It does not exist."; err.Error() != want {
		t.Errorf("got %q, want %q", err, want)
	}
}
