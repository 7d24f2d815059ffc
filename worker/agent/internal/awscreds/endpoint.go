// Package awscreds serves an attempt the credentials of its owner's aws_role, in the way
// in which AWS SDKs expect to find them in a container on ECS.
//
// An SDK gets them from the URL in AWS_CONTAINER_CREDENTIALS_FULL_URI. For plain HTTP, 127.0.0.1
// is the one address that old and new SDKs all accept there. So each attempt has an [Endpoint] on a
// port of the node's loopback, which plain processes and containers on the host's network use directly.
// Any other container has a loopback of its own. There its init listens on the same port, and passes
// connections on through a Unix socket that only this container has.
//
// Every request must also have the attempt's token, since other programs can reach the node's port.
package awscreds

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/net/netutil"

	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/pid1"
	"github.com/berth-dispatch/berth/worker/agent/internal/stage"
)

const (
	// These three keep a container from using up the agent's memory and file descriptors.
	maxConnections = 64
	maxHeaderBytes = 8 << 10
	readTimeout    = 10 * time.Second
)

// An Endpoint serves the credentials of one attempt, until it is closed. It is safe for concurrent use.
type Endpoint struct {
	url     string
	token   string
	region  string
	session *session
	server  *http.Server
	cancel  context.CancelFunc
}

// Listen starts an attempt's endpoint on the node's loopback. It fetches no credentials until it is asked for them.
func Listen(d *stage.Dispatcher, role wire.CheckedRole) (*Endpoint, error) {
	return listen(role.Region, func(ctx context.Context) (wire.AWSCredentials, error) {
		return ask[wire.AWSCredentials](ctx, d, wire.AssumeRole)
	})
}

func listen(region string, fetch func(context.Context) (wire.AWSCredentials, error)) (*Endpoint, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp4", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}

	// This is not the attempt's context: a command that is told to stop may still save its work to S3.
	ctx, cancel := context.WithCancel(context.Background())
	e := &Endpoint{
		url:     "http://" + listener.Addr().String() + pid1.AWSURLPath,
		token:   rand.Text(),
		region:  region,
		session: newSession(ctx, fetch),
		cancel:  cancel,
	}
	e.server = &http.Server{Handler: e, ReadTimeout: readTimeout, MaxHeaderBytes: maxHeaderBytes}
	// The init ends a connection when the agent does, so idle ones would take up all its slots.
	e.server.SetKeepAlivesEnabled(false)
	e.serve(listener)
	return e, nil
}

// ListenOnSocket also serves the endpoint on a Unix socket, to which any user of a container
// can connect. Its folder must keep the node's other users out. It does nothing if the socket exists.
func (e *Endpoint) ListenOnSocket(path string) error {
	if _, err := os.Lstat(path); err == nil {
		return nil // An earlier executor has used it.
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer folder.Close()

	// A socket's address holds only about 100 bytes, and a state folder's path can be longer.
	address := path
	if runtime.GOOS == "linux" {
		address = fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), filepath.Base(path))
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: address})
	if err != nil {
		return err
	}
	// By the time that it is closed, the descriptor in that address may belong to another attempt's folder.
	listener.SetUnlinkOnClose(false)
	if err := os.Chmod(path, 0o666); err != nil {
		return errors.Join(err, listener.Close())
	}
	e.serve(listener)
	return nil
}

func (e *Endpoint) serve(listener net.Listener) {
	go func() {
		_ = e.server.Serve(netutil.LimitListener(listener, maxConnections)) // It returns when the endpoint is closed.
	}()
}

// ServeHTTP answers an SDK's request for credentials.
func (e *Endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte(e.token)) != 1 {
		writeError(w, http.StatusUnauthorized, "the Authorization header must be the value of "+tokenVariable)
		return
	}

	credentials, err := e.session.get(r.Context())
	switch {
	case err == nil:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(credentials) // An SDK that loses the connection asks again.
	case isTransient(err):
		writeError(w, http.StatusServiceUnavailable, err.Error())
	default:
		writeError(w, http.StatusForbidden, err.Error())
	}
}

// writeError writes an error in the form from which SDKs take a message for their user.
func writeError(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"Code": "CredentialsUnavailable", "Message": "berth: " + message})
}

// Failure returns why the attempt has no valid credentials, although it has asked for some. Otherwise it returns nil.
func (e *Endpoint) Failure() error { return e.session.failure() }

// Close stops serving and renewing the credentials, and ends every connection.
func (e *Endpoint) Close() {
	e.cancel()
	_ = e.server.Close() // Its only errors are those of closing the listeners, which are of no use any more.
}
