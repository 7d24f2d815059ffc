package container

// SetAside is the reason of a container whose stored record cannot be read.
//
// Deprecated: Use [Quarantined].
const SetAside ReasonCode = Quarantined

// Remedy says what a person can do to end a wait for this reason.
//
// Deprecated: Use [ReasonCode.Fix].
func (code ReasonCode) Remedy() string { return code.Fix() }
