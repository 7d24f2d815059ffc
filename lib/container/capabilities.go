package container

import (
	"slices"
	"strings"
)

// Capabilities is a set of things that a node's agent can do, and that older
// agents cannot. An agent ignores what it does not know in a request, so a
// container runs only on a node whose agent has every capability that it needs.
//
// The numbers may change between versions. Send and store [Capabilities.Names].
type Capabilities uint16

// To add a member, add its constant here, its entry to capabilityTable, and its
// condition to [Request.capabilities]. The agent lists every member of its build.
const (
	// CanMount is needed by a request that has mounts.
	CanMount Capabilities = 1 << iota

	// CanPassSecrets is needed by a request that has secrets.
	CanPassSecrets

	// CanServeAWSRole is needed by every container of an owner who has an aws_role.
	// That is a setting, so the dispatcher adds it to what the request needs.
	CanServeAWSRole

	// CanMountInputs is needed by a request that has a read-only input.
	CanMountInputs

	// CanExec is needed to run another command in a running container. No request needs it.
	CanExec

	// CanSetUser is needed by a request that has a user.
	CanSetUser

	// CanSetLimits is needed by a request that has shm_size, max_processes or max_open_files.
	CanSetLimits
)

// capabilityTable has each member's name in the protocol and the database, which
// never changes, and the words that complete "an agent that supports".
var capabilityTable = []struct {
	member      Capabilities
	name, words string
}{
	{CanMount, "mounts", "mounts"},
	{CanPassSecrets, "secrets", "secrets"},
	{CanServeAWSRole, "aws_role", "aws_role"},
	{CanMountInputs, "read_only", "read-only inputs"},
	{CanExec, "exec", "exec"},
	{CanSetUser, "user", "a user"},
	{CanSetLimits, "limits", "limits on /dev/shm, processes or open files"},
}

// capabilities returns what an agent must be able to do to run the request as it is written.
func (r *Request) capabilities() Capabilities {
	var needed Capabilities
	if len(r.Secrets) > 0 {
		needed |= CanPassSecrets
	}
	if len(r.Mounts) > 0 {
		needed |= CanMount
	}
	if slices.ContainsFunc(r.Inputs, func(in Input) bool { return in.ReadOnly }) {
		needed |= CanMountInputs
	}
	if r.User != "" {
		needed |= CanSetUser
	}
	if r.setsLimits() {
		needed |= CanSetLimits
	}
	return needed
}

// AllCapabilities returns every capability that this version of berth knows.
func AllCapabilities() Capabilities {
	var all Capabilities
	for _, entry := range capabilityTable {
		all |= entry.member
	}
	return all
}

// CapabilitiesNamed returns the set with the given names. It ignores names that
// it does not know, which a newer agent may send.
func CapabilitiesNamed(names []string) Capabilities {
	var set Capabilities
	for _, name := range names {
		for _, entry := range capabilityTable {
			if entry.name == name {
				set |= entry.member
			}
		}
	}
	return set
}

// Has reports whether the set contains every member of other.
func (c Capabilities) Has(other Capabilities) bool { return c&other == other }

// Names returns the names by which the members are sent and stored.
func (c Capabilities) Names() []string {
	var names []string
	for _, entry := range capabilityTable {
		if c.Has(entry.member) {
			names = append(names, entry.name)
		}
	}
	return names
}

// String describes the members for a message, such as "mounts and secrets".
func (c Capabilities) String() string {
	var words []string
	for _, entry := range capabilityTable {
		if c.Has(entry.member) {
			words = append(words, entry.words)
		}
	}
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	last := len(words) - 1
	return strings.Join(words[:last], ", ") + " and " + words[last]
}
