// Package explain turns facts into the sentences that users read: why a
// container waits, why it ended, what berth decided, and the timelines of
// "berth why".
//
// The core calls it as things happen, and stores the sentences with their
// codes. The service calls it with the history that the store returns. It is
// pure, so it reads no clock and no database.
//
// Two other packages write their own reasons, because they can be imported
// without the dispatcher: scheduler, for the pool's limits, and worker, for the
// causes of a node's termination.
package explain
