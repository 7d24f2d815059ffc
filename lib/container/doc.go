// Package container defines the types that every part of berth shares: what a
// container asks for, the states that it passes through, why it waits and how
// it ends.
//
// A user submits a [Request], which makes a group of one or more containers.
// Each container has an [ID] and is in one [State] at a time. While it waits it
// has a [Reason], and once it has ended it has an [Outcome]. Amounts are given as
// [CPUs], [Bytes] and [Duration], which read and write the forms that people
// type, such as 0.5, 4GiB and 2h30m.
//
// The package holds only values and their validation. It reads no clock and does
// no I/O, so the scheduler can use it. To submit a request, see package client.
package container
