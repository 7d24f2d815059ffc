package config

import (
	"maps"
	"slices"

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
	// Several requests may share one map, so the result is a new one.
	merged := map[string]string{}
	for _, variable := range slices.Sorted(maps.Keys(*names)) {
		if !r.SetsEnv(variable) {
			merged[variable] = (*names)[variable]
		}
	}
	for _, variable := range slices.Sorted(maps.Keys(r.Secrets)) {
		merged[variable] = r.Secrets[variable]
	}
	if len(merged) > 0 {
		r.Secrets = merged
	}
}

func (names *SecretNames) check() *document.Error {
	if names == nil {
		return nil
	}
	return container.CheckSecrets("defaults.secrets", *names)
}
