// Package loop runs the core in a real server. The core is a pure function, and
// this package gives it a clock, a database, a cloud and agents.
//
// # Step, commit, effects
//
// Everything that happens is an event: a user submits work, an agent reports a
// result, the cloud answers a call. Any goroutine may put an event in the loop's
// inbox, with [Loop.Post] or [Loop.Ask]. One goroutine then repeats this:
//
//  1. Step. It gives the core all the events in the inbox, as one batch. The core
//     updates its state in memory, and returns what to store and what to do.
//  2. Commit. It stores those changes in one transaction.
//  3. Effects. Only now does it answer the callers, send orders to agents, and
//     start calls to the cloud. Their results come back as new events.
//
// That order makes a crash safe at any moment, because nothing outside the
// process has heard of a decision that is not stored. An instance is never
// launched without a record of its launch, and a user never gets the id of a
// container that a restart would forget. A crash between the commit and the
// effects only delays them: the next core finds the decision in the database.
//
// Events that arrive during a commit wait in the inbox, and all share the next
// one. So under load the batches grow, rather than the number of commits.
//
// # When a commit fails
//
// The core's memory is then ahead of the database, and a step cannot be undone.
// The loop drops the step's effects, and loads the core again from the database.
// It also disconnects every agent, so that each reconnects and repeats anything
// that it reported in the lost step. What happens to the batch depends on what
// the load shows:
//
//   - The commit did take effect, and only the database's reply was lost. The
//     callers get their answers.
//   - The commit did not take effect. Each event is tried again alone, so that one
//     bad event does not fail the rest. One that fails alone gets [ErrUnavailable].
//   - The database has lost earlier commits, in a failover to a standby that was
//     lagging. The store begins a take-over, as after a restore from a backup.
//   - The load fails too. The loop refuses all events until the database is back.
//     Containers keep running on their nodes meanwhile.
//   - Another dispatcher has become the leader. [Loop.Run] returns.
//
// # Work that is done elsewhere
//
// The loop waits for nothing but the database. Anything else that could be slow
// has goroutines of its own, in these packages:
//
//	leader    chooses the dispatcher that runs the loop, and forwards requests to it
//	probe     checks the files and gates that containers wait for
//	eventlog  writes the event_log files that requests name
//	purge     deletes finished work that is older than the retention setting
//	sampler   stores the history for the dashboard's charts
//	webhook   posts a notice when a stall begins or ends
package loop
