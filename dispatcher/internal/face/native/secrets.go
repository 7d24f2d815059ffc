package native

import (
	"bytes"
	"errors"
	"net/http"
	"strings"

	"github.com/berth-dispatch/berth/dispatcher/internal/face/httpapi"
	"github.com/berth-dispatch/berth/dispatcher/internal/service"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/document"
)

var (
	secretOwnerParam = httpapi.NewParam("owner",
		"Whose secrets are meant. Only an admin may name another owner. The default is the token's owner, "+
			"except that an admin's listing has every owner's.", httpapi.String())
	unreadableParam = httpapi.NewParam("unreadable",
		"Must be true, to confirm that every secret is to be deleted.", httpapi.Bool())
)

func (h *handlers) secretRoutes() []httpapi.Route {
	return []httpapi.Route{{
		Pattern:     "PUT /api/v1/secrets/{name}",
		Permission:  service.WriteWork,
		NeedsLeader: true,
		Query:       []httpapi.Parameter{secretOwnerParam},
		Serve:       h.setSecret,
		Doc:         httpapi.Accepts[api.SecretValue, api.Secret](http.StatusOK, "Create a secret, or replace its value"),
	}, {
		Pattern:    "GET /api/v1/secrets",
		Permission: service.ReadContent,
		Query:      []httpapi.Parameter{secretOwnerParam},
		Serve:      h.listSecrets,
		Doc:        httpapi.Returns[api.Secrets]("List secrets, without their values"),
	}, {
		Pattern:    "DELETE /api/v1/secrets/{name}",
		Permission: service.WriteWork,
		Query:      []httpapi.Parameter{secretOwnerParam},
		Serve:      h.deleteSecret,
		Doc:        httpapi.Doc{Summary: "Delete a secret", Status: http.StatusNoContent},
	}, {
		Pattern:     "DELETE /api/v1/secrets",
		Permission:  service.ResetSecrets,
		NeedsLeader: true,
		Query:       []httpapi.Parameter{unreadableParam},
		Serve:       h.deleteUnreadableSecrets,
		Doc:         httpapi.Returns[api.Secrets]("Delete every owner's secrets, if their key is lost"),
	}}
}

func (h *handlers) setSecret(call httpapi.Call) error {
	owner := secretOwnerParam.Read(call.Query)
	if err := call.Query.Err(); err != nil {
		return err
	}
	value, err := readSecretValue(call)
	if err != nil {
		return err
	}

	secret, err := h.service.SetSecret(call.Context(), call.Caller, owner, call.PathValue("name"), value)
	if err != nil {
		return err
	}
	return httpapi.Reply(call, http.StatusOK, secret)
}

// readSecretValue replaces the parser's errors, because they can quote the body.
func readSecretValue(call httpapi.Call) (string, error) {
	body, sent, err := httpapi.ReadJSON[api.SecretValue](call)
	_, isMalformed := errors.AsType[*document.Error](err)
	if isMalformed || (err == nil && hasReplacedCharacter(body.Value, sent)) {
		return "", httpapi.Problemf(http.StatusBadRequest, `the body must be JSON in UTF-8, of the form {"value": "TEXT"}; `+
			"the mistake is not quoted here, since it may be part of the secret")
	}
	return body.Value, err
}

// hasReplacedCharacter reports whether the JSON parser put U+FFFD in place of half a
// surrogate pair, which is how Python encodes a byte that is not UTF-8.
func hasReplacedCharacter(value string, sent []byte) bool {
	const replacement = "\ufffd"
	intended := bytes.Count(sent, []byte(replacement)) + bytes.Count(bytes.ToLower(sent), []byte(`\ufffd`))
	return strings.Count(value, replacement) > intended
}

func (h *handlers) listSecrets(call httpapi.Call) error {
	owner := secretOwnerParam.Read(call.Query)
	if err := call.Query.Err(); err != nil {
		return err
	}

	secrets, err := h.service.ListSecrets(call.Context(), call.Caller, owner)
	if err != nil {
		return err
	}
	return httpapi.Reply(call, http.StatusOK, secrets)
}

func (h *handlers) deleteSecret(call httpapi.Call) error {
	owner := secretOwnerParam.Read(call.Query)
	if err := call.Query.Err(); err != nil {
		return err
	}

	if err := h.service.DeleteSecret(call.Context(), call.Caller, owner, call.PathValue("name")); err != nil {
		return err
	}
	call.Writer.WriteHeader(http.StatusNoContent)
	return nil
}

func (h *handlers) deleteUnreadableSecrets(call httpapi.Call) error {
	confirmed := unreadableParam.Read(call.Query)
	if err := call.Query.Err(); err != nil {
		return err
	}
	if !confirmed {
		return document.Errorf("unreadable", "must be true to delete every secret whose key is lost; "+
			"to delete one secret, add its name to the path")
	}

	deleted, err := h.service.DeleteUnreadableSecrets(call.Context(), call.Caller)
	if err != nil {
		return err
	}
	return httpapi.Reply(call, http.StatusOK, deleted)
}
