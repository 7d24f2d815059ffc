package socket

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/berth-dispatch/berth/lib/wire"
)

// maxIdleConns is large enough that concurrent file transfers reuse their connections.
const maxIdleConns = 16

var errWrongKey = errors.New("the server's key is not the one that this node was launched with")

// Pin returns the value of [wire.Join.Pin] that accepts the given certificate. It
// depends only on the public key, so it also accepts a renewal with the same key.
func Pin(certificate *x509.Certificate) string {
	sum := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)
	return base64.StdEncoding.EncodeToString(sum[:])
}

// Client returns an HTTP client for one dispatcher. The client checks the
// dispatcher's pinned key, if there is one. It never follows a redirect, because
// its requests carry the node's credentials.
func Client(to wire.Peer) (*http.Client, error) {
	return Route{Peer: to}.Client()
}

// Client returns an HTTP client as the function [Client] does. If the route has an IP address, the client dials only that.
func (r Route) Client() (*http.Client, error) {
	to := r.Peer
	address, err := url.Parse(to.URL)
	if err != nil {
		return nil, err
	}

	transport := &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		MaxIdleConnsPerHost:   maxIdleConns,
		IdleConnTimeout:       time.Minute,
		ExpectContinueTimeout: time.Minute,
	}
	if r.IP != "" {
		transport.Proxy = nil
		transport.DialContext = r.dialIP
	}
	if to.Pin != "" {
		transport.TLSClientConfig = &tls.Config{
			ServerName: to.ServerName,

			// The standard check would reject a self-signed certificate, so VerifyConnection replaces it.
			InsecureSkipVerify: true,
			VerifyConnection: func(state tls.ConnectionState) error {
				return verifyCertificate(state.PeerCertificates, to, address.Hostname())
			},
		}
	}

	refuseRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Transport: transport, CheckRedirect: refuseRedirect}, nil
}

// verifyCertificate accepts a certificate that has the peer's pinned key. If the peer
// allows it, it also accepts a certificate for host from a trusted authority.
func verifyCertificate(chain []*x509.Certificate, peer wire.Peer, host string) error {
	leaf := chain[0]
	if Pin(leaf) == peer.Pin {
		return nil
	}
	if !peer.OrAuthority {
		return errWrongKey
	}

	intermediates := x509.NewCertPool()
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	if _, err := leaf.Verify(x509.VerifyOptions{DNSName: host, Intermediates: intermediates}); err != nil {
		return fmt.Errorf("%w, and %w", errWrongKey, err)
	}
	return nil
}
