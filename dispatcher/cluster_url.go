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
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/lib/wire/socket"
)

const lookupTimeout = 10 * time.Second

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

	// Only the first label counts, so nodes that were given an earlier cluster_url are served too.
	label := fmt.Sprintf("berth-%.6x.", sha256.Sum256([]byte(peer.Pin)))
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

// checkClusterURL checks that nodes on other machines could use cluster_url, if it is set.
// emulated is true if the cloud is an emulator on this machine.
func (r *CloudReport) checkClusterURL(ctx context.Context, c *config.Config, emulated bool) {
	const subject = "cluster_url"
	address := clusterURL(c)
	if address == nil {
		return
	}
	hostname := address.Hostname()
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	ips, lookupErr := net.DefaultResolver.LookupHost(ctx, hostname)

	switch {
	case config.IsLoopback(hostname) && !emulated:
		r.add(cloud.Failed, subject, fmt.Sprintf("%s is loopback, so each node would connect to itself", address),
			"set cluster_url to a DNS name or a load balancer that leads to the dispatchers")
	case lookupErr != nil:
		r.add(cloud.Warning, subject, fmt.Sprintf("this machine cannot resolve %s: %v", hostname, lookupErr),
			"create the DNS record, unless it is in a zone that only the nodes can see")
	case address.Scheme == "http":
		r.add(cloud.Warning, subject, fmt.Sprintf("nodes dial %s, so their secrets cross the network unencrypted", address),
			"write it with https://")
	case !ownCertificateCovers(c, hostname):
		r.add(cloud.Warning, subject,
			fmt.Sprintf("tls.cert_file is not valid for %s, so nodes will refuse a dispatcher there that has another key", hostname),
			"add that name to the certificate of every dispatcher")
	default:
		r.pass(subject, fmt.Sprintf("nodes also dial %s, which leads to %s", address, strings.Join(ips, ", ")))
	}
}

// ownCertificateCovers returns false only if the operator's certificate can be read, and lacks the name.
func ownCertificateCovers(c *config.Config, hostname string) bool {
	certificate, err := tls.LoadX509KeyPair(c.TLS.CertFile, c.TLS.KeyFile)
	return err != nil || certificate.Leaf.VerifyHostname(hostname) == nil
}
