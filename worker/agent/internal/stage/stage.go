// Package stage brings an attempt's inputs to its node, and takes its outputs away.
//
// All of an attempt's files are in one folder, each at its path in the container.
// A container may leave anything there, so a link in it is followed as the
// container would follow it, with that folder for its root, and only plain files are read.
package stage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/berth-dispatch/berth/lib/storage"
	"github.com/berth-dispatch/berth/lib/wire"
)

const (
	// atOnce is how many transfers one attempt has under way.
	atOnce = 8
	// A record lists so many stored files, and so many warnings.
	mostRecorded = 10_000
	mostWarnings = 100
)

// A Dispatcher is how an attempt reaches [wire.FilesPath].
type Dispatcher struct {
	Reach    func() (client *http.Client, url string, err error) // the one that the agent is using
	Tenure   func() context.Context                              // ends when the agent next loses its dispatcher
	Key      string
	Attempt  wire.Attempt
	Patience time.Duration // for one that is away
}

// An Area is the files of one attempt.
type Area struct {
	*wire.Files
	dispatcher Dispatcher
	storage    *storage.Access
	mounted    *storage.Access // to storage.shared alone
	root       *os.Root
	turns      chan struct{} // one for each transfer under way
	firstPause time.Duration // before a transfer is tried again
	pieceSize  int64

	mu     sync.Mutex
	record wire.Record
}

// New makes the folder. The node's own state is as private as the dispatcher's.
func New(dir, stateDir string, files *wire.Files, dispatcher Dispatcher) (*Area, error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	return &Area{Files: files, dispatcher: dispatcher, root: root,
		storage: storage.New(files.Allow, "", files.Private, stateDir), mounted: storage.New(files.Shared, ""),
		turns: make(chan struct{}, atOnce), firstPause: 250 * time.Millisecond, pieceSize: 64 << 20,
		record: wire.Record{Inputs: make([]wire.Kind, len(files.Inputs)), Outputs: make([]wire.Kind, len(files.Outputs))}}, err
}

// Close leaves the folder as it is.
func (a *Area) Close() error { return a.root.Close() }

// Record returns what has been staged.
func (a *Area) Record() *wire.Record { return &a.record }

// Warn adds to the record.
func (a *Area) Warn(format string, args ...any) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.record.Warnings) < mostWarnings {
		a.record.Warnings = append(a.record.Warnings, fmt.Sprintf(format, args...))
	}
}

// Outside returns where a path of the container is on the node, by its name alone.
func (a *Area) Outside(name string) string { return filepath.Join(a.root.Name(), path.Clean("/"+name)) }

// resolve returns the name in a.root of what a path of the container leads to.
func (a *Area) resolve(name string) (string, error) {
	outside, err := securejoin.SecureJoin(a.root.Name(), name)
	if err != nil {
		return "", err
	}
	return filepath.Rel(a.root.Name(), outside)
}

// stat fails with [fs.ErrNotExist] for any path that leads to nothing.
func (a *Area) stat(name string) (info fs.FileInfo, err error) {
	inside, err := a.resolve(name)
	if err == nil {
		info, err = a.root.Lstat(inside)
	}
	if errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP) {
		err = fs.ErrNotExist
	}
	return info, err
}

// has reports whether anything is at a path, even a link that leads nowhere.
func (a *Area) has(name string) bool {
	folder, err := a.resolve(path.Dir(path.Clean(name)))
	if err == nil {
		_, err = a.root.Lstat(path.Join(folder, path.Base(name)))
	}
	return err == nil
}

// MakeFolder makes a folder, and those above it, for any user that an image may have.
func (a *Area) MakeFolder(name string) error {
	inside, err := a.resolve(name)
	if err != nil {
		return err
	}
	made := ""
	for step := range strings.SplitSeq(inside, "/") {
		made = path.Join(made, step)
		err := a.root.Mkdir(made, 0o777)
		if err == nil {
			err = a.root.Chmod(made, 0o777) // whatever the umask
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// Create makes or empties a plain file, which anyone may change and run.
func (a *Area) Create(name string) (*os.File, error) {
	if err := a.MakeFolder(path.Dir(path.Clean(name))); err != nil {
		return nil, err
	}
	file, err := a.open(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err == nil {
		_ = file.Chmod(0o777) // one that a container made is its own
	}
	return file, err
}

// Open opens a plain file.
func (a *Area) Open(name string) (*os.File, error) { return a.open(name, os.O_RDONLY) }

// open looks before it opens, since even that has an effect on a device or a pipe. No container is running meanwhile.
func (a *Area) open(name string, flag int) (*os.File, error) {
	inside, err := a.resolve(name)
	if err != nil {
		return nil, err
	}
	if info, err := a.root.Lstat(inside); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a plain file", name)
	}
	return a.root.OpenFile(inside, flag, 0o777)
}

// shared returns the location of a file that this node reaches by itself: one that
// the owner may name, and that is within storage.shared even once its links are followed.
func (a *Area) shared(p place) (l storage.Location, ok bool) {
	for _, access := range []*storage.Access{a.mounted, a.storage} {
		var err error
		if l, err = access.Locate(a.Owner, p.url); err == nil {
			l, err = l.Join(p.name)
		}
		if err != nil || !access.Reaches(l) {
			return l, false
		}
	}
	return l, true
}

// A place is a URL of the job, or a name within one.
type place struct{ url, name string }

func (p place) String() string { return storage.Redacted(storage.JoinURL(p.url, p.name)) }

func (p place) isObject() bool { return strings.HasPrefix(p.url, "s3://") }

// A failure is the failure of one input or output.
type failure struct {
	doing string
	err   error
}

func (f *failure) Error() string {
	if onPath, ok := errors.AsType[*fs.PathError](f.err); ok { // the node's own paths mean nothing to a user
		return f.doing + ": " + onPath.Err.Error()
	}
	return f.doing + ": " + f.err.Error()
}

func (f *failure) Unwrap() error { return f.err }

func fault(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return &failure{fmt.Sprintf(format, args...), err}
}
