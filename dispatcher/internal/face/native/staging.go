package native

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"sync/atomic"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
	"github.com/berth-dispatch/berth/lib/storage"
)

const (
	// measurePatience is how long a submission waits to learn the size of its inputs.
	measurePatience = 3 * time.Second
	measuresAtOnce  = 16
)

// checkStaging refuses the inputs and outputs that a request may not name.
func (s *server) checkStaging(r *container.Request) *document.Error {
	for _, index := range []int{r.FirstIndex, r.FirstIndex + r.Count - 1}[:min(r.Count, 2)] {
		inputs, outputs := r.FilesAt(index)
		for i, in := range inputs {
			if err := s.checkInput(r.Owner, in); err != nil {
				return document.Errorf(fmt.Sprintf("inputs[%d].url", i), "%v", err)
			}
		}
		for i, out := range outputs {
			_, err := s.Storage.Locate(r.Owner, out.URL)
			if storage.IsWeb(out.URL) {
				err = errors.New("the web is only read; name a file or an s3:// URL within storage.allow")
			}
			if err != nil {
				return document.Errorf(fmt.Sprintf("outputs[%d].url", i), "%v", err)
			}
			if out.PathPrefix != "" && !doublestar.ValidatePattern(storage.Pattern(out)) {
				return document.Errorf(fmt.Sprintf("outputs[%d].path", i), "%q is not a pattern; close each [ and {, or put a backslash before it", out.Path)
			}
		}
	}
	return nil
}

func (s *server) checkInput(owner string, in container.Input) (err error) {
	switch {
	case in.Content != nil:
	case storage.IsWeb(in.URL):
		err = s.Storage.CheckWeb(owner, in.URL)
	default:
		_, err = s.Storage.Locate(owner, in.URL)
	}
	return err
}

// reserveForInputs raises the disk of each request to hold the inputs of its first container.
// One that cannot be measured, or not in time, counts for nothing: it may be there by the time that it is needed.
func (s *server) reserveForInputs(ctx context.Context, requests []container.Request) {
	if !slices.ContainsFunc(requests, func(r container.Request) bool { return len(r.Inputs) > 0 }) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, measurePatience)
	defer cancel()
	sizes, turns := make([]atomic.Int64, len(requests)), make(chan struct{}, measuresAtOnce)
	takeTurn := func() bool {
		select {
		case turns <- struct{}{}:
			return true
		case <-ctx.Done():
			return false
		}
	}
	for i := range requests {
		owner := requests[i].Owner
		inputs, _ := requests[i].FilesAt(requests[i].FirstIndex)
		for _, in := range inputs {
			if in.Content != nil {
				sizes[i].Add(int64(len(*in.Content)))
			} else if takeTurn() {
				go func() { // it may outlive the call, since a hung file system cannot be interrupted
					size, _ := s.Storage.Size(ctx, owner, in.URL)
					sizes[i].Add(size)
					<-turns
				}()
			}
		}
	}
	// Holding every turn means that every measurement has ended.
	for taken := 0; taken < measuresAtOnce && takeTurn(); taken++ {
	}
	for i := range requests {
		disk := &requests[i].Resources.Disk
		*disk = max(*disk, roundedUp(sizes[i].Load()))
	}
}

// roundedUp adds at most an eighth, so that work of nearly one size is of one class.
func roundedUp(size int64) container.Bytes {
	unit := max(int64(container.MiB), 1<<bits.Len64(uint64(size))>>4)
	return container.Bytes((size + unit - 1) / unit * unit)
}
