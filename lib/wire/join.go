package wire

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
)

// JoinVariable is the environment variable that gives an agent its encoded [Join].
const JoinVariable = "BERTH_JOIN"

// PeersFileVariable is the environment variable that may name a file with a JSON list
// of [Peer]. The agent reads it before each connection. A driver that can write to
// its nodes' disks uses it to name the dispatchers that began after the launch.
const PeersFileVariable = "BERTH_PEERS_FILE"

// PeersHeader is the HTTP header in which a dispatcher gives a JSON list of [Peer]
// to an agent that dials it, whether or not the connection succeeds.
const PeersHeader = "Berth-Peers"

// joinPrefix marks an encoded [Join] and the version of its format.
const joinPrefix = "berth1."

var errInvalidJoin = errors.New(JoinVariable +
	" does not hold a join value; the dispatcher gives one to each node that it launches")

// A Join tells the instances of one launch how to reach their dispatcher and how to register with it.
type Join struct {
	// URL is the address of the dispatcher that made the launch.
	URL string `json:"url"`

	// Secret is the launch's secret, which the agent sends as [Hello.Secret].
	Secret string `json:"secret"`

	// Pin, if set, identifies the public key that the dispatcher's TLS certificate
	// must have. It is the SHA-256 of the SubjectPublicKeyInfo, in base64.
	Pin string `json:"pin,omitzero"`

	// OrAuthority also accepts a certificate that does not match Pin, if it is valid
	// for the URL's host and comes from a certificate authority that the node trusts.
	// This lets an operator renew the certificate while nodes are running.
	OrAuthority bool `json:"or_authority,omitzero"`

	// Peers lists the cluster's stable name, if it has one, and all the dispatchers,
	// if several share the database. The agent may connect to any of them.
	Peers []Peer `json:"peers,omitempty"`
}

// A Peer says how to reach one dispatcher. Its first three fields mean the same as those of [Join].
type Peer struct {
	URL         string `json:"url"`
	Pin         string `json:"pin,omitzero"`
	OrAuthority bool   `json:"or_authority,omitzero"`

	// ServerName, if set, is the name to ask for in the TLS handshake. It makes any dispatcher
	// of the cluster present the key that they share, which Pin then identifies.
	ServerName string `json:"server_name,omitzero"`
}

// Peer returns the dispatcher that made the launch.
func (j Join) Peer() Peer {
	return Peer{URL: j.URL, Pin: j.Pin, OrAuthority: j.OrAuthority}
}

// Encode returns the join as a single word that needs no quoting in a shell script.
func (j Join) Encode() string {
	data, _ := json.Marshal(j) // Strings and booleans cannot fail to encode.
	return joinPrefix + base64.RawURLEncoding.EncodeToString(data)
}

// ParseJoin parses the format of [Join.Encode]. It ignores surrounding white space.
func ParseJoin(value string) (Join, error) {
	encoded, ok := strings.CutPrefix(strings.TrimSpace(value), joinPrefix)
	if !ok {
		return Join{}, errInvalidJoin
	}

	data, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil {
		return Join{}, errInvalidJoin
	}

	var join Join
	if err := json.Unmarshal(data, &join); err != nil || join.URL == "" {
		return Join{}, errInvalidJoin
	}
	return join, nil
}
