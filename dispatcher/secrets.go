package dispatcher

import (
	"cmp"
	"context"
	"path/filepath"
	"time"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/sleep"
)

const (
	// defaultSecretsKeyFile is in the state folder.
	defaultSecretsKeyFile = "secrets.key"

	secretsKeyCheckInterval = 2 * time.Second
)

// secretsKeyFile returns the path of the key, given resolved settings.
func secretsKeyFile(c *config.Config) string {
	return cmp.Or(c.Secrets.KeyFile, filepath.Join(c.StateDir, defaultSecretsKeyFile))
}

// watchSecretsKey keeps the vault's warning up to date until ctx ends. A follower
// does this too, so that a missing key comes to light before a failover and not after it.
func (s *server) watchSecretsKey(ctx context.Context) {
	logged := false
	for ctx.Err() == nil {
		_ = s.vault.CheckKey(ctx) // A fault of the key becomes a warning, and the loop reports one of the database.

		// The leader logs this with its other warnings.
		warnings := s.vault.Warnings()
		shouldLog := len(warnings) > 0 && !s.leadership.Leading() && s.leadership.HasLeader()
		if shouldLog && !logged {
			s.Log.Warn("warning", "code", warnings[0].Code, "message", warnings[0].Message, "fix", warnings[0].Fix)
		}
		logged = shouldLog
		sleep.For(ctx, secretsKeyCheckInterval)
	}
}
