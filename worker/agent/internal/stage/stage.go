// Package stage fetches an attempt's inputs to its node, and stores its outputs afterwards.
//
// All of an attempt's files live in one folder, its [Area], each at the path that
// it has in the container. The agent uses an Area in this order:
//
//  1. [Area.FetchInputs] downloads the inputs.
//  2. For each executor that runs in a container, [Area.NewView] works out what to mount
//     and what to copy. [View.Collect] then copies out what the mounts did not cover,
//     and [View.Release] undoes what was done for that container.
//  3. [Area.StoreOutputs] uploads the outputs.
//
// A container can leave anything in the folder, so its contents are not trusted.
// A symbolic link is resolved as if the folder were the root of the file system,
// which keeps it from reaching the node's own files. Only regular files are read.
//
// Data travels by one of four routes, depending on its URL. A file on the
// dispatcher's machine is relayed by the dispatcher (dispatcher.go). A file on a
// shared file system is copied directly (shared.go). An S3 object is transferred
// with URLs that the dispatcher signs (s3.go). A web URL is downloaded directly
// (web.go). Inputs of all four pass through the node's cache (cached.go), and those
// that are read-only are mounted from it (read_only.go).
package stage

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/storage"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/cache"
)

const (
	// maxTransfers is how many transfers one attempt runs at a time.
	maxTransfers = 8

	// These limits keep a record small enough to send in one message.
	maxRecordedFiles = 10_000
	maxWarnings      = 100

	defaultRetryDelay = 250 * time.Millisecond
	defaultPartBytes  = 64 << 20
)

// An Area is the folder that holds one attempt's files.
//
// It belongs to the attempt's goroutine, which calls one method at a time.
// FetchInputs and StoreOutputs start goroutines for their transfers, and wait for
// them before they return. The exception is a cancelled copy on a shared file system.
type Area struct {
	files      *wire.Files
	dispatcher Dispatcher
	root       *os.Root

	// isNextflow is set for a task from Nextflow, whose patterns follow Java's rules.
	isNextflow bool

	// allowed enforces storage.allow when the node reaches storage directly.
	allowed *storage.Access
	// shared matches only the locations in storage.shared.
	shared *storage.Access

	// cache is nil if inputs are not cached.
	cache    *cache.Session
	readOnly readOnlyFiles

	// transferSlots is a semaphore with one element for each running transfer. It
	// limits the total, since files run concurrently and so do the parts of each file.
	transferSlots chan struct{}

	// executors holds the commands that will use the area.
	executors []container.Executor

	// The next three fields are what one executor's [View] leaves for those after it.

	// mirrors has the target of each link that was copied from an image. See links.go.
	mirrors map[string]string
	// earlierUsers is the set of user IDs to which files have been given.
	earlierUsers map[int]bool
	// seededOutputs holds the paths that were copied from an image, and are part of an output.
	seededOutputs pathSet

	// closedFolders holds the input folders that have their source's mode, until [Area.openInputFolders] is called.
	closedFolders []string

	// Tests lower these values.
	streamIdleTimeout time.Duration
	retryDelay        time.Duration
	partBytes         int64

	// mu guards record.Stored and record.Warnings while transfers are running. The
	// elements of record.Inputs and record.Outputs need no lock, since each has one writer.
	mu     sync.Mutex
	record wire.Record
}

// New creates the folder dir and returns it as an Area. stateDir is the agent's
// state folder. Like the dispatcher's, it is off limits to the job's URLs.
func New(dir, stateDir string, files *wire.Files, dispatcher Dispatcher) (*Area, error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}

	const noRegion = "" // A node never calls S3's API with credentials of its own.
	return &Area{
		files:         files,
		dispatcher:    dispatcher,
		root:          root,
		allowed:       storage.New(files.Allow, noRegion, files.Private, stateDir),
		shared:        storage.New(files.Shared, noRegion),
		transferSlots: make(chan struct{}, maxTransfers),
		mirrors:       map[string]string{},
		earlierUsers:  map[int]bool{},
		seededOutputs: pathSet{},
		retryDelay:    defaultRetryDelay,
		partBytes:     defaultPartBytes,

		streamIdleTimeout: defaultStreamIdleTimeout,

		record: wire.Record{
			Inputs:  make([]wire.Kind, len(files.Inputs)),
			Outputs: make([]wire.Kind, len(files.Outputs)),
		},
	}, nil
}

// SetExecutors says which commands will use the area. It must be called before [Area.FetchInputs].
func (a *Area) SetExecutors(executors []container.Executor) {
	a.executors = executors
	a.isNextflow = len(a.nextflowWorkdirs()) > 0
}

// Close releases the area's handle on its folder. It does not delete any files.
func (a *Area) Close() error {
	return a.root.Close()
}

// Record returns the record of what has been fetched and stored. The caller may add to it.
func (a *Area) Record() *wire.Record {
	return &a.record
}

// Warnf adds a warning to the record, unless the record already has the maximum number.
func (a *Area) Warnf(format string, args ...any) {
	a.mu.Lock()
	defer a.mu.Unlock()

	if len(a.record.Warnings) < maxWarnings {
		a.record.Warnings = append(a.record.Warnings, fmt.Sprintf(format, args...))
	}
}

// A remotePath identifies a file or folder in storage.
type remotePath struct {
	// url is the URL of one of the job's inputs or outputs.
	url string
	// name is a path relative to url. It is empty for the URL itself.
	name string
}

// String returns the full URL with any credentials removed, for use in messages.
func (p remotePath) String() string {
	return storage.Redacted(storage.JoinURL(p.url, p.name))
}

func (p remotePath) isS3() bool {
	return storage.IsS3(p.url)
}
