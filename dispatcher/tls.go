package dispatcher

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/host"
)

const (
	// keyFile, in the state folder, is the key of the generated certificate.
	keyFile = "tls.key"

	certificateYears = 20 // trust rests on the key, so expiry would only break clients
)

// certificate returns the operator's certificate, or else the generated one.
func certificate(c *config.Config, name string) (tls.Certificate, error) {
	if c.TLS.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(c.TLS.CertFile, c.TLS.KeyFile)
		if err != nil {
			return pair, fmt.Errorf("tls.cert_file and tls.key_file: %w", err)
		}
		return pair, nil
	}
	certPath, keyPath := filepath.Join(c.StateDir, host.CertFile), filepath.Join(c.StateDir, keyFile)
	if pair, err := tls.LoadX509KeyPair(certPath, keyPath); err == nil && pair.Leaf.VerifyHostname(name) == nil {
		return pair, nil
	}
	key, err := loadKey(keyPath)
	if err == nil {
		err = selfSign(certPath, key, name)
	}
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("making a certificate: %w", err)
	}
	return tls.LoadX509KeyPair(certPath, keyPath)
}

// loadKey makes a key only if there is none, since running nodes have pinned it.
func loadKey(path string) (*ecdsa.PrivateKey, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return newKey(path)
	}
	if err != nil {
		return nil, err
	}
	if block, _ := pem.Decode(text); block != nil {
		return x509.ParseECPrivateKey(block.Bytes)
	}
	return nil, fmt.Errorf("%s holds no key; restore it, or remove it if no node is running", path)
}

func newKey(path string) (*ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, err
	}
	return key, host.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}))
}

// selfSign writes a certificate for the name that is advertised, and for this machine's own.
func selfSign(path string, key *ecdsa.PrivateKey, name string) error {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "berth"},
		NotBefore: time.Now().AddDate(0, 0, -1), NotAfter: time.Now().AddDate(certificateYears, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	own, _ := os.Hostname() // it is a courtesy
	for _, name := range slices.Compact(slices.Sorted(slices.Values([]string{name, own, "localhost", "127.0.0.1"}))) {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else if name != "" {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	return host.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}
