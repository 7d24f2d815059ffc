package container

import (
	"fmt"
	"strconv"
	"strings"
)

// An ID identifies a container, and is written as "c-12". IDs increase in order
// of submission. They start at 1, so the zero value means "no container".
type ID int64

// String returns the id as users see it, such as "c-12".
func (id ID) String() string { return "c-" + strconv.FormatInt(int64(id), 10) }

// MarshalText writes the id as [ID.String] does.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText reads an id such as "c-12". It refuses "c-0" and a bare number.
func (id *ID) UnmarshalText(text []byte) error { return parseID(id, string(text), "c-", "container") }

// A GroupID identifies the containers that one [Request] made, and is written as
// "g-3". The zero value means "no group".
type GroupID int64

// String returns the id as users see it, such as "g-3".
func (id GroupID) String() string { return "g-" + strconv.FormatInt(int64(id), 10) }

// MarshalText writes the id as [GroupID.String] does.
func (id GroupID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText reads an id such as "g-3". It refuses "g-0" and a bare number.
func (id *GroupID) UnmarshalText(text []byte) error { return parseID(id, string(text), "g-", "group") }

// A NodeID is berth's own id for a node, and is written as "n-7". It is not the
// cloud's instance id: a node has a NodeID from the moment that berth decides to
// launch it. The zero value means "no node".
type NodeID int64

// String returns the id as users see it, such as "n-7".
func (id NodeID) String() string { return "n-" + strconv.FormatInt(int64(id), 10) }

// MarshalText writes the id as [NodeID.String] does.
func (id NodeID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText reads an id such as "n-7". It refuses "n-0" and a bare number.
func (id *NodeID) UnmarshalText(text []byte) error { return parseID(id, string(text), "n-", "node") }

// parseID reads a prefix followed by a positive number. The noun is for the error message.
func parseID[T ~int64](id *T, text, prefix, noun string) error {
	digits, hasPrefix := strings.CutPrefix(text, prefix)
	n, err := strconv.ParseUint(digits, 10, 63)
	if !hasPrefix || err != nil || n == 0 {
		return fmt.Errorf("%q is not a %s id; those look like %s12", text, noun, prefix)
	}
	*id = T(n)
	return nil
}
