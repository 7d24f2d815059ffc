package loop

import (
	"context"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
)

// addLatestPeers tells the new launches of a step about the dispatchers that exist
// right now. It must come before the commit: a stored launch never changes, because
// the cloud refuses a repeated launch that differs from the first.
func (l *Loop) addLatestPeers(ctx context.Context, out *model.Output) {
	if l.parts.ReadPeers != nil && len(out.Changes.Launches) > 0 {
		l.parts.Core.SetPeersOfNewLaunches(out, l.parts.ReadPeers(ctx))
	}
}
