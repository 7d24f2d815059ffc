// Package probe checks the files, S3 objects and gates that containers wait for.
// A gate is a program, named in the settings, that says which containers of a
// group may start.
//
// The core decides when to check, and the loop runs each check on a goroutine of
// its own. Each gate, and each S3 entry of storage.allow, has its own limit on
// concurrent checks, and package storage has one for each file system. So one that
// hangs delays only the work that depends on it.
package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/storage"
)

const (
	// maxChecksPerSource is how many checks may use one [source] at a time.
	maxChecksPerSource = 32

	// timeoutGrace is how long a check may take to return after its timeout.
	timeoutGrace = time.Second
)

// A Prober runs dependency checks. It is safe for concurrent use.
type Prober struct {
	Settings config.Dependencies
	Storage  *storage.Access
	// Request reads a group's request, whose name and labels are passed to its gate.
	Request func(context.Context, container.GroupID) (container.Request, error)

	mu           sync.Mutex
	semaphores   map[source]chan struct{}
	failingGates map[string]gateFailure
}

// A source is something that checks can hang on. Exactly one field is set.
type source struct {
	storageRoot string // an entry of storage.allow that is in S3
	gate        string
}

// Check runs one check, and posts its result. Files come first: the gate is asked
// about an index only once that index has all its files.
func (p *Prober) Check(ctx context.Context, check model.DependencyCheck, post func(model.Event)) {
	result := model.DependenciesChecked{Group: check.Group}
	if len(check.ForFiles) > 0 {
		result.Found, result.FilesErr = p.checkFiles(ctx, check, post)
	}

	waitingForGate := slices.Concat(check.ForGate, result.Found)
	if check.Gate != "" && len(waitingForGate) > 0 {
		slices.Sort(waitingForGate)
		result.Opened, result.GateErr = p.runGate(ctx, check, waitingForGate)
		p.recordGateResult(check.Gate, result.GateErr)
	}
	post(result)
}

// checkFiles is [Prober.findFiles] with a timeout.
func (p *Prober) checkFiles(ctx context.Context, check model.DependencyCheck, post func(model.Event)) ([]int, error) {
	timeout := time.Duration(p.Settings.CheckTimeout)
	timeoutErr := fmt.Errorf("there was no answer within dependencies.check_timeout (%s)", p.Settings.CheckTimeout)

	// A call to a hung file system ignores its context, and may never return. Post
	// an early result then, so that users can see why their work is waiting.
	overdue := time.AfterFunc(timeout+timeoutGrace, func() {
		post(model.DependenciesChecked{Group: check.Group, FilesErr: timeoutErr, Overdue: true})
	})
	defer overdue.Stop()

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	found, err := p.findFiles(ctx, check)
	if errors.Is(err, context.DeadlineExceeded) {
		err = timeoutErr
	}
	return found, err
}

// findFiles returns the indexes that have all their files, and the first error
// that it met. An error for some indexes does not hold back the others.
func (p *Prober) findFiles(ctx context.Context, check model.DependencyCheck) (indexes []int, firstErr error) {
	indexes = check.ForFiles
	deadline, _ := ctx.Deadline()
	for i, name := range check.Files {
		if len(indexes) == 0 {
			break
		}
		// A slow name must leave time for the names after it, or no index would ever pass.
		timeout := time.Until(deadline)
		if i < len(check.Files)-1 {
			timeout /= 2
		}
		nameCtx, cancel := context.WithTimeout(ctx, timeout)
		found, err := p.findFile(nameCtx, check.Owner, name, indexes)
		cancel()

		indexes = found
		firstErr = cmp.Or(firstErr, err)
	}
	return indexes, firstErr
}

// findFile returns the indexes for which one file exists. It may return some along with an error.
func (p *Prober) findFile(ctx context.Context, owner, name string, indexes []int) ([]int, error) {
	nameFor := container.Indexed(name)
	toCheck := indexes
	sharedByAll := nameFor(0) == name // it has no {index}
	if sharedByAll {
		toCheck = indexes[:1]
	}

	locations := make([]storage.Location, len(toCheck))
	for i, index := range toCheck {
		location, err := p.Storage.Locate(owner, nameFor(index))
		if err != nil {
			return nil, err
		}
		locations[i] = location
		if location.Bucket != locations[0].Bucket {
			return nil, errors.New("{index} may not be part of a bucket's name")
		}
	}

	// An entry for files can span several file systems, and must not let a hung one hold up the rest.
	if locations[0].Bucket != "" {
		release, err := p.acquire(ctx, source{storageRoot: locations[0].Root})
		if err != nil {
			return nil, err
		}
		defer release()
	}
	exists, err := p.Storage.Exists(ctx, locations)
	if sharedByAll && exists[0] {
		return slices.Clone(indexes), err
	}

	var found []int
	for i, index := range toCheck {
		if exists[i] {
			found = append(found, index)
		}
	}
	return found, err
}

// acquire waits until a source has room for one more check.
func (p *Prober) acquire(ctx context.Context, s source) (release func(), err error) {
	semaphore := p.semaphoreFor(s)
	select {
	case semaphore <- struct{}{}:
		return func() { <-semaphore }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p *Prober) semaphoreFor(s source) chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.semaphores == nil {
		p.semaphores = map[source]chan struct{}{}
	}
	if p.semaphores[s] == nil {
		p.semaphores[s] = make(chan struct{}, maxChecksPerSource)
	}
	return p.semaphores[s]
}
