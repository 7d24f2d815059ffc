package store

import (
	"net/url"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/realpart"
)

func TestPostgresAsPeopleSetItUp(t *testing.T) {
	f := &fixture{T: t, url: realpart.StartPostgres(t).NewDatabase(t)}
	f.reopen()
	for _, statement := range []string{
		`CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1'`,
		`CREATE DATABASE ascii TEMPLATE template0 ENCODING 'SQL_ASCII'`,
		`CREATE ROLE guest LOGIN`,
	} {
		_, err := f.state.writer.ExecContext(t.Context(), statement)
		f.must(err)
	}
	u, err := url.Parse(f.url)
	f.must(err)
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(f.url) }

	for address, want := range map[string]string{
		with("postgres:", "Postgres:"):      "",
		with(u.Host, "127.0.0.1:1,"+u.Host): "",
		"postgres://127.0.0.1:1," + u.Host + "?user=berth&sslmode=disable&dbname=" + u.Path[1:]: "",

		with(u.Path, "/latin"):                          "its encoding is LATIN1",
		with("berth@", "guest@", u.Path, "/postgres"):   "the role must own the database",
		with(u.Path+"?", "/postgres?search_path=none&"): "a schema on its search_path",
	} {
		store, err := Open(t.Context(), address, "")
		if err == nil {
			f.must(store.Close())
		}
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", address, err, want)
		}
	}

	t.Run("SQL_ASCII counts bytes", func(t *testing.T) {
		f := &fixture{T: t, url: with(u.Path, "/ascii")}
		f.reopen()
		anyFilter(f)
	})
}
