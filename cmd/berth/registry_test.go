package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// answerRateLimited answers as Docker Hub does when a client has pulled too much.
func answerRateLimited(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/v2/" {
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Retry-After", "0")
	w.WriteHeader(http.StatusTooManyRequests)
	_, _ = io.WriteString(w, `{"errors": [{"code": "TOOMANYREQUESTS", "message": "pull rate limit reached"}]}`)
}

func TestRegistryFaultsAreNamed(t *testing.T) {
	t.Parallel()
	engine := realpart.StartEngine(t)
	registry := httptest.NewServer(http.HandlerFunc(answerRateLimited))
	t.Cleanup(registry.Close)
	host := registry.Listener.Addr().String()
	image := host + "/tools:1"

	s := startServer(t, `instance_types: [{name: small, cpus: 4, memory: 4GiB, price: 0.1}]
stall_after: 1s
containers: {network: none}
defaults: {memory: 64MiB}
registries: {'`+host+`': {username: ann, password: secret}}`, "DOCKER_HOST="+engine.Host)
	awaitStall := func(phrases ...string) {
		t.Helper()
		s.awaitStatus(func(status api.Status) bool {
			return len(status.Stalls) == 1 && isStallOfTwoStarts(status.Stalls[0], phrases)
		})
	}

	ids := s.mustSubmit(container.Request{Count: 2, MaxAttempts: 1, Image: image, Command: []string{"true"}}).IDs
	awaitStall(image, "toomanyrequests", "add a login for "+host)

	registry.Close()
	awaitStall(image, "nodes cannot reach "+host)

	// The node gives up, but the registry is known to exist, so the work is tried on another.
	realpart.Eventually(t, func() error {
		c, err := s.Container(t.Context(), ids[0])
		if err != nil || c.Attempts < 2 || c.State != container.Locked || c.Node < 2 {
			return fmt.Errorf("the container is %+v (%w)", c, err)
		}
		return nil
	})

	s.cancelAll()
	s.awaitStatus(func(status api.Status) bool { return len(status.Stalls) == 0 })
}

func isStallOfTwoStarts(stall api.Stall, phrases []string) bool {
	missing := func(phrase string) bool { return !strings.Contains(stall.Message+stall.Fix, phrase) }
	return stall.Code == container.Starting && stall.Count == 2 && !slices.ContainsFunc(phrases, missing)
}
