package config_test

import (
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/config"
)

func TestBadClusterURLs(t *testing.T) {
	for value, want := range map[string]string{
		"berth.internal":           "must be empty, or a URL",
		"https://0.0.0.0:9280":     "must have the name or the address",
		"https://berth:99999":      "must have a port",
		"https://ann:secret@berth": "must not have a login",
		"https://berth/?a":         "must not have a query",
	} {
		_, err := config.Parse([]byte("cluster_url: " + value))
		if err == nil || !strings.Contains(err.Error(), "line 1: cluster_url: "+want) {
			t.Errorf("%s: got %v, want %q", value, err, want)
		}
	}
}
