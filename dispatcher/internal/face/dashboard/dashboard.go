// Package dashboard serves the web dashboard's static files, which are embedded in the program.
//
// The files hold no data, so they are served without a token. The pages run in the browser, and call
// the HTTP API with the token of whoever signs in.
//
// The scripts are ES modules that are served as they are written, with no build step. Start reading at
// assets/main.js. The directory assets/uplot is an unchanged copy of the chart library uPlot 1.6.32.
// api.d.ts and jsconfig.json are not served; they let tsc check the scripts' JSDoc types.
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

// contentSecurityPolicy lets a page load only berth's own files, connect only to berth, and parse no string
// as HTML. The pages show names and output that any user can write, and those must never run as a script.
const contentSecurityPolicy = "default-src 'none'; " +
	"script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// A Mux is the part of [http.ServeMux] that the dashboard needs.
type Mux interface {
	HandleFunc(pattern string, serve func(http.ResponseWriter, *http.Request))
}

// Register adds the page at / and its files under /assets/.
func Register(mux Mux) {
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, req *http.Request) {
		serveFile(w, req, "index.html")
	})
	mux.HandleFunc("GET /assets/", func(w http.ResponseWriter, req *http.Request) {
		serveFile(w, req, strings.TrimPrefix(req.URL.Path, "/"))
	})
}

func serveFile(w http.ResponseWriter, req *http.Request, name string) {
	content, err := files.ReadFile(name)
	if err != nil {
		http.NotFound(w, req)
		return
	}

	header := w.Header()
	header.Set("Content-Type", mediaType(name))
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")

	// The browser must check its copy at every load, so that it never runs old scripts after an upgrade.
	// The ETag keeps that check cheap.
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(w, req, name, time.Time{}, bytes.NewReader(content))
}

// mediaType returns a file's Content-Type. It avoids package mime, whose answers depend on the machine's
// own tables: a browser refuses to run a module that comes with the wrong type.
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
