package storage_test

import (
	"path"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/storage"
)

func FuzzNamesStayWithinWhatIsAllowed(f *testing.F) {
	f.Add("ann", "/data/ann/in", "a/b")
	f.Add("ann", "file://localhost/data/ann/%2e%2e/bob", "")
	f.Add("..", "/data/../etc", "passwd")
	f.Add("ann", "s3://bucket/ann/", "../bob")
	f.Add("ann", "/pub//state/./admin.token", "")
	f.Add("ann", "https://example.com/pub/a/../b", "")
	access := storage.New([]string{"/data/{owner}", "/pub", "s3://bucket/{owner}"}, "", "/pub/state")
	under := func(name, folder string) bool { return strings.HasPrefix(path.Clean(name)+"/", folder+"/") }
	f.Fuzz(func(t *testing.T, owner, name, inside string) {
		if storage.IsWeb(name) && access.CheckWeb(owner, name) == nil {
			t.Errorf("%q is allowed, and nothing on the web is", name)
		}
		l, err := access.Locate(owner, name)
		if err == nil && l.Bucket == "" && under(l.Path, "/pub/state") {
			t.Errorf("%q is in the state folder", name)
		}
		if err == nil {
			l, err = l.Join(inside)
		}
		inFiles := l.Bucket == "" && (under(l.Path, "/pub") || under(l.Path, "/data/"+owner))
		if err == nil && !inFiles && (l.Bucket != "bucket" || !under(l.Path, owner)) {
			t.Errorf("for %q, %q and %q lead to %+v", owner, name, inside, l)
		}
	})
}
