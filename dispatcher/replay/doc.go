// Package replay runs a workload through the real dispatcher core on virtual
// time, and reports how long it waited and what it cost. It is the engine of
// "berth simulate" and "berth tune". Nothing in it reaches a cloud.
//
// A [Scenario] comes from one of three sources: a scenario file
// ([ParseScenario]), a public trace ([ReadTrace]), or a cluster's own history
// ([History.Scenario]). Each source is turned into the same list of jobs.
//
// [Scenario.Run] plays the part of the clients and of bad luck: it submits the
// jobs to a simulated cluster from package sim, injects the scenario's faults,
// and watches every step to build a [Report]. [Scenario.Tune] repeats that under
// different limits, and returns [Advice].
//
// Throughout the package, a time.Duration that names a moment counts from the
// start of the run.
package replay
