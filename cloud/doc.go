// Package cloud defines what berth needs from a cloud provider:
//
//   - a [Driver], which launches, lists and terminates instances;
//   - a [Catalog] of each [Offering] that can be launched, with its size and price;
//   - an [Error] type that tells the dispatcher how to respond to a failed call;
//   - a [Limiter], which holds the rate limits that every call must pass.
//
// The package reads no clock and does no I/O. The drivers are in its
// subpackages: ec2 launches real machines, local runs agents as processes on
// this machine, and fake is an in-memory cloud for tests and simulations.
//
// # Writing a driver
//
// A driver only translates. The dispatcher does all the retrying, batching,
// rate limiting and bookkeeping. The local driver is the shortest example, and
// ec2 is the complete one.
//
// A driver must do five things:
//
//  1. Implement the three methods of [Driver]. Turn off the retries of the
//     cloud's SDK, because they would bypass the rate limits.
//  2. Start "berth agent --instance-id ID" on each instance, with
//     [LaunchRequest.Join] in the environment variable BERTH_JOIN. The agent
//     then connects to the dispatcher by itself.
//  3. Return an [*Error] when the cloud refuses a call, with the [Class] and
//     [Scope] that the cloud's error code implies. Return any other error when
//     the call may have taken effect, as after a timeout.
//  4. Provide a [Catalog]. If the settings give the size and price of every
//     instance type, [Offerings] builds the list from them.
//  5. Return its [Capabilities] from a function named Capabilities. The zero value
//     describes an ordinary cloud of virtual machines.
//
// The rest is optional:
//
//   - Implement [CatalogRefresher] if sizes or prices must be looked up in the cloud,
//     and let checkInstanceTypes in package config accept types that have only a name.
//   - Implement [ConsoleReader], so that users learn why a node did not boot.
//   - Fill in [Instance.Note] and [Instance.Refusal], so that users learn why an instance died.
//   - Fill in [Error.Culprits], so that an instance with termination protection does not delay others.
//   - Honour [ListRequest.Only], which makes listings of a large pool cheaper.
//   - Report a list of [Finding] values for "berth cloud check", as the ec2 driver's Check does.
//
// To make the driver selectable, add its name, settings, defaults and checks to
// package config. Then add a case to Named in dispatcher/internal/drivers, and a
// case to driverNamed in package dispatcher, which opens the driver.
//
// # Testing a driver
//
// Package cloudtest checks the contract of [Driver]. Run it against an emulator
// or a fake of the cloud's API:
//
//	func TestDriver(t *testing.T) {
//		cloudtest.Run(t, func(t *testing.T) cloudtest.Subject {
//			endpoint := startEmptyCloud(t)
//			return cloudtest.Subject{
//				Open:     func() cloud.Driver { return mycloud.New(endpoint) },
//				Offering: cloud.Offering{Type: "small"},
//				Pass:     time.Sleep,
//			}
//		})
//	}
//
// The suite cannot make a cloud refuse a call, so test separately how the
// driver classifies the cloud's error codes.
package cloud
