package cloud

import (
	"cmp"
	"errors"
)

// An Error describes a failed cloud call in terms that are the same for every
// cloud. The dispatcher acts on Class and Scope, and shows Code and Message to users.
type Error struct {
	// Class says how the dispatcher should respond.
	Class Class
	// Scope says which other offerings are likely to be refused too.
	Scope Scope
	// Code is the cloud's own error code, if it gave one.
	Code    string
	Message string
	// Lasting is true if the problem will not clear within minutes, as when a zone
	// does not have an instance type at all. The backoff is then longer.
	Lasting bool
	// Culprits lists the instances that caused a Terminate call to be refused, if
	// the cloud names them. The dispatcher retries the others without them.
	Culprits []string
}

// Error returns the message, after the cloud's code if there is one.
func (e *Error) Error() string {
	if e.Code == "" {
		return e.Message
	}
	return e.Code + ": " + e.Message
}

// Classify returns the [*Error] in err's chain. If there is none, it returns a
// new one of class [OutcomeUnknown]. It returns nil if err is nil.
func Classify(err error) *Error {
	if err == nil {
		return nil
	}
	if classified, ok := errors.AsType[*Error](err); ok {
		return classified
	}
	return &Error{Class: OutcomeUnknown, Message: err.Error()}
}

// A Class groups errors by the response that they need. Every class except
// [OutcomeUnknown] promises that the call had no effect.
type Class int

const (
	// OutcomeUnknown means that the call may have taken effect. The dispatcher
	// repeats it unchanged, and looks for its result in listings.
	OutcomeUnknown Class = iota
	// Throttled means that the call exceeded the cloud's rate limit. The [Limiter]
	// slows that operation down.
	Throttled
	// Quota means that the launch exceeded a limit of the account. The dispatcher
	// halves the launch. If a single instance is refused, it backs off from the scope.
	Quota
	// NoCapacity means that the cloud is sold out. The dispatcher backs off from
	// the scope and falls back to other offerings.
	NoCapacity
	// Misconfigured means that a setting or a permission is wrong. The dispatcher
	// responds as for NoCapacity. Drivers also use it for codes that they do not know.
	Misconfigured
)

// A Scope is the set of offerings that are likely to be refused for the same
// reason as one that was just refused. Backing off from the whole set avoids
// spending a call on each of its members.
//
// For a refused Terminate call, only [ScopeAll] has a meaning: the call would
// fail whichever instances it named.
type Scope int

const (
	// ScopeOffering covers the same instance type, subnet and market.
	ScopeOffering Scope = iota
	// ScopeTypeInZoneAndMarket covers the same instance type and market in every subnet of the zone.
	ScopeTypeInZoneAndMarket
	// ScopeTypeInZone covers the same instance type in the zone, both spot and on demand.
	ScopeTypeInZone
	// ScopeSubnet covers every offering in the same subnet.
	ScopeSubnet
	// ScopeImage covers every offering that boots from the same image.
	ScopeImage
	// ScopeFamily covers the offerings that share the quota and have at least as
	// many CPUs. Smaller types are left out, because they may fit in what remains
	// of the quota.
	ScopeFamily
	// ScopeMarket covers all spot offerings, or all on-demand offerings.
	ScopeMarket
	// ScopeAll covers every offering.
	ScopeAll
)

// Covers reports whether other is within the scope of an error that the cloud
// returned for refused.
func (s Scope) Covers(refused, other *Offering) bool {
	switch s {
	case ScopeOffering:
		return other.Type == refused.Type && other.Subnet == refused.Subnet && other.Spot == refused.Spot
	case ScopeTypeInZoneAndMarket:
		return ScopeTypeInZone.Covers(refused, other) && other.Spot == refused.Spot
	case ScopeTypeInZone:
		return other.Type == refused.Type && zoneKey(other) == zoneKey(refused)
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

// zoneKey identifies an offering's zone. A subnet whose zone is not known counts as a zone of its own.
func zoneKey(o *Offering) string { return cmp.Or(o.Zone, o.Subnet) }
