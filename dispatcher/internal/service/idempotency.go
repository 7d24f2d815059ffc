package service

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/container"
)

// idempotencyKeyField is the name that errors use for [Submission.IdempotencyKey].
const idempotencyKeyField = "Idempotency-Key"

// An ownedKey is an idempotency key together with the owner of the token that
// sent it. Different owners can use the same key without affecting each other.
type ownedKey struct {
	owner string
	key   string
}

// submitOnce stores a submission unless its idempotency key has been used
// before. In that case it returns the groups that the first submission made.
func (s *Service) submitOnce(ctx context.Context, caller Caller, submission Submission) ([]model.Span, error) {
	if problem := container.CheckName(idempotencyKeyField, submission.IdempotencyKey); problem != nil {
		return nil, problem
	}
	digest := sha256.Sum256(submission.Encoded)
	receipt := &model.Receipt{
		Owner:  caller.grant.Owner,
		Key:    submission.IdempotencyKey,
		Digest: hex.EncodeToString(digest[:]),
	}

	unlock, err := s.lockKey(ctx, ownedKey{owner: receipt.Owner, key: receipt.Key})
	if err != nil {
		return nil, err
	}
	defer unlock()

	firstDigest, groups, err := s.parts.Store.Receipt(ctx, receipt.Owner, receipt.Key)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return s.submitNew(ctx, caller, model.Submit{Requests: submission.Requests, Receipt: receipt})
	case err != nil:
		return nil, err
	case firstDigest != receipt.Digest:
		return nil, errorf(KeyReused, "%s: this key was used for a different submission; use a new one", idempotencyKeyField)
	case len(groups) == 0:
		return nil, errorf(Gone, "%s: this submission was accepted, and part of it has since been purged; "+
			"use a new key to run it again", idempotencyKeyField)
	default:
		return groups, nil
	}
}

// lockKey waits until no other submission is using a key. Without the lock, two
// copies of a submission that arrive together would both find no receipt, and
// both be taken as new. Submissions with other keys do not wait.
func (s *Service) lockKey(ctx context.Context, key ownedKey) (unlock func(), err error) {
	unlocked := make(chan struct{})
	for {
		holder, inUse := s.keysInUse.LoadOrStore(key, unlocked)
		if !inUse {
			return func() {
				s.keysInUse.Delete(key)
				close(unlocked)
			}, nil
		}

		select {
		case <-holder.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
