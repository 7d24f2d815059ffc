package face_test

import (
	"go/build"
	"os"
	"slices"
	"strings"
	"testing"
)

const internalPrefix = "github.com/berth-dispatch/berth/dispatcher/internal/"

// A protocol that imported the store, the core or the loop could skip the
// service, and with it authorisation. Every folder here is checked, so a new
// protocol is covered without being listed.
func TestFacesReachTheRestOnlyThroughTheService(t *testing.T) {
	allowedForAll := []string{"face/httpapi", "model", "service"}
	exceptions := map[string]string{
		"httpapi": "loop/leader", // It forwards requests to the leader.
		"metrics": "loop",        // It counts what the loop does, and serves no caller by itself.
	}

	entries, err := os.ReadDir(".")
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		pkg, err := build.ImportDir(entry.Name(), 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range pkg.Imports {
			name, isInternal := strings.CutPrefix(path, internalPrefix)
			allowed := slices.Contains(allowedForAll, name) || name == exceptions[entry.Name()]
			if isInternal && !allowed {
				t.Errorf("face/%s imports %s; add a method to package service instead", entry.Name(), name)
			}
		}
	}
}
