package nodes

import (
	"context"
	"errors"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/vault"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// addSecrets puts the present values of a request's secrets in an order to start. If
// they cannot be had, it ends the attempt and returns false, and the order must not be sent.
func (s *session) addSecrets(ctx context.Context, order wire.Order, request *container.Request) (ok bool, err error) {
	if len(request.Secrets) == 0 {
		return true, nil
	}
	order.Start.Secrets, err = s.hub.vault.Values(ctx, request.Owner, request.Secrets)
	refusal, isFinal := errors.AsType[*vault.Error](err)
	if !isFinal {
		return err == nil, err
	}

	s.endUnsent(order.Attempt, wire.Result{Ending: wire.BadSecret, Message: refusal.Error(), Ended: time.Now()})
	return false, nil
}
