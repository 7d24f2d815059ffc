package awsrole

import (
	"context"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

const (
	// expiryMargin is how long credentials must still last to be used. A URL that
	// is signed with them has to reach a node, and from there S3.
	expiryMargin = time.Minute

	// failurePause is the least time between a failed call for an owner and the next.
	failurePause = 500 * time.Millisecond
)

// An ownerSession is the dispatcher's own session of one owner's role. It is an [aws.CredentialsProvider].
//
// It is renewed in the background once half of its life has passed, so that callers wait neither for
// STS nor for the end of a short outage. The SDK's own cache would fail as soon as a renewal does.
type ownerSession struct {
	roles *Roles
	role  role

	// mu guards the fields below.
	mu          sync.Mutex
	credentials aws.Credentials
	renewAt     time.Time
	usableUntil time.Time
	failedAt    time.Time

	// renewal is nil unless a call is under way. All callers share it.
	renewal *renewal
}

// A renewal is one call to STS. Its other fields are valid once done is closed.
type renewal struct {
	done        chan struct{}
	credentials aws.Credentials
	err         error
}

// Retrieve returns the session's credentials. It waits for STS only if it has none that can be used.
func (s *ownerSession) Retrieve(ctx context.Context) (aws.Credentials, error) {
	s.mu.Lock()
	now := time.Now()
	if s.renewal == nil && !now.Before(s.renewAt) {
		s.renewal = &renewal{done: make(chan struct{})}
		go s.renew(s.renewal, s.failedAt.Add(failurePause))
	}
	pending := s.renewal
	credentials := s.credentials
	isUsable := now.Before(s.usableUntil)
	s.mu.Unlock()

	if isUsable {
		return credentials, nil
	}
	select {
	case <-pending.done:
		return pending.credentials, pending.err
	case <-ctx.Done():
		return aws.Credentials{}, s.role.unavailable("STS has not answered yet")
	}
}

// renew calls STS, but not before a given time. Delaying a call, instead of remembering that the
// last one failed, means that nobody is given an old refusal after the role has been corrected.
func (s *ownerSession) renew(r *renewal, notBefore time.Time) {
	defer close(r.done)
	time.Sleep(time.Until(notBefore))
	r.credentials, r.err = s.roles.assume(context.Background(), s.role, "files-"+s.role.owner)

	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.renewal = nil
	if r.err != nil {
		s.failedAt = now
		return
	}
	life := max(0, r.credentials.Expires.Sub(now))
	s.credentials = r.credentials
	s.renewAt = now.Add(life / 2)
	s.usableUntil = now.Add(max(life/2, life-expiryMargin))
}
