package storage_test

import (
	"path"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/storage"
)

func isUnder(name, folder string) bool { return strings.HasPrefix(path.Clean(name)+"/", folder+"/") }

// Whatever the owner and the names are, Locate and Join must never give a location outside storage.allow.
func FuzzNamesStayWithinWhatIsAllowed(f *testing.F) {
	f.Add("ann", "/data/ann/in", "a/b")
	f.Add("ann", "file://localhost/data/ann/%2e%2e/bob", "")
	f.Add("..", "/data/../etc", "passwd")
	f.Add("ann", "s3://bucket/ann/", "../bob")
	f.Add("ann", "/pub//state/./admin.token", "")
	f.Add("ann", "https://example.com/pub/a/../b", "")
	access := storage.New([]string{"/data/{owner}", "/pub", "s3://bucket/{owner}"}, "", "/pub/state")

	f.Fuzz(func(t *testing.T, owner, name, inside string) {
		if storage.IsWeb(name) && access.CheckWeb(owner, name) == nil {
			t.Errorf("%q is allowed, although storage.allow has no web entry", name)
		}

		l, err := access.Locate(owner, name)
		if err != nil {
			return
		}
		if l.Bucket == "" && isUnder(l.Path, "/pub/state") {
			t.Errorf("%q is in the state folder", name)
		}

		l, err = l.Join(inside)
		if err != nil {
			return
		}
		isAllowedFile := l.Bucket == "" && (isUnder(l.Path, "/pub") || isUnder(l.Path, "/data/"+owner))
		isAllowedObject := l.Bucket == "bucket" && isUnder(l.Path, owner)
		if !isAllowedFile && !isAllowedObject {
			t.Errorf("for %q, %q and %q lead to %+v", owner, name, inside, l)
		}
	})
}
