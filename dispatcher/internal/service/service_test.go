package service

import (
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/storage"
)

const testAdminToken = "the admin token"

// newService returns a service with the given settings, and with no database and
// no loop. A call that gets past authorisation and validation therefore panics.
func newService(t *testing.T, settings string) *Service {
	t.Helper()
	parsed, err := config.Parse([]byte(settings))
	if err != nil {
		t.Fatal(err)
	}
	return New(Parts{
		Config:     &parsed,
		Driver:     cloud.Capabilities{SameMachine: true},
		Storage:    storage.New(parsed.Storage.Allow, ""),
		AdminToken: testAdminToken,
	})
}

// callerWith returns a caller named ann.
func callerWith(role api.Role) Caller {
	return Caller{grant: api.Grant{Owner: "ann", Role: role}}
}

// expectError checks that err is an [*Error] of the given kind, whose text contains the given text.
func expectError(t *testing.T, err error, kind Kind, text string) {
	t.Helper()
	if err == nil {
		t.Errorf("got no error, want %q", text)
		return
	}
	if got := AsError(err); got.Kind != kind || !strings.Contains(got.Error(), text) {
		t.Errorf("got %q of kind %d, want %q of kind %d", got, got.Kind, text, kind)
	}
}
