package wire

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
)

// JoinVariable is the environment variable that gives an agent its [Join].
const JoinVariable = "BERTH_JOIN"

const joinPrefix = "berth1."

// A Join tells the instances of one launch how to reach their dispatcher.
type Join struct {
	URL    string `json:"url"`
	Secret string `json:"secret"`
	// Pin, if set, is the key that the dispatcher must show: the SHA-256 of its
	// SubjectPublicKeyInfo, in base64.
	Pin string `json:"pin,omitzero"`
	// OrAuthority also accepts a certificate for the URL's host from an authority
	// that the node trusts, so that the operator can renew one under running nodes.
	OrAuthority bool `json:"or_authority,omitzero"`
	// Peers is all the dispatchers that share the database, if any do. Each will serve.
	Peers []Peer `json:"peers,omitempty"`
}

// A Peer is how to reach one dispatcher. Its fields are those of a [Join].
type Peer struct {
	URL         string `json:"url"`
	Pin         string `json:"pin,omitzero"`
	OrAuthority bool   `json:"or_authority,omitzero"`
}

// Peer returns the dispatcher that made the launch.
func (j Join) Peer() Peer { return Peer{j.URL, j.Pin, j.OrAuthority} }

// Encode returns the join as one word that needs no quotes in a shell.
func (j Join) Encode() string {
	data, _ := json.Marshal(j) // strings and a flag always encode
	return joinPrefix + base64.RawURLEncoding.EncodeToString(data)
}

// ParseJoin reads what [Join.Encode] wrote.
func ParseJoin(value string) (Join, error) {
	var j Join
	encoded, ok := strings.CutPrefix(strings.TrimSpace(value), joinPrefix)
	data, err := base64.RawURLEncoding.DecodeString(encoded)
	if !ok || err != nil || json.Unmarshal(data, &j) != nil || j.URL == "" {
		return Join{}, errors.New(JoinVariable + " does not hold a join value; the dispatcher gives one to each node that it launches")
	}
	return j, nil
}
