package api

// A Bar is a set of offerings that berth does not launch for a while.
//
// Deprecated: Use [Backoff].
type Bar = Backoff
