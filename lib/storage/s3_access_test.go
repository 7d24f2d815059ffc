package storage_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/storage"
)

func TestTheHTTPSFormsOfS3AreObjects(t *testing.T) {
	access := storage.New([]string{"s3://b/{owner}", "s3://my.s3.b", "https://web.s3.amazonaws.com"}, "")
	for name, want := range map[string]string{
		"https://b.s3.amazonaws.com/ann/k":                          "b ann/k",
		"https://b.s3.us-east-1.amazonaws.com/ann/k":                "b ann/k",
		"https://b.s3-eu-west-1.amazonaws.com/ann/k":                "b ann/k",
		"https://b.s3.dualstack.af-south-1.amazonaws.com/ann/k":     "b ann/k",
		"https://b.s3-fips.us-gov-west-1.amazonaws.com/ann/k":       "b ann/k",
		"https://b.s3-fips.dualstack.us-east-2.amazonaws.com/ann/k": "b ann/k",
		"https://b.s3-accelerate.amazonaws.com/ann/k":               "b ann/k",
		"https://b.s3.cn-north-1.amazonaws.com.cn/ann/k":            "b ann/k",
		"HTTPS://B.S3.AMAZONAWS.COM:443/ann/K/":                     "b ann/K/",
		"https://s3.amazonaws.com/b/ann/k":                          "b ann/k",
		"https://s3.eu-west-1.amazonaws.com/b/ann/k":                "b ann/k",
		"https://s3-eu-west-1.amazonaws.com/b/ann/k":                "b ann/k",
		"https://my.s3.b.s3.us-east-1.amazonaws.com/k":              "my.s3.b k",
		"https://b.s3.amazonaws.com/ann/a%20b%2B+%C3%A9%3F%2525":    "b ann/a b++é?%25",
		"https://b.s3.amazonaws.com/ann/100%":                       "b ann/100%",

		"https://b.s3.amazonaws.com/bob/k":                     "",
		"https://b.s3.amazonaws.com/ann/%2e%2e/bob/k":          "",
		"https://b.s3.amazonaws.com/ann%2F..%2Fbob/k":          "",
		"https://s3.amazonaws.com/other/b/ann/k":               "",
		"https://s3.amazonaws.com/":                            "",
		"https://b.s3.amazonaws.com.example.com/ann/k":         "",
		"https://example.com@b.s3.amazonaws.com/ann/k":         "",
		"https://b.s3-website-us-east-1.amazonaws.com/ann/k":   "",
		"https://b.s3.amazonaws.com/ann/k?versionId=1":         "",
		"https://b.s3.amazonaws.com/ann/k?X-Amz-Signature=abc": "",
		"https://web.s3.amazonaws.com/k":                       "", // A web entry lends no credentials.
	} {
		got := ""
		if l, err := access.Locate("ann", name); err == nil {
			got = l.Bucket + " " + l.Path
		}
		if got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}

	const odd = "a b+é?#%25"
	l, err := access.Locate("ann", storage.JoinURL("https://b.s3.amazonaws.com/ann/", odd))
	if err != nil || l.Path != "ann/"+odd {
		t.Errorf("a name that was joined to a URL comes back as %q (%v)", l.Path, err)
	}
}

// These are the types that aws s3 cp 1.46 gave to the same names.
func TestContentTypes(t *testing.T) {
	for name, want := range map[string]string{
		"report.html": "text/html",
		"a/PLOT.PNG":  "image/png",
		"a.json":      "application/json",
		"a.txt":       "text/plain",
		"a.tsv":       "text/tab-separated-values",
		"a.csv.gz":    "text/csv",
		"a.tar.gz":    "application/x-tar",
		"a.tgz":       "application/x-tar",
		"a.fastq.gz":  "",
		"a.gz":        "",
		"stdout":      "",
	} {
		if got := storage.ContentType(name); got != want {
			t.Errorf("%s has the type %q, want %q", name, got, want)
		}
	}
}

// An s3Refusal is an error response of S3.
type s3Refusal struct {
	status        int
	code, message string
	region        string
}

