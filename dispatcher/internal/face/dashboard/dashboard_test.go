package dashboard

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func get(t *testing.T, path, etag string) *httptest.ResponseRecorder {
	mux := http.NewServeMux()
	Register(mux)

	req := httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil)
	req.Header.Set("If-None-Match", etag)
	reply := httptest.NewRecorder()
	mux.ServeHTTP(reply, req)
	return reply
}

func TestFilesHaveSecurityHeadersAndETags(t *testing.T) {
	typeByPath := map[string]string{
		"/":                     "text/html",
		"/assets/main.js":       "text/javascript",
		"/assets/style.css":     "text/css",
		"/assets/uplot/LICENSE": "text/plain",
	}
	for path, wantType := range typeByPath {
		reply := get(t, path, "")
		if reply.Code != http.StatusOK {
			t.Errorf("%s: got status %d, want 200", path, reply.Code)
		}

		wantHeaders := map[string]string{
			"Content-Type":            wantType,
			"Content-Security-Policy": "frame-ancestors 'none'",
			"X-Content-Type-Options":  "nosniff",
		}
		for name, want := range wantHeaders {
			if got := reply.Header().Get(name); !strings.Contains(got, want) {
				t.Errorf("%s: %s is %q, want %q in it", path, name, got, want)
			}
		}

		again := get(t, path, reply.Header().Get("ETag"))
		if again.Code != http.StatusNotModified {
			t.Errorf("%s with its own ETag: got status %d, want 304", path, again.Code)
		}
	}
}

func TestDirectoriesAndUnknownFilesAreNotFound(t *testing.T) {
	for _, path := range []string{"/assets/", "/assets/pages", "/assets/none.js", "/other"} {
		if reply := get(t, path, ""); reply.Code != http.StatusNotFound {
			t.Errorf("%s: got status %d, want 404", path, reply.Code)
		}
	}
}
