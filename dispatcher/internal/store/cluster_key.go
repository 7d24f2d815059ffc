package store

import (
	"context"
	"errors"
)

// ClusterKey returns the TLS key that all the dispatchers of this database share.
// If there is none yet, it stores the proposed one.
func (s *Store) ClusterKey(ctx context.Context, proposed []byte) ([]byte, error) {
	const query = `SELECT tls_key FROM cluster_key`
	key, err := queryOne[[]byte](ctx, s.state.reader, query)
	if !errors.Is(err, ErrNotFound) {
		return key, err
	}

	// Another dispatcher may be proposing one at the same moment.
	err = s.state.write(ctx, func(t tx) error {
		return t.exec(`INSERT INTO cluster_key (id, tls_key) VALUES (1, ?) ON CONFLICT (id) DO NOTHING`, proposed)
	})
	if err != nil {
		return nil, err
	}
	return queryOne[[]byte](ctx, s.state.reader, query)
}
