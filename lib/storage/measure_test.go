package storage

import (
	"net/http"
	"testing"
)

func TestWhichWebPagesAreCacheable(t *testing.T) {
	const date = "Thu, 02 Jan 2020 03:04:00 GMT"
	for name, test := range map[string]struct {
		header http.Header
		length int64
		want   bool
	}{
		"an ETag":           {header: http.Header{"Etag": {`"a"`}}, length: -1, want: true},
		"a size and a time": {header: http.Header{"Last-Modified": {date}}, want: true},
		"only a time":       {header: http.Header{"Last-Modified": {date}}, length: -1},
		"only a size":       {},
		"a weak ETag":       {header: http.Header{"Etag": {`W/"a"`}}},
		"no-store":          {header: http.Header{"Etag": {`"a"`}, "Cache-Control": {"private, No-Store"}}},
		"any variation":     {header: http.Header{"Etag": {`"a"`}, "Vary": {"*"}}},
	} {
		if got := isCacheable(&http.Response{Header: test.header, ContentLength: test.length}); got != test.want {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}
