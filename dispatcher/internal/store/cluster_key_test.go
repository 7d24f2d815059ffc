package store

import (
	"path/filepath"
	"testing"
	"time"
)

func TestOnlyARestoreThatTakesOverKeepsTheClusterKey(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	keyIn := func(dir, proposed string) string {
		db, err := Open(t.Context(), "", dir)
		check(err)
		defer db.Close()
		check(db.Lead(t.Context(), time.Now()))
		key, err := db.ClusterKey(t.Context(), []byte(proposed))
		check(err)
		return string(key)
	}

	original := t.TempDir()
	expectEqual(t, keyIn(original, "first"), "first")
	expectEqual(t, keyIn(original, "second"), "first")
	backup := filepath.Join(t.TempDir(), "backup")
	check(Backup(t.Context(), "", original, backup, BackupExtras{}))

	for takeOver, want := range map[bool]string{true: "first", false: "new"} {
		restored := t.TempDir()
		_, err := Restore(t.Context(), "", restored, backup, takeOver, time.Now())
		check(err)
		expectEqual(t, keyIn(restored, "new"), want)
	}
}
