package native

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
	"github.com/berth-dispatch/berth/lib/wire"
)

const idempotencyKey = "Idempotency-Key"

func (s *server) submit(c call) error {
	body, raw, err := readBody[api.Submission](c)
	if err != nil {
		return err
	}
	var groups []model.Span
	if key := c.Header.Get(idempotencyKey); key == "" {
		groups, err = s.submitNew(c, model.Submit{Requests: body.Containers})
	} else {
		digest := sha256.Sum256(raw)
		groups, err = s.submitOnce(c, model.Submit{Requests: body.Containers,
			Receipt: &model.Receipt{Owner: c.caller.Owner, Key: key, Digest: hex.EncodeToString(digest[:])}})
	}
	if err != nil {
		return err
	}
	submitted := api.Submitted{IDs: make([]container.ID, 0, groups[0].Count)}
	for _, g := range groups {
		submitted.Groups = append(submitted.Groups, g.Group)
		for i := range container.ID(g.Count) {
			submitted.IDs = append(submitted.IDs, g.First+i)
		}
	}
	return reply(c, http.StatusCreated, submitted)
}

// submitOnce answers a repeated submission as it answered the first.
func (s *server) submitOnce(c call, submission model.Submit) ([]model.Span, error) {
	r := submission.Receipt
	if problem := container.CheckName(idempotencyKey, r.Key); problem != nil {
		return nil, problem
	}
	release, err := s.holdKey(c.Context(), r)
	if err != nil {
		return nil, err
	}
	defer release()
	switch digest, groups, err := s.Store.Receipt(c.Context(), r.Owner, r.Key); {
	case errors.Is(err, store.ErrNotFound):
		return s.submitNew(c, submission)
	case err == nil && digest != r.Digest:
		return nil, problem(http.StatusUnprocessableEntity, "%s: this key was used for a different submission; use a new one", idempotencyKey)
	case err == nil && len(groups) == 0:
		return nil, problem(http.StatusGone, "%s: this submission was accepted, and part of it has since been purged; use a new key to run it again", idempotencyKey)
	default:
		return groups, err
	}
}

// holdKey has submissions with one key take turns, so that only the first is new. It holds up no other.
func (s *server) holdKey(ctx context.Context, r *model.Receipt) (release func(), err error) {
	for key, done := [2]string{r.Owner, r.Key}, make(chan struct{}); ; {
		earlier, held := s.keys.LoadOrStore(key, done)
		if !held {
			return func() { s.keys.Delete(key); close(done) }, nil
		}
		select {
		case <-earlier.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *server) submitNew(c call, submission model.Submit) ([]model.Span, error) {
	requests := submission.Requests
	if len(requests) == 0 {
		return nil, document.Errorf("containers", `required; send {"containers": [{"command": ["echo", "hello"]}]}`)
	}
	total := 0
	for i := range requests {
		if err := s.prepare(c, &requests[i]); err != nil {
			return nil, under(err, fmt.Sprintf("containers[%d]", i))
		}
		if total += requests[i].Count; total > container.MaxCount {
			return nil, document.Errorf("containers", "their counts come to over %d; split the work into several submissions", container.MaxCount)
		}
	}
	if i := slices.IndexFunc(requests, s.usesEngine); i >= 0 {
		if err := s.checkEngine(c); err != nil {
			return nil, under(err, fmt.Sprintf("containers[%d]", i))
		}
	}
	s.reserveForInputs(c.Context(), requests)
	return s.submitAfterAncestors(c, submission)
}

// under returns an error as seen from the document that holds its field.
func under(err error, parent string) error {
	if problem, ok := errors.AsType[*document.Error](err); ok {
		return problem.Under(parent)
	}
	return err
}

func (s *server) usesEngine(r container.Request) bool {
	return slices.ContainsFunc(r.Commands(), func(e container.Executor) bool { return s.Config.Runtime.UsesEngine(e.Image) })
}

func (s *server) checkEngine(c call) error {
	if s.CheckEngine == nil {
		return nil
	}
	if err := s.CheckEngine(c.Context()); err != nil {
		return document.Errorf("image", "there is no container engine to run it (%v); start Docker or Podman, or set DOCKER_HOST for berth serve, "+
			"or set runtime: process to run commands without their images", err)
	}
	return nil
}

// prepare checks a request, and fills in its owner and the defaults.
func (s *server) prepare(c call, r *container.Request) error {
	if problem := r.Check(); problem != nil {
		return problem
	}
	owner, err := c.scope(r.Owner)
	if err != nil {
		return err
	}
	r.Owner = cmp.Or(owner, c.caller.Owner)
	s.Config.Fill(r)
	if problem := cmp.Or(s.checkOutside(r), s.checkStaging(r)); problem != nil {
		return problem
	}
	switch runtime := s.Config.Runtime; {
	case runtime == wire.Process || !slices.ContainsFunc(r.Commands(), func(e container.Executor) bool { return e.Image == "" }):
		return nil
	case runtime == wire.Docker:
		return document.Errorf("image", "required, since the runtime is docker; name one such as ubuntu:24.04")
	case !s.Driver.SameMachine:
		return document.Errorf("image", "required, since only local nodes run plain processes; name one such as ubuntu:24.04")
	case c.caller.Role != api.Admin:
		return problem(http.StatusForbidden, "image: required; only an admin may run a plain process on a node, so name an image such as ubuntu:24.04")
	default:
		return nil
	}
}
