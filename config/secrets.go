package config

import (
	"maps"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

// Secrets says how the owners' secrets are encrypted.
type Secrets struct {
	// KeyFile holds the key. If empty, it is secrets.key in [Config.StateDir].
	KeyFile string `json:"key_file,omitzero"`
}

// SecretNames maps environment variables to the names of secrets, as [container.Request.Secrets] does.
type SecretNames map[string]string

// fill gives a request each variable that it does not set already, as a secret or in the clear.
func (names *SecretNames) fill(r *container.Request) {
	if names == nil {
		return
	}
	merged := maps.Clone(*names)
	maps.DeleteFunc(merged, func(variable, _ string) bool { return r.SetsEnv(variable) })
	if len(merged) > 0 {
		maps.Copy(merged, r.Secrets)
		r.Secrets = merged
	}
}

func (names *SecretNames) check() *document.Error {
	if names == nil {
		return nil
	}
	return container.CheckSecrets("defaults.secrets", *names)
}
