package dispatcher

import (
	"testing"

	"github.com/berth-dispatch/berth/config"
)

func TestResolveExpandsHomeAndNormalizesTheNetwork(t *testing.T) {
	t.Setenv("HOME", "/home/ann")
	c, err := config.Parse([]byte(`
runtime: process
tls: {cert_file: ~/a.crt, key_file: b~/a.key}
containers: {network: None}
registries: {ghcr.io: {username: ann, password_file: ~/p}}
`))
	must(t, err)
	c.StateDir = t.TempDir()

	c, err = Resolve(t.Context(), c)
	must(t, err)

	tests := []struct{ setting, got, want string }{
		{"tls.cert_file", c.TLS.CertFile, "/home/ann/a.crt"},
		{"tls.key_file", c.TLS.KeyFile, "b~/a.key"},
		{"password_file", c.Registries["ghcr.io"].PasswordFile, "/home/ann/p"},
		{"containers.network", c.Containers.Network, "none"},
	}
	for _, test := range tests {
		if test.got != test.want {
			t.Errorf("%s is %q; want %q", test.setting, test.got, test.want)
		}
	}
}
