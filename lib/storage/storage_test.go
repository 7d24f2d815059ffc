package storage_test

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/berth-dispatch/berth/lib/storage"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyWhatIsAllowedCanBeNamed(t *testing.T) {
	allow := []string{"/data/", "/home/{owner}", "s3://b/{owner}", "s3://open", "https://example.com"}
	access := storage.New(allow, "", "/data/state")

	allowed := []struct{ name, wantPath string }{
		{"/data/a/../b", "/data/b"},
		{"file:///data/x", "/data/x"},
		{"/home/ann/x", "/home/ann/x"},
		{"s3://b/ann/k", "ann/k"},
		{"s3://open/k", "k"},
	}
	for _, test := range allowed {
		if got, err := access.Locate("ann", test.name); err != nil || got.Path != test.wantPath {
			t.Errorf("%s gave %+v, %v; want %q", test.name, got, err, test.wantPath)
		}
	}

	refused := []struct{ owner, name string }{
		{"ann", "/data/../etc/passwd"},
		{"ann", "/database"},
		{"ann", "data/x"},
		{"ann", "/data/state/admin.token"},
		{"ann", "/home/bob/x"},
		{"ann", "/home/anne"},
		{"ann", "s3://b/anne/k"},
		{"ann", "s3://b/ann/../bob/k"},
		{"ann", "s3://opener/k"},
		{"ann", "https://example.com/x"}, // A web URL has no Location.
		{"..", "/etc/passwd"},
		{".", "/home/bob/x"},
		{"bob/x", "/home/bob/x/y"},
	}
	for _, test := range refused {
		if got, err := access.Locate(test.owner, test.name); err == nil {
			t.Errorf("%s for %s gave %+v, want an error", test.name, test.owner, got)
		}
	}
}

// tryToCreate opens a file for writing, and creates it if it is missing.
func tryToCreate(t *testing.T, access *storage.Access, l storage.Location) error {
	t.Helper()
	file, err := access.Open(l, os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	must(t, file.Close())
	return nil
}

func TestLinksCannotLeadOutsideWhatIsAllowed(t *testing.T) {
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	must(t, os.MkdirAll(at("real/state"), 0o700))
	for _, name := range []string{"secret", "real/file", "real/state/token"} {
		must(t, os.WriteFile(at(name), nil, 0o600))
	}
	links := map[string]string{
		"data":          "real", // The operator's own link, which is trusted.
		"real/near":     at("real/file"),
		"real/out":      at("secret"),
		"real/up":       "..",
		"real/in":       "state",
		"real/dangling": "state/new",
	}
	for link, target := range links {
		must(t, os.Symlink(target, at(link)))
	}
	access := storage.New([]string{at("data")}, "", at("real/state"))

	type result struct{ exists, writable bool }
	tests := map[string]result{
		"file":        {exists: true, writable: true},
		"near":        {exists: true, writable: true},
		"new":         {writable: true},
		"no/folder":   {},
		"file/x":      {},
		"out":         {},
		"up/secret":   {},
		"up/new":      {},
		"in/token":    {},
		"state/token": {},
		"dangling":    {},
	}
	for name, want := range tests {
		l, err := access.Locate("ann", at("data/"+name))
		must(t, err)
		exists, err := access.Exists(t.Context(), []storage.Location{l})
		must(t, err)

		err = tryToCreate(t, access, l)
		got := result{exists: exists[0], writable: err == nil}
		if got != want {
			t.Errorf("%s gave %+v (%v), want %+v", name, got, err, want)
		}
	}

	if private, _ := filepath.Glob(at("real/state/*")); len(private) != 1 {
		t.Errorf("a file was created in the private folder, which now has %v", private)
	}
}

// If ann's own folder or file is a link to bob's, she must not get bob's files through it.
func TestALinkNamedAfterAnOwnerIsNotTrusted(t *testing.T) {
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	must(t, os.MkdirAll(at("real/bob"), 0o700))
	must(t, os.WriteFile(at("real/bob/file"), nil, 0o600))
	for link, target := range map[string]string{"logs": "real", "real/ann": "bob", "real/ann.log": "bob/file"} {
		must(t, os.Symlink(target, at(link)))
	}
	access := storage.New([]string{at("logs/{owner}"), "file://" + at("logs/{owner}.log")}, "", t.TempDir())

	tests := []struct {
		owner, name string
		writable    bool
	}{
		{"bob", "bob/file", true},
		{"bob", "bob/new", true},
		{"bob", "bob.log", true},
		{"ann", "ann/file", false},
		{"ann", "ann/new", false},
		{"ann", "ann.log", false},
	}
	for _, test := range tests {
		l, err := access.Locate(test.owner, at("logs/"+test.name))
		must(t, err)
		if err := tryToCreate(t, access, l); (err == nil) != test.writable {
			t.Errorf("%s gave %v; want writable to be %t", test.name, err, test.writable)
		}
	}
}

// An expiringContext ends after Err has been called a given number of times.
type expiringContext struct {
	context.Context
	callsLeft int
}

func (c *expiringContext) Err() error {
	if c.callsLeft == 0 {
		return context.DeadlineExceeded
	}
	c.callsLeft--
	return nil
}

// Each call has time for only three of ten files. If all began at the first, none would see the last.
func TestRepeatedChecksThatTimeOutStillReachEveryFile(t *testing.T) {
	dir := t.TempDir()
	access := storage.New([]string{dir}, "", t.TempDir())
	var files []storage.Location
	for i := range 10 {
		l, err := access.Locate("ann", filepath.Join(dir, strconv.Itoa(i)))
		must(t, err)
		files = append(files, l)
	}
	last := len(files) - 1
	must(t, os.WriteFile(files[last].Path, nil, 0o600))

	for range 200 {
		exists, err := access.Exists(&expiringContext{Context: t.Context(), callsLeft: 3}, files)
		if exists[last] && err != nil {
			return
		}
	}
	t.Error("the last file was never reached")
}
