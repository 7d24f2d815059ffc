package leader

// A follower forwards every change to the leader, so it is ready only if the leader
// is. It writes too little to find out for itself that the database's disk is full.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/loop"
	"github.com/berth-dispatch/berth/lib/api"
)

const (
	// maxUnreachable is how long a follower stays ready although its leader does not answer.
	// If the leader has died there is another by then, and requests wait for that.
	maxUnreachable = leaseDuration + 2*time.Second

	maxProblemBytes = 4 << 10
)

// WarningsHeader holds a dispatcher's warnings about its database, as JSON, when it answers that it
// is not ready. A follower can learn of them in no other way, because the leader cannot store them.
const WarningsHeader = "Berth-Database-Warnings"

// ErrLeaderNotReady begins the error of a follower whose leader says that it is not ready.
var ErrLeaderNotReady = errors.New("the leading dispatcher is not ready")

// Ready returns nil if a change would probably be stored, by this dispatcher or by the one that leads.
func (s *State) Ready() error {
	current := s.watch()
	switch {
	case current.cutOff:
		return loop.ErrUnavailable
	case current.term != nil && !current.term.Loop.CanCommit():
		return loop.ErrUnavailable
	case current.remote != nil:
		return current.remote.lastReadiness()
	case !s.Leading():
		return ErrNoLeader
	default:
		return nil
	}
}

// LeaderWarnings returns the warnings with which another dispatcher that leads has explained why it is not ready.
func (s *State) LeaderWarnings() []api.Warning {
	current := s.watch()
	if current.remote == nil || current.cutOff {
		return nil
	}
	if warnings := current.remote.warnings.Load(); warnings != nil {
		return *warnings
	}
	return nil
}

// AwaitCutOff returns when this dispatcher has lost touch with the lease, or when ctx ends.
func (s *State) AwaitCutOff(ctx context.Context) {
	for ctx.Err() == nil {
		current := s.watch()
		if current.cutOff {
			return
		}
		select {
		case <-current.changed:
		case <-ctx.Done():
		}
	}
}

// keepReadinessFresh updates what readiness depends on, until ctx ends. It does not rely on
// requests to do that, because a load balancer sends none to a dispatcher that is not ready.
func (e *Elector) keepReadinessFresh(ctx context.Context) {
	for ctx.Err() == nil {
		current := e.State.watch()
		checkCtx, cancel := context.WithTimeout(ctx, leaseDuration)
		e.Store.ProbeFullDisk(checkCtx)
		if current.remote != nil {
			current.remote.checkReady(checkCtx)
		}
		cancel()

		select {
		case <-current.changed:
		case <-time.After(renewInterval):
		case <-ctx.Done():
		}
	}
}

func (r *remoteLeader) lastReadiness() error {
	if readiness := r.readiness.Load(); readiness != nil {
		return *readiness
	}
	return nil
}

func (r *remoteLeader) checkReady(ctx context.Context) {
	warnings, readiness := r.askIfReady(ctx)
	r.warnings.Store(&warnings)
	answered := !errors.Is(readiness, ErrNoLeader)
	if answered {
		r.lastAnswered = time.Now()
	}
	if answered || time.Since(r.lastAnswered) > maxUnreachable {
		r.readiness.Store(&readiness)
	}
}

// askIfReady fails with [ErrNoLeader] if there is no answer.
func (r *remoteLeader) askIfReady(ctx context.Context) ([]api.Warning, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, r.url.JoinPath("readyz").String(), nil)
	if err != nil {
		return nil, ErrNoLeader
	}
	response, err := (&http.Client{Transport: r.transport}).Do(req)
	if err != nil {
		return nil, ErrNoLeader
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxProblemBytes)) // the status says enough
	if response.StatusCode == http.StatusOK {
		return nil, nil
	}

	var problem api.Problem
	if json.Unmarshal(body, &problem) != nil || problem.Detail == "" {
		return nil, ErrNoLeader // a proxy has answered in its place
	}
	var warnings []api.Warning
	_ = json.Unmarshal([]byte(response.Header.Get(WarningsHeader)), &warnings) // there may be none
	return warnings, fmt.Errorf("%w: %s", ErrLeaderNotReady, problem.Detail)
}
