package store

import (
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/lib/pq"
)

// PostgreSQL translates its messages, so only the code can be trusted.
func TestAFullDiskIsKnownByItsCodeAndNotItsMessage(t *testing.T) {
	for _, test := range []struct {
		err  error
		want bool
	}{
		{&pq.Error{Code: "53100", Message: "Auf dem Gerät ist kein Speicherplatz mehr verfügbar"}, true},
		{&pq.Error{Code: "23505", Message: "No space left on device"}, false},
		{syscall.ENOSPC, true},
		{errors.New("database or disk is full"), false},
	} {
		if got := IsDiskFull(fmt.Errorf("committing: %w", test.err)); got != test.want {
			t.Errorf("%v: got %t, want %t", test.err, got, test.want)
		}
	}
}

func TestSQLiteIsFullUntilAWriteSucceeds(t *testing.T) {
	db := newTestDB(t, "")
	db.openAndLead()
	changes := submission(1, 1, 5000, "ann", nil)

	db.exec(`PRAGMA max_page_count = 1`) // SQLite raises this to the file's present size
	err := db.Commit(t.Context(), &changes)
	if !IsDiskFull(err) {
		t.Fatalf("got the error %v, want one for a full disk", err)
	}
	if db.DiskFullSince().IsZero() {
		t.Error("the full disk is not reported")
	}

	db.exec(`PRAGMA max_page_count = 1000000`)
	db.commit(changes)
	if since := db.DiskFullSince(); !since.IsZero() {
		t.Errorf("the disk is still reported as full since %v", since)
	}
}
