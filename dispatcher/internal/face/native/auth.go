package native

import (
	"crypto/subtle"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/loop/leader"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

// adminOwner owns what is submitted with the admin token.
const adminOwner = "admin"

func (s *server) authenticate(req *http.Request) (api.Grant, error) {
	if caller, passed, known := s.Seat.Caller(req); known {
		return caller, nil
	} else if passed {
		return api.Grant{}, leader.ErrNoLeader
	}
	admin := api.Grant{Owner: adminOwner, Role: api.Admin}
	if s.Config.Auth == config.AuthNone {
		return admin, nil
	}
	secret := secretOf(req)
	if secret == "" {
		return api.Grant{}, problem(http.StatusUnauthorized,
			`a token is required; send "Authorization: Bearer TOKEN", or set BERTH_TOKEN (the first is in admin.token in state_dir)`)
	}
	if subtle.ConstantTimeCompare([]byte(secret), []byte(s.AdminToken)) == 1 {
		return admin, nil
	}
	grant, err := s.Store.Grant(req.Context(), secret)
	if errors.Is(err, store.ErrNotFound) {
		err = problem(http.StatusUnauthorized, "this token is not known, or has been revoked; ask an admin for another")
	}
	return grant, err
}

func secretOf(req *http.Request) string {
	if _, password, ok := req.BasicAuth(); ok {
		return password
	}
	if scheme, secret, _ := strings.Cut(req.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(secret)
	}
	return ""
}

// scope returns the owner whose containers a call concerns, given the one that
// it names, if any. A user's calls concern that user alone.
func (c call) scope(named string) (string, error) {
	if c.caller.Role != api.User {
		return named, nil
	}
	if named != "" && named != c.caller.Owner {
		return "", problem(http.StatusForbidden, "owner: this token is for %q, and only an admin may name another; leave owner out", c.caller.Owner)
	}
	return c.caller.Owner, nil
}

func (s *server) createToken(c call) error {
	grant, _, err := readBody[api.Grant](c)
	if err != nil {
		return err
	}
	if grant.Owner == "" {
		return document.Errorf("owner", "required; name whom the token is for")
	}
	if problem := container.CheckName("owner", grant.Owner); problem != nil {
		return problem
	}
	if !slices.Contains([]api.Role{api.Admin, api.User, api.Viewer, api.Operator}, grant.Role) {
		return document.Errorf("role", "%q is not a role; write admin, user, viewer or operator", grant.Role)
	}
	token, err := s.Store.CreateToken(c.Context(), time.Now(), grant)
	if err != nil {
		return err
	}
	return reply(c, http.StatusCreated, token)
}

func (s *server) listTokens(c call) error {
	tokens, err := s.Store.Tokens(c.Context())
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, api.Tokens{Tokens: tokens})
}

func (s *server) revokeToken(c call) error {
	err := s.Store.RevokeToken(c.Context(), c.PathValue("id"))
	if errors.Is(err, store.ErrNotFound) {
		return problem(http.StatusNotFound, "there is no token with that id; berth token list shows them")
	}
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}
