// Package model holds the records and events that the core, the store and the
// service pass to one another.
//
// It makes no decisions and imports none of those packages, so any of them can
// depend on it. Its few functions only build a record or read one.
//
// One step of the dispatcher uses the records in this order:
//
//	Stored  → loaded once, to start the core
//	Event   → given to each step
//	Output  ← returned by the step: Changes to commit, then Answers and Effects
package model
