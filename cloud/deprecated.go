package cloud

// Surveyor is another name for [CatalogRefresher].
//
// Deprecated: Use CatalogRefresher.
type Surveyor = CatalogRefresher

// Gap is another name for [UnavailableType].
//
// Deprecated: Use UnavailableType.
type Gap = UnavailableType

// ScopeStock is another name for [ScopeTypeInZoneAndMarket].
//
// Deprecated: Use ScopeTypeInZoneAndMarket.
const ScopeStock = ScopeTypeInZoneAndMarket