// startBucket serves a bucket that holds only "data/k", to the requests that refuse returns nil
// for. moto cannot stand in here: it has no opt-in regions, and accepts any credentials.
func startBucket(t *testing.T, refuse func(r *http.Request, credential string) *s3Refusal) *storage.Access {
	const key = "data/k"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		refusal := refuse(r, r.Header.Get("Authorization")+query.Get("X-Amz-Credential"))
		switch {
		case refusal != nil:
			if refusal.region != "" {
				w.Header().Set("X-Amz-Bucket-Region", refusal.region)
				w.Header().Set("Location", "/elsewhere")
			}
			w.WriteHeader(refusal.status)
			fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", refusal.code, refusal.message)
		case query.Has("list-type") && strings.HasPrefix(key, query.Get("prefix")):
			fmt.Fprintln(w, "<ListBucketResult><Contents><Key>data/k</Key><Size>3</Size></Contents></ListBucketResult>")
		case query.Has("list-type"):
			fmt.Fprintln(w, "<ListBucketResult></ListBucketResult>")
		case r.URL.Path == "/bucket/"+key:
			fmt.Fprintln(w, "ok")
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	t.Cleanup(server.Close)
	realpart.UseAWS(t, server.URL)
	return storage.New([]string{"s3://bucket"}, "")
}

func locate(t *testing.T, access *storage.Access, name string) storage.Location {
	t.Helper()
	l, err := access.Locate("ann", name)
	must(t, err)
	return l
}

func requireSignedURLWorks(t *testing.T, method, url string, signErr error) {
	t.Helper()
	must(t, signErr)
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	must(t, err)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	must(t, response.Body.Close())
	if response.StatusCode != http.StatusOK {
		t.Errorf("%s %s: %s", method, url, response.Status)
	}
}

// requireReadable tries each kind of read as the first that a dispatcher makes.
func requireReadable(t *testing.T) {
	t.Helper()
	fresh := func() *storage.Access { return storage.New([]string{"s3://bucket"}, "") }
	object := locate(t, fresh(), "s3://bucket/data/k")
	missing := locate(t, fresh(), "s3://bucket/data/missing")

	for _, name := range []string{"s3://bucket/data/k", "s3://bucket/data", "s3://bucket/data/"} {
		if size, err := fresh().Size(t.Context(), "ann", name); size != 3 || err != nil {
			t.Errorf("%s has %d bytes (%v), want 3", name, size, err)
		}
	}
	if _, err := fresh().List(t.Context(), missing); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing object gives %v", err)
	}
	for _, count := range []int{1, 20} {
		exists, err := fresh().Exists(t.Context(), append(slices.Repeat([]storage.Location{missing}, count), object))
		if err != nil || slices.Index(exists, true) != count {
			t.Errorf("got %v (%v), want only the last to exist", exists, err)
		}
	}
	url, err := fresh().SignRead(t.Context(), object)
	requireSignedURLWorks(t, http.MethodGet, url, err)
}

func TestABucketInAnotherRegionIsFound(t *testing.T) {
	const optIn = "The af-south-1 location constraint is incompatible for the region specific endpoint this request was sent to."
	const malformed = "The authorization header is malformed; the region 'us-east-1' is wrong; expecting 'af-south-1'"
	for name, wrongRegion := range map[string]s3Refusal{
		"301":                   {301, "PermanentRedirect", "", "af-south-1"},
		"307":                   {307, "TemporaryRedirect", "", "af-south-1"},
		"opt-in":                {400, "IllegalLocationConstraintException", optIn, "af-south-1"},
		"opt-in with no header": {400, "IllegalLocationConstraintException", optIn, ""},
		"a malformed signature": {400, "AuthorizationHeaderMalformed", malformed, ""},
	} {
		t.Run(name, func(t *testing.T) {
			access := startBucket(t, func(r *http.Request, credential string) *s3Refusal {
				if r.URL.Path == "/elsewhere" {
					t.Error("a redirect was followed with the wrong signature")
				}
				if strings.Contains(credential, "/af-south-1/") {
					return nil
				}
				return &wrongRegion
			})
			requireReadable(t)
			url, err := access.SignWrite(t.Context(), locate(t, access, "s3://bucket/data/k"), "", 0)
			requireSignedURLWorks(t, http.MethodPut, url, err)
		})
	}
}

func TestAPublicBucketIsReadWithoutCredentials(t *testing.T) {
	for _, refusal := range []s3Refusal{{status: 403, code: "InvalidAccessKeyId"}, {status: 400, code: "ExpiredToken"}} {
		t.Run(refusal.code, func(t *testing.T) {
			startBucket(t, func(_ *http.Request, credential string) *s3Refusal {
				if credential != "" {
					return &refusal
				}
				return nil
			})
			requireReadable(t)
		})
	}

	t.Run("the dispatcher has none", func(t *testing.T) {
		access := startBucket(t, func(r *http.Request, _ string) *s3Refusal {
			if strings.Contains(r.URL.String(), "private") {
				return &s3Refusal{status: 403, code: "AccessDenied"}
			}
			return nil
		})
		t.Setenv("AWS_ACCESS_KEY_ID", "")
		t.Setenv("AWS_SECRET_ACCESS_KEY", "")
		requireReadable(t)

		// Credentials can be missing for only a moment, so this is worth a retry.
		_, err := access.List(t.Context(), locate(t, access, "s3://bucket/private"))
		if !errors.Is(err, storage.ErrUnavailable) || !strings.Contains(err.Error(), "AccessDenied without credentials") {
			t.Errorf("a private folder gives %v", err)
		}
	})

	t.Run("a private bucket gives the reason for refusing the credentials", func(t *testing.T) {
		access := startBucket(t, func(_ *http.Request, credential string) *s3Refusal {
			if credential != "" {
				return &s3Refusal{status: 403, code: "InvalidAccessKeyId"}
			}
			return &s3Refusal{status: 403, code: "AccessDenied"}
		})
		_, err := access.List(t.Context(), locate(t, access, "s3://bucket/data/k"))
		if err == nil || !strings.Contains(err.Error(), "InvalidAccessKeyId") {
			t.Errorf("got %v", err)
		}
	})
}
