package nodes

import (
	"errors"
	"net/http"

	"github.com/berth-dispatch/berth/dispatcher/internal/awsrole"
	"github.com/berth-dispatch/berth/lib/wire"
)

func isRoleVerb(verb wire.Verb) bool { return verb == wire.CheckRole || verb == wire.AssumeRole }

// serveRole answers a node's request about the aws_role of an attempt's owner.
func (r *Relay) serveRole(w http.ResponseWriter, req *http.Request, attempt wire.Attempt, owner string) {
	var err error
	if wire.Verb(req.PathValue("verb")) == wire.CheckRole {
		checked, checkErr := r.Roles.Check(req.Context(), owner)
		err = writeResult(w, checked, checkErr)
	} else {
		credentials, assumeErr := r.Roles.Assume(req.Context(), owner, attempt)
		w.Header().Set("Cache-Control", "no-store")
		err = writeResult(w, credentials, assumeErr)
	}

	switch {
	case errors.Is(err, awsrole.ErrUnavailable):
		http.Error(w, err.Error(), http.StatusBadGateway)
	case err != nil:
		writeError(w, req, err)
	}
}
