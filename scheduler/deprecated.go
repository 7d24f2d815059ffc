package scheduler

// Bar is the former name of [Backoff].
//
// Deprecated: Use Backoff.
type Bar = Backoff

// End is the former name of [Termination].
//
// Deprecated: Use Termination.
type End = Termination
