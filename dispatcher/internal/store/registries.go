package store

import "github.com/berth-dispatch/berth/dispatcher/internal/model"

// maxRegistries bounds the table of registries, since users choose their names.
const maxRegistries = 100

func (c *commit) storeRegistries(registries []model.KnownRegistry) {
	if len(registries) == 0 {
		return
	}
	for _, r := range registries {
		c.run(`
			INSERT INTO registries (host, reached_at)
			VALUES (?, ?)
			ON CONFLICT (host) DO UPDATE SET reached_at = excluded.reached_at`,
			r.Host, nanosOf(r.Reached))
	}
	c.run(`
		DELETE FROM registries
		WHERE host NOT IN (SELECT host FROM registries ORDER BY reached_at DESC LIMIT ?)`,
		maxRegistries)
}

func loadRegistries(t tx, stored *model.Stored) error {
	type registryRow struct {
		Host    string `db:"host"`
		Reached nanos  `db:"reached_at"`
	}
	rows, err := queryAll[registryRow](t.ctx, t, `SELECT host, reached_at FROM registries ORDER BY reached_at, host`)
	if err != nil {
		return err
	}
	for _, row := range rows {
		stored.Registries = append(stored.Registries, model.KnownRegistry{Host: row.Host, Reached: row.Reached.time()})
	}
	return nil
}
