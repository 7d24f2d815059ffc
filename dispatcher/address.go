package dispatcher

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/drivers"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/host"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/lib/wire/socket"
)

// localURL returns where this machine reaches a listener.
func localURL(c *config.Config, addr net.Addr) string {
	name, port, _ := net.SplitHostPort(addr.String())
	if net.ParseIP(name).IsUnspecified() {
		name = "127.0.0.1"
	}
	return secured(c, &url.URL{Scheme: "http", Host: net.JoinHostPort(name, port)}).String()
}

// advertised returns where nodes reach a dispatcher that listens at an address.
func advertised(c *config.Config, listen string) *url.URL {
	if given, err := url.Parse(c.AdvertiseURL); err == nil && c.AdvertiseURL != "" {
		return secured(c, given)
	}
	name, port, _ := net.SplitHostPort(listen)
	if name == "" || net.ParseIP(name).IsUnspecified() {
		if name = "127.0.0.1"; !drivers.Named(c.Cloud.Driver).SameMachine {
			name = cmp.Or(ownAddress(), name)
		}
	}
	return secured(c, &url.URL{Scheme: "http", Host: net.JoinHostPort(name, port)})
}

// secured turns an address beyond loopback to TLS, which the same port serves.
func secured(c *config.Config, u *url.URL) *url.URL {
	if u.Scheme == "http" && !c.TLS.Disabled && !config.IsLoopback(u.Hostname()) {
		u.Scheme, u.Host = "https", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80"))
	}
	return u
}

// ownAddress returns the IPv4 address of this machine's first network interface, or "".
func ownAddress() string {
	addresses, _ := net.InterfaceAddrs() // with none, the caller falls back on loopback
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.To4() != nil && network.IP.IsGlobalUnicast() {
			return network.IP.String()
		}
	}
	return ""
}

func listensOnLoopback(c *config.Config) bool {
	name, _, _ := net.SplitHostPort(c.Listen)
	return config.IsLoopback(name)
}

// secure adds TLS to a listener if anything may need it, and returns what lets a node find and trust it.
func secure(c *config.Config, listener net.Listener) (net.Listener, wire.Join, error) {
	address := advertised(c, listener.Addr().String())
	join := wire.Join{URL: address.String()}
	if c.TLS.Disabled || c.TLS.CertFile == "" && address.Scheme == "http" && listensOnLoopback(c) {
		return listener, join, nil
	}
	pair, err := certificate(c, address.Hostname())
	if err != nil {
		return nil, join, err
	}
	if address.Scheme == "https" {
		join.Pin, join.OrAuthority = socket.Pin(pair.Leaf), c.TLS.CertFile != ""
	}
	return secureListener{listener, &tls.Config{Certificates: []tls.Certificate{pair}}}, join, nil
}

// publish leaves the server's address and admin token in the state folder, for
// local clients, and returns the token.
func publish(c *config.Config, url, token string) (string, error) {
	if err := host.WriteFile(filepath.Join(c.StateDir, host.URLFile), []byte(url+"\n")); err != nil {
		return "", err
	}
	if token = strings.TrimSpace(token); token != "" {
		return token, nil
	}
	path := filepath.Join(c.StateDir, host.TokenFile)
	stored, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return "", err
	}
	if token = strings.TrimSpace(string(stored)); token != "" {
		return token, nil
	}
	token = store.NewSecret()
	return token, host.WriteFile(path, []byte(token+"\n"))
}
