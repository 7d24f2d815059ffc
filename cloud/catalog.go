package cloud

import "context"

// A CatalogRefresher is a [Driver] that has to ask its cloud what it offers.
type CatalogRefresher interface {
	// LookUp makes the next request of a round, as a Driver makes a call. It
	// returns the catalog after the last request of the round, and nil before;
	// the error is that request's own. The call after that begins a new round,
	// which asks only what is unanswered or may have changed.
	LookUp(ctx context.Context) (*Catalog, error)
}

// A Catalog is what a cloud offers, as far as is known.
type Catalog struct {
	Offerings []Offering
	Gaps      []UnavailableType
	// Provisional marks what a [CatalogRefresher] knows from the settings alone. It
	// tells what could be held, and nothing is launched from it.
	Provisional bool
}

// A UnavailableType is a configured type that is not offered, because its size or its price is not known.
type UnavailableType struct {
	Type    string
	Problem string // with the fix
	Final   bool   // the cloud has answered, and knows no such thing
}
