package cloud

import "errors"

// An Error is a cloud's refusal, classed by what berth does next.
type Error struct {
	Class   Class
	Scope   Scope  // what the refusal applies to, for a launch
	Code    string // the cloud's own
	Message string
}

func (e *Error) Error() string {
	if e.Code == "" {
		return e.Message
	}
	return e.Code + ": " + e.Message
}

// A Class says what berth does about an error.
type Class int

// The classes. With all but the first, the call is known to have had no effect.
const (
	OutcomeUnknown Class = iota // repeat the call unchanged, then settle it by listing
	Throttled                   // slow the operation's bucket
	Quota                       // halve the batch, then bar the scope
	NoCapacity                  // bar the scope, and fall back
	Misconfigured               // the same; the class of a code that the driver does not know, too
)

// A Scope is the set of offerings that a refusal of one of them speaks for.
type Scope int

// The scopes.
const (
	ScopeOffering Scope = iota
	ScopeZone
	ScopeFamily // on the offering's market
	ScopeAll
)

// Classify returns the [*Error] in err's chain, or one whose outcome is unknown.
// It returns nil for nil.
func Classify(err error) *Error {
	if err == nil {
		return nil
	}
	if classed, ok := errors.AsType[*Error](err); ok {
		return classed
	}
	return &Error{Class: OutcomeUnknown, Message: err.Error()}
}
