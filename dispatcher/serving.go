package dispatcher

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// When a dispatcher stops, requests have so long to finish before streams are ended, and so long in all.
	streamPatience   = 500 * time.Millisecond
	shutdownPatience = 10 * time.Second
)

// serveHTTP serves until ctx ends. It then answers every request that it has accepted, since
// some engines fail on one that is lost; [http.Server.Shutdown] would drop those that it has yet to read.
func serveHTTP(ctx context.Context, handler http.Handler, listener net.Listener, log *slog.Logger) error {
	streams, endStreams := context.WithCancel(context.WithoutCancel(ctx))
	defer endStreams()
	var open atomic.Int64
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		BaseContext: func(net.Listener) context.Context { return streams },
		ErrorLog:    slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ConnState: func(_ net.Conn, state http.ConnState) {
			open.Add(map[http.ConnState]int64{http.StateNew: 1, http.StateHijacked: -1, http.StateClosed: -1}[state])
		}}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })() // Serve then says so
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	server.SetKeepAlivesEnabled(false)
	for began := time.Now(); open.Load() > 0 && time.Since(began) < shutdownPatience; time.Sleep(time.Millisecond) {
		if time.Since(began) > streamPatience {
			endStreams()
		}
	}
	return nil
}
