// Package dashboard serves the dashboard's files. They hold no data and need no
// token: the pages read the API from the browser, with the token of whoever signs in.
//
// The files are served as they are written, with no build step. assets/uplot is
// uPlot 1.6.32 as released. api.d.ts and jsconfig.json are for checking types.
package dashboard

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"
)

//go:embed index.html assets
var files embed.FS

// policy lets a page run only berth's own files, talk only to berth, and parse no string as HTML.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// A Mux is what the dashboard needs of an [http.ServeMux].
type Mux interface {
	HandleFunc(pattern string, serve func(http.ResponseWriter, *http.Request))
}

// Register adds the page at / and its files under /assets/.
func Register(mux Mux) {
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, req *http.Request) { serve(w, req, "index.html") })
	mux.HandleFunc("GET /assets/", func(w http.ResponseWriter, req *http.Request) {
		serve(w, req, strings.TrimPrefix(req.URL.Path, "/"))
	})
}

func serve(w http.ResponseWriter, req *http.Request, name string) {
	content, err := files.ReadFile(name)
	if err != nil {
		http.NotFound(w, req)
		return
	}
	header := w.Header()
	header.Set("Content-Type", mediaType(name))
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-cache") // so that an upgrade shows at the next load
	header.Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(w, req, name, time.Time{}, bytes.NewReader(content))
}

// mediaType does not ask package mime, whose answers depend on the machine's own tables.
func mediaType(name string) string {
	switch path.Ext(name) {
	case ".html":
		return "text/html; charset=utf-8"
	case ".js":
		return "text/javascript; charset=utf-8"
	case ".css":
		return "text/css; charset=utf-8"
	case ".svg":
		return "image/svg+xml"
	default:
		return "text/plain; charset=utf-8"
	}
}
