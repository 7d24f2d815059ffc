package api

import "time"

// A Role says what the holder of a token may do.
type Role string

// The roles.
const (
	// Admin may do everything, including managing tokens and submitting for any owner.
	Admin Role = "admin"

	// User may submit, see and change the containers of the token's owner, and read the status.
	User Role = "user"

	// Viewer may read everything except commands, environments, output and tokens, and may
	// change nothing.
	Viewer Role = "viewer"

	// Operator may do what a Viewer may, and also hold, drain, resume and terminate nodes.
	Operator Role = "operator"
)

// A Grant says whom a token stands for and what it may do. It is the body of
// POST /api/v1/tokens.
type Grant struct {
	// Owner is the name under which the token's containers are submitted. Several tokens
	// may have the same owner.
	Owner string `json:"owner"`

	Role Role `json:"role" form:"keyword"`
}

// A Token is a credential for the API. It does not expire, but it can be revoked.
type Token struct {
	// ID identifies the token in listings and for revoking it. It is not secret.
	ID string `json:"id"`

	Grant

	// Token is the secret, to be sent as "Authorization: Bearer SECRET". berth stores only
	// its hash, so this is set only in the response that creates the token.
	Token string `json:"token,omitzero"`

	CreatedAt time.Time `json:"created_at"`
}

// Tokens is the response to GET /api/v1/tokens.
type Tokens struct {
	// Tokens has every token that has not been revoked, without its secret.
	Tokens []Token `json:"tokens"`
}

// A Caller is the response to GET /api/v1/whoami.
type Caller struct {
	// Grant is that of the token that the request was made with.
	Grant

	// Cluster is the name of the cluster, from its settings.
	Cluster string `json:"cluster"`

	// Version is the dispatcher's version.
	Version string `json:"version"`
}
