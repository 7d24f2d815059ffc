package folder

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestCheckSaysWhyAFolderCannotBeUsed(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	for _, name := range []string{"empty", "full/file", "efs/left over"} {
		must(t, os.MkdirAll(filepath.Join(dir, name), 0o700))
	}
	c := NewChecker()
	c.fstab = filepath.Join(dir, "fstab")
	fstab := "#old " + dir + "/full nfs defaults 0 0\nfs-1:/ " + dir + "/efs/ efs _netdev 0 0\n"
	must(t, os.WriteFile(c.fstab, []byte(fstab), 0o600))

	// An empty folder is suspect only on the root file system, which the test's folder need not be on.
	mounted, err := mountPoints()
	must(t, err)
	whenEmpty := "is an empty folder on the root disk"
	if slices.ContainsFunc(mounted, func(point string) bool { return point != "/" && isWithin(dir, point) }) {
		whenEmpty = ""
	}

	tests := []struct {
		name       string
		mayBeEmpty bool
		problem    string
	}{
		{"full", false, ""},
		{"empty", true, ""},
		{"empty", false, whenEmpty},
		{"absent", true, "does not exist"},
		{"fstab", true, "is not a folder"},
		{"efs", true, "is not mounted"},
		{"efs/left over", true, "is not mounted"},
	}
	for _, test := range tests {
		_, err := c.Check(t.Context(), filepath.Join(dir, test.name), test.mayBeEmpty)
		if (err == nil) != (test.problem == "") || err != nil && !strings.HasPrefix(err.Error(), test.problem) {
			t.Errorf("%+v: got the error %v", test, err)
		}
	}
}

func TestCheckGivesUpOnAFolderThatHangs(t *testing.T) {
	dir := t.TempDir()
	c := NewChecker()
	c.timeout = time.Millisecond

	// This stands for an earlier check, whose system call has not returned.
	answer := make(chan struct{})
	hung := c.calls.DoChan(dir, func() (any, error) {
		<-answer
		return []Submount{}, nil
	})
	if _, err := c.Check(t.Context(), dir, true); err == nil || !strings.Contains(err.Error(), "does not answer") {
		t.Errorf("got the error %v, want one that says that the folder does not answer", err)
	}

	close(answer)
	<-hung
	c.timeout = time.Minute
	_, err := c.Check(t.Context(), dir, true)
	must(t, err)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
