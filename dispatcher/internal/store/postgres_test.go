package store

import (
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/berth-dispatch/berth/lib/realpart"
)

func TestPostgresAsPeopleSetItUp(t *testing.T) {
	db := newTestDB(t, realpart.StartPostgres(t).NewDatabase(t))
	db.openAndLead()
	db.exec(`CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1'`)
	db.exec(`CREATE DATABASE ascii TEMPLATE template0 ENCODING 'SQL_ASCII'`)
	db.exec(`CREATE ROLE guest LOGIN`)

	u, err := url.Parse(db.url)
	db.must(err)
	replace := func(oldAndNew ...string) string { return strings.NewReplacer(oldAndNew...).Replace(db.url) }
	twoHosts := "127.0.0.1:1," + u.Host // nothing listens on the first

	accepted := []string{
		replace("postgres:", "Postgres:"),
		replace(u.Host, twoHosts),
		"postgres://" + twoHosts + "?user=berth&sslmode=disable&dbname=" + u.Path[1:],
	}
	for _, address := range accepted {
		store, err := Open(t.Context(), address, "")
		if err != nil {
			t.Errorf("%s: %v", address, err)
			continue
		}
		db.must(store.Close())
	}

	refused := []struct{ address, wantError string }{
		{replace(u.Path, "/latin"), "its encoding is LATIN1"},
		{replace("berth@", "guest@", u.Path, "/postgres"), "the role must own the database"},
		{replace(u.Path+"?", "/postgres?search_path=none&"), "a schema on its search_path"},
	}
	for _, test := range refused {
		_, err := Open(t.Context(), test.address, "")
		if err == nil || !strings.Contains(err.Error(), test.wantError) {
			t.Errorf("%s: got the error %v, want %q", test.address, err, test.wantError)
		}
	}

	// In this encoding LENGTH and SUBSTR count bytes instead of characters.
	t.Run("name prefixes match in SQL_ASCII", func(t *testing.T) {
		db := newTestDB(t, replace(u.Path, "/ascii"))
		db.openAndLead()
		testRandomFilters(db)
	})
}

// With one session for all of them, no dispatcher can hold a lock in one while it migrates in another.
func TestDispatchersThatStartTogetherMigrateOnce(t *testing.T) {
	server := realpart.StartPostgres(t)
	addresses := map[string]string{
		"direct": server.Address(),
		"pooled": server.StartPgBouncer(t, "pool_mode = transaction", "default_pool_size = 1"),
	}
	for name, address := range addresses {
		t.Run(name, func(t *testing.T) {
			database := server.NewDatabase(t)
			var starting sync.WaitGroup
			for range 4 {
				starting.Go(func() {
					store, err := Open(t.Context(), realpart.At(t, database, address), "")
					if err == nil {
						err = store.Close()
					}
					if err != nil {
						t.Error(err)
					}
				})
			}
			starting.Wait()
			repeated := server.Query(t, database, `SELECT COUNT(*) - COUNT(DISTINCT version_id) FROM state_version`)
			expectEqual(t, repeated, "0")
		})
	}
}
