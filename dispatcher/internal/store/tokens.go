package store

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
)

// hashOf needs no salt or stretching, because a token is long and random.
func hashOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// CreateToken makes a token. Only its hash is stored.
func (s *Store) CreateToken(ctx context.Context, now time.Time, grant api.Grant) (api.Token, error) {
	token := api.Token{ID: "t-" + strings.ToLower(rand.Text()[:10]), Grant: grant, Token: NewSecret(), CreatedAt: now.UTC()}
	return token, s.state.write(ctx, func(t tx) error {
		return t.exec(`INSERT INTO tokens (id, hash, owner, role, created_at) VALUES (?, ?, ?, ?, ?)`,
			token.ID, hashOf(token.Token), grant.Owner, grant.Role, nanosOf(now))
	})
}

// NewSecret returns the secret of a new token.
func NewSecret() string { return "berth_" + strings.ToLower(rand.Text()) }

// Grant returns what a secret entitles to, or ErrNotFound.
func (s *Store) Grant(ctx context.Context, secret string) (api.Grant, error) {
	return queryOne[api.Grant](ctx, s.state.reader, `SELECT owner, role FROM tokens WHERE hash = ?`, hashOf(secret))
}

// Tokens returns the tokens in force, oldest first, without their secrets.
func (s *Store) Tokens(ctx context.Context) ([]api.Token, error) {
	rows, err := queryAll[struct {
		ID string
		api.Grant
		Created nanos `db:"created_at"`
	}](ctx, s.state.reader, `SELECT id, owner, role, created_at FROM tokens ORDER BY created_at, id`)
	tokens := make([]api.Token, len(rows))
	for i, row := range rows {
		tokens[i] = api.Token{ID: row.ID, Grant: row.Grant, CreatedAt: row.Created.time()}
	}
	return tokens, err
}

// RevokeToken ends a token at once, or fails with ErrNotFound.
func (s *Store) RevokeToken(ctx context.Context, id string) error {
	return s.state.write(ctx, func(t tx) error {
		_, err := queryOne[string](ctx, t, `DELETE FROM tokens WHERE id = ? RETURNING id`, sanitize(id))
		return err
	})
}
