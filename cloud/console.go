package cloud

import "context"

// A ConsoleReader is a [Driver] that can read what an instance has printed. It is
// optional. The dispatcher uses it to find out why a node did not boot, and counts
// each call against the rate limit of [OpList].
type ConsoleReader interface {
	// ReadConsole returns the end of an instance's console output, which may be empty.
	// Like the methods of [Driver], it sends one request and never retries.
	//
	// If the account does not permit the call, the error is an [*Error] with Lasting
	// set, whose message names the permission. The dispatcher then stops asking.
	ReadConsole(ctx context.Context, req ConsoleRequest) (string, error)
}

// A ConsoleRequest asks for the console output of one instance.
type ConsoleRequest struct {
	Instance string
	// Latest asks for the output up to this moment, which some instance types cannot
	// give. Otherwise the reply may be what the cloud saved at the last change of state.
	Latest bool
}
