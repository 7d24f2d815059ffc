package storage

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/realpart"
)

func TestAStampShowsAChangeThatKeepsTheSizeAndTheTime(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	name := filepath.Join(dir, "file")
	access := New([]string{dir}, "")

	stampAfterWriting := func(content string) (stamp string) {
		location, err := access.Locate("ann", name)
		err = errors.Join(err, os.WriteFile(name, []byte(content), 0o600), os.Chtimes(name, time.Time{}, time.Unix(1e9, 0)))
		if err != nil {
			t.Fatal(err)
		}
		realpart.Eventually(t, func() error {
			entries, err := access.List(t.Context(), location)
			if err != nil || entries[0].Stamp == "" {
				return errors.Join(err, errors.New("it has no stamp"))
			}
			stamp = entries[0].Stamp
			return nil
		})
		return stamp
	}

	if first := stampAfterWriting("a"); first == stampAfterWriting("b") {
		t.Errorf("both versions have the stamp %s", first)
	}
}

func TestAFileHasNoStampWithinATickOfItsLastChange(t *testing.T) {
	fine, coarse := time.Unix(100, 5), time.Unix(100, 0)
	for _, test := range []struct {
		changed time.Time
		age     time.Duration
		want    bool
	}{
		{fine, -time.Hour, true},
		{fine, 10 * time.Millisecond, true},
		{fine, time.Second, false},
		{coarse, 1900 * time.Millisecond, true},
		{coarse, 3 * time.Second, false},
	} {
		if got := mayChangeUnnoticed(test.changed, test.changed.Add(test.age)); got != test.want {
			t.Errorf("%+v: got %t", test, got)
		}
	}
}
