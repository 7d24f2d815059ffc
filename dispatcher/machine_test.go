package dispatcher

import (
	"testing"

	"github.com/berth-dispatch/berth/config"
)

func TestHomesAndTheEnginesNetworksAreResolved(t *testing.T) {
	t.Setenv("HOME", "/home/ann")
	c, err := config.Parse([]byte(`{runtime: process, tls: {cert_file: ~/a.crt, key_file: b~/a.key}, containers: {network: None},
		registries: {ghcr.io: {username: ann, password_file: ~/p}}}`))
	require(t, err)
	c.StateDir = t.TempDir()
	c, err = Resolve(t.Context(), c)
	require(t, err)
	got := [...]string{c.TLS.CertFile, c.TLS.KeyFile, c.Registries["ghcr.io"].PasswordFile, c.Containers.Network}
	if want := [...]string{"/home/ann/a.crt", "b~/a.key", "/home/ann/p", "none"}; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
