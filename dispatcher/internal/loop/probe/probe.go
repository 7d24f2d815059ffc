// Package probe checks the files, objects and gates that containers wait for.
// It works off the loop, and one that is slow or hung delays only those who wait for its like.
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
	// turnsPerSource is how many checks may use one entry of storage.allow, or one
	// gate, at a time. It also bounds the threads that a hung file system can hold.
	turnsPerSource = 32
	// overdueAfter is how long past its deadline a check may take to notice it.
	overdueAfter = time.Second
)

// A Prober makes checks.
type Prober struct {
	Settings config.Dependencies
	Storage  *storage.Access
	Request  func(context.Context, container.GroupID) (container.Request, error)

	turns sync.Map // a semaphore for each source

	mu      sync.Mutex
	failing map[string]gateFailure // by gate
}

// Check makes one check and posts its result. If that is overdue, it posts as much first.
func (p *Prober) Check(ctx context.Context, check model.DependencyCheck, post func(model.Event)) {
	result := model.DependenciesChecked{Group: check.Group}
	if len(check.ForFiles) > 0 {
		timeout := time.Duration(p.Settings.CheckTimeout)
		late := fmt.Errorf("there was no answer within dependencies.check_timeout (%s)", p.Settings.CheckTimeout)
		overdue := time.AfterFunc(timeout+overdueAfter, func() { post(model.DependenciesChecked{Group: check.Group, FilesErr: late, Overdue: true}) })
		timed, cancel := context.WithTimeout(ctx, timeout)
		if result.Found, result.FilesErr = p.findFiles(timed, check); errors.Is(result.FilesErr, context.DeadlineExceeded) {
			result.FilesErr = late
		}
		cancel()
		overdue.Stop()
	}
	if waiting := slices.Sorted(slices.Values(slices.Concat(check.ForGate, result.Found))); check.Gate != "" && len(waiting) > 0 {
		result.Opened, result.GateErr = p.askGate(ctx, check, waiting)
		p.noteGate(check.Gate, result.GateErr)
	}
	post(result)
}

// findFiles returns the indexes that have all their files.
func (p *Prober) findFiles(ctx context.Context, check model.DependencyCheck) (indexes []int, firstErr error) {
	indexes = check.ForFiles
	deadline, _ := ctx.Deadline()
	for i, name := range check.Files {
		if len(indexes) == 0 {
			break
		}
		// A name that is slow leaves half of the time to those that follow it.
		share, cancel := context.WithTimeout(ctx, time.Until(deadline)/time.Duration(min(2, len(check.Files)-i)))
		exists, err := p.exists(share, check.Owner, name, indexes)
		cancel()
		firstErr = cmp.Or(firstErr, err)
		var left []int
		for i, index := range indexes {
			if len(exists) > 0 && exists[min(i, len(exists)-1)] {
				left = append(left, index)
			}
		}
		indexes = left
	}
	return indexes, firstErr
}

// exists answers for each index, or once for all if the name has no {index}.
func (p *Prober) exists(ctx context.Context, owner, name string, indexes []int) ([]bool, error) {
	nameOf := container.Indexed(name)
	if nameOf(0) == name {
		indexes = indexes[:1]
	}
	locations := make([]storage.Location, len(indexes))
	for i, index := range indexes {
		var err error
		if locations[i], err = p.Storage.Locate(owner, nameOf(index)); err != nil {
			return nil, err
		}
		if locations[i].Bucket != locations[0].Bucket {
			return nil, errors.New("{index} may not be part of a bucket's name")
		}
	}
	release, err := p.takeTurn(ctx, "storage "+locations[0].Root)
	if err != nil {
		return nil, err
	}
	defer release()
	return p.Storage.Exists(ctx, locations)
}

func (p *Prober) takeTurn(ctx context.Context, source string) (release func(), err error) {
	stored, _ := p.turns.LoadOrStore(source, make(chan struct{}, turnsPerSource))
	turns := stored.(chan struct{})
	select {
	case turns <- struct{}{}:
		return func() { <-turns }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
