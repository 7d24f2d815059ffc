package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/host"
)

// A clientAction is what a command does that talks to a dispatcher.
type clientAction func(ctx context.Context, berth *client.Client, out *output, args []string) error

func asks(act clientAction) func(*cobra.Command, []string) error {
	return does(func(ctx context.Context, out *output, args []string) error {
		berth, err := connect()
		if err != nil {
			return err
		}
		return act(ctx, berth, out, args)
	})
}

// connect finds the dispatcher. The local admin token goes only to the local server.
func connect() (*client.Client, error) {
	local := cmp.Or(readState(host.URLFile), "http://"+config.Default().Listen)
	address := strings.TrimSuffix(cmp.Or(strings.TrimSpace(os.Getenv("BERTH_URL")), local), "/")
	if !strings.Contains(address, "://") {
		scheme := "https://"
		if config.IsLoopback((&url.URL{Host: address}).Hostname()) {
			scheme = "http://"
		}
		address = scheme + address
	}
	token := strings.TrimSpace(os.Getenv("BERTH_TOKEN"))
	if token == "" && strings.Replace(address, "//localhost:", "//127.0.0.1:", 1) == local {
		token = cmp.Or(strings.TrimSpace(os.Getenv(adminTokenVariable)), readState(host.TokenFile))
	}
	berth := client.New(address, token)
	trusted := ""
	if address == local {
		trusted = readState(host.CertFile)
	}
	if path := os.Getenv(certVariable); path != "" {
		text, err := os.ReadFile(path)
		if trusted = string(text); err != nil || trusted == "" {
			return nil, fmt.Errorf("%s: %w", certVariable, cmp.Or(err, errNoCertificate))
		}
	}
	return berth, trust(berth, trusted)
}

// certVariable names a file of certificates to trust, besides the system's.
const certVariable = "BERTH_CA_FILE"

var errNoCertificate = errors.New("it holds no PEM certificate; copy " + host.CertFile + " from the dispatcher's state_dir")

func trust(berth *client.Client, certificates string) error {
	if certificates == "" {
		return nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM([]byte(certificates)) {
		return fmt.Errorf("%s: %w", certVariable, errNoCertificate)
	}
	berth.HTTP = &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}}}
	return nil
}

// readState returns a file of the default state folder, or nothing.
func readState(name string) string {
	dir, err := host.StateDir()
	if err != nil {
		return ""
	}
	text, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.TrimSpace(string(text))
}

// explain adds the fix to errors that come without one.
func explain(err error) error {
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted")
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the dispatcher's certificate is not trusted (%w); set %s to a copy of %s from its state_dir, and use the name in its advertise_url",
			untrusted.Err, certVariable, host.CertFile)
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("cannot reach the dispatcher (%w); start one with berth serve, or set BERTH_URL", failed.Err)
	}
	return err
}
