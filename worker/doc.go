// Package worker follows each node through its life, from the launch that asks
// for it until the cloud confirms that it is gone:
//
//	launching → booting → idle ⇄ busy → draining → terminating → terminated
//
// A node can skip ahead. For example, one that never boots goes straight to
// terminating, and one that the cloud never provides goes straight to terminated.
//
// The scheduler decides which nodes to launch and which idle ones to terminate.
// The [Pool] tracks what becomes of them, and deals with failures: lost replies,
// boot timeouts, silent agents and orphaned instances. The program that runs on
// a node is in the agent subpackage.
//
// # Driving a pool
//
// A Pool is a state machine. It reads no clock, does no I/O and is not safe for
// concurrent use. Its caller passes in the time, and makes the cloud calls. Each
// kind of call has one method that prepares it and one that handles the reply:
//
//	[Pool.Launch], [Pool.Repeats]   →  [Pool.Launched]
//	[Pool.List]                     →  [Pool.Listed]
//	[Pool.Terminate]                →  [Pool.Terminated]
//
// The caller also reports agents that connect ([Pool.Admit]) and disconnect
// ([Pool.Disconnect]), and calls [Pool.Expire] as time passes. Afterwards it
// reacts to [Pool.Notices], and stores what [Pool.Flush] returns.
//
// # Invariants
//
// No instance is leaked. A launch is stored before it is sent, its instances
// are tagged, and listings find any instance that no node accounts for.
//
// A container never runs twice at once. A node keeps its containers until its
// agent reports that they are over, or there is evidence that the instance is
// gone. A silent agent is not such evidence.
package worker
