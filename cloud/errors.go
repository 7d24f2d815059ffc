package cloud

import (
	"cmp"
	"errors"
)

// An Error is a cloud's refusal, classed by what berth does next.
type Error struct {
	Class    Class
	Scope    Scope  // what the refusal applies to
	Code     string // the cloud's own
	Message  string
	Lasting  bool     // it will not pass within minutes
	Culprits []string // of a termination: the instances for whose sake it was refused, if the cloud says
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
// For a termination, ScopeAll says that naming other instances would not help.
type Scope int

// The scopes.
const (
	ScopeOffering            Scope = iota // the type, in the subnet, on the market
	ScopeTypeInZoneAndMarket              // the type, in all subnets of the zone, on the market
	ScopeTypeInZone
	ScopeSubnet
	ScopeImage
	ScopeFamily // on the market, from the type's size up: what is left of a quota may still hold a smaller type
	ScopeMarket
	ScopeAll
)

// Covers reports whether a refusal of one offering speaks for another.
func (s Scope) Covers(refused, other *Offering) bool {
	switch s {
	case ScopeOffering:
		return other.Type == refused.Type && other.Subnet == refused.Subnet && other.Spot == refused.Spot
	case ScopeTypeInZoneAndMarket:
		return ScopeTypeInZone.Covers(refused, other) && other.Spot == refused.Spot
	case ScopeTypeInZone:
		return other.Type == refused.Type && cmp.Or(other.Zone, other.Subnet) == cmp.Or(refused.Zone, refused.Subnet)
	case ScopeSubnet:
		return other.Subnet == refused.Subnet
	case ScopeImage:
		return other.Image.ID == refused.Image.ID
	case ScopeFamily:
		return other.SharesQuota(*refused) && other.Size.CPUs >= refused.Size.CPUs
	case ScopeMarket:
		return other.Spot == refused.Spot
	default:
		return true
	}
}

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
