package dispatcher

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/face/native"
	"github.com/berth-dispatch/berth/lib/wire"
)

const (
	// When a dispatcher stops, requests have so long to finish before streams are ended, and so long in all.
	streamPatience   = 500 * time.Millisecond
	shutdownPatience = 10 * time.Second

	maxHeaderBytes = 64 << 10
)

// serveHTTP serves until ctx ends. It then answers every request that it has accepted, since
// some engines fail on one that is lost; [http.Server.Shutdown] would drop those that it has yet to read.
func serveHTTP(ctx context.Context, handler http.Handler, listener net.Listener, log *slog.Logger) error {
	requests, endRequests := context.WithCancel(context.WithoutCancel(ctx))
	defer endRequests()
	streams, endStreams := context.WithCancel(requests)
	defer endStreams()
	connections := native.NewConnections()
	server := &http.Server{Handler: connections.Guard(endingStreams(streams, handler)), MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		BaseContext: func(net.Listener) context.Context { return requests },
		ErrorLog:    slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ConnContext: connections.Mark, ConnState: connections.Count}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })() // Serve then says so
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	server.SetKeepAlivesEnabled(false)
	for began := time.Now(); connections.Open() > 0 && time.Since(began) < shutdownPatience; time.Sleep(time.Millisecond) {
		if time.Since(began) > streamPatience {
			endStreams()
		}
	}
	return nil
}

// endingStreams has the requests that may go on for ever end with ctx. Their clients ask again.
func endingStreams(ctx context.Context, handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path := r.URL.Path; strings.HasPrefix(path, wire.Path) || strings.HasSuffix(path, "/events") || strings.HasSuffix(path, "/logs") && r.URL.Query().Has("follow") {
			stream, end := context.WithCancel(r.Context())
			defer end()
			defer context.AfterFunc(ctx, end)()
			r = r.WithContext(stream)
		}
		handler.ServeHTTP(w, r)
	})
}
