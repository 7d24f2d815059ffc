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

var errWrongKey = errors.New("the server's key is not the one that this node was launched with")

// Pin returns what [wire.Join.Pin] must be for a certificate to be accepted.
func Pin(certificate *x509.Certificate) string {
	sum := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)
	return base64.StdEncoding.EncodeToString(sum[:])
}

// Client returns a client that talks only to the dispatcher that is described.
func Client(to wire.Peer) (*http.Client, error) {
	address, err := url.Parse(to.URL)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute, ExpectContinueTimeout: time.Minute}
	if to.Pin != "" {
		transport.TLSClientConfig = &tls.Config{
			InsecureSkipVerify: true, // VerifyConnection takes its place
			VerifyConnection:   func(state tls.ConnectionState) error { return verify(state.PeerCertificates, to, address.Hostname()) },
		}
	}
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Transport: transport, CheckRedirect: stay}, nil
}

func verify(chain []*x509.Certificate, to wire.Peer, host string) error {
	switch {
	case Pin(chain[0]) == to.Pin:
		return nil
	case !to.OrAuthority:
		return errWrongKey
	}
	intermediates := x509.NewCertPool()
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	if _, err := chain[0].Verify(x509.VerifyOptions{DNSName: host, Intermediates: intermediates}); err != nil {
		return fmt.Errorf("%w, and %w", errWrongKey, err)
	}
	return nil
}
