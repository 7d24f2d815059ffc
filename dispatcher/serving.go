package dispatcher

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/api"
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
	streams, endStreams := context.WithCancel(context.WithoutCancel(ctx))
	defer endStreams()
	connections := api.NewConnections()
	server := &http.Server{Handler: connections.Guard(handler), MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		BaseContext: func(net.Listener) context.Context { return streams },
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
