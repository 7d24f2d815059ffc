// Package agent is the program that runs on each node. It connects to the
// dispatcher, runs the attempts that it is given, and keeps each attempt's output
// and result until the dispatcher has stored them. Containers therefore keep
// running while no dispatcher is available. Package wire defines the protocol.
//
// # The life of an attempt
//
//  1. An order to start arrives (connection.go), and the attempt gets a goroutine (attempt.go).
//  2. The attempt is recorded in the state folder (state.go), so that it can never start twice.
//  3. A runtime runs it (run.go), as a plain process (process.go) or in a container
//     engine (docker.go). If the job has files, a sequence (sequence.go) fetches the
//     inputs, runs each executor in that way, and stores the outputs. In an engine,
//     the command is started by berth's own init (docker_init.go and package pid1).
//  4. Its output is buffered on disk (spool.go). The output and then the result are
//     sent to the dispatcher (report.go).
//  5. The dispatcher tells the agent to forget it, and its folder is deleted.
//
// The agent reports a result only when it is sure that nothing of the attempt is
// still running, because the dispatcher may then start the container elsewhere. If
// it cannot be sure, it exits without a result.
//
// # Goroutines
//
//   - The caller of [Run] sets the agent up, waits, and shuts it down.
//   - The connection loop (stayConnected) dials one dispatcher after another. It
//     alone uses agent.lastAccepted and agent.options.Size.
//   - Each connection has three goroutines, which end together: one sends pings, one
//     applies orders (receiveOrders), and one sends reports (sendReports).
//   - Each attempt has a goroutine, which owns its task, its running process and its
//     staged files. It starts short-lived goroutines to copy output, send signals and
//     transfer files. It never uses the connection: it updates the attempt and wakes
//     sendReports, so a slow dispatcher cannot block a container.
//   - Each exec session (exec.go) has a connection and goroutines of its own.
//   - Each image pull has a goroutine, which all the attempts that need the image share.
//   - One goroutine watches the disks (disk_watch.go), and ends an attempt that would fill one.
//   - Depending on the options, one goroutine watches for a spot interruption notice,
//     and another prunes images.
//
// # Locks
//
//	agent.mu            the settings, the attempts and their progress, the GPUs, the spot notice
//	spool.mu            one attempt's output file and its offsets
//	peers.mu            the list of dispatchers and their HTTP clients
//	dockerRuntime.mu    the client of the container engine
//	initProgram.mu      the files with which containers run the init
//	processGroup.mu     how far one plain process's stop has got, its known sessions, its exec sessions
//	execSlot.mu         which task one attempt is running
//	puller.mu           the pulls in progress and their status
//	pruner.removalMu    the removal of an image, which no task may start to use meanwhile
//	pruner.mu           which images were pulled, and which are in use
//	diskWatcher.mu      the attempts that use disk space, and how far each has got
//	logins.mu           the credentials for registries
//	folderCache.mu      what is known about the folders in each image
//
// Only three pairs are ever held together: agent.mu is taken before spool.mu and
// diskWatcher.mu, and pruner.removalMu before pruner.mu. Only dockerRuntime.mu and pruner.removalMu are
// held during a call to the container engine, and none during a call to the dispatcher.
package agent
