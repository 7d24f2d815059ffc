package dispatcher

// cluster_url is a name that leads to whichever dispatchers exist, including those
// that start after a node was launched. The node cannot have pinned their keys.
//
// With the operator's certificates, an authority vouches for them. With generated ones,
// the dispatchers share one more key through the database, and nodes pin that. A node
// asks for it with a special server name in the TLS handshake. Every other client still
// gets the dispatcher's own certificate, so nothing that trusts that one is affected.

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/lib/wire/socket"
)

// clusterURL returns the URL at which nodes reach any dispatcher, or nil if there is none.
func clusterURL(c *config.Config) *url.URL {
	given, err := url.Parse(c.ClusterURL)
	if err != nil || c.ClusterURL == "" {
		return nil
	}
	return upgradeToHTTPS(c, given)
}

// serveClusterURL prepares the listener for nodes that dial cluster_url, and returns how
// they find and trust it. The peer is zero if there is no such setting.
func (s *server) serveClusterURL(ctx context.Context, c *config.Config) (wire.Peer, error) {
	address := clusterURL(c)
	if address == nil {
		return wire.Peer{}, nil
	}
	peer := wire.Peer{URL: address.String()}
	listener, servesTLS := s.Listener.(dualListener)
	if !servesTLS || address.Scheme != "https" {
		return peer, nil
	}
	if c.TLS.CertFile != "" {
		peer.Pin = socket.Pin(listener.tlsConfig.Load().Certificates[0].Leaf)
		peer.OrAuthority = true
		return peer, nil
	}

	certificate, err := s.loadClusterCertificate(ctx, address.Hostname())
	if err != nil {
		return peer, fmt.Errorf("making the certificate for cluster_url: %w", err)
	}
	peer.Pin = socket.Pin(certificate.Leaf)

	// The special name is like berth-1a2b3c4d5e6f.berth.internal. Only its first label is
	// compared, so nodes that were given an earlier cluster_url are served too.
	pinHash := sha256.Sum256([]byte(peer.Pin))
	label := fmt.Sprintf("berth-%x.", pinHash[:6])
	tlsConfig := listener.tlsConfig.Load().Clone()
	tlsConfig.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if strings.HasPrefix(hello.ServerName, label) {
			return certificate, nil
		}
		return nil, nil // The dispatcher's own certificate is used.
	}
	listener.tlsConfig.Store(tlsConfig)
	peer.ServerName = label + parentDomain(address.Hostname())
	return peer, nil
}

// parentDomain returns what follows the first label of the special server name. That is the
// host itself if possible, so that rules for its domain, as in no_proxy, still apply.
func parentDomain(hostname string) string {
	if net.ParseIP(hostname) != nil {
		return "invalid" // This domain is reserved for names that are never resolved.
	}
	return hostname
}

// loadClusterCertificate returns a certificate with the key that all the dispatchers share.
func (s *server) loadClusterCertificate(ctx context.Context, hostname string) (*tls.Certificate, error) {
	proposed, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	proposedDER, err := x509.MarshalECPrivateKey(proposed)
	if err != nil {
		return nil, err
	}
	keyDER, err := s.store.ClusterKey(ctx, proposedDER)
	if err != nil {
		return nil, err
	}
	key, err := x509.ParseECPrivateKey(keyDER)
	if err != nil {
		return nil, err
	}

	der, err := selfSign(key, hostname)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}
