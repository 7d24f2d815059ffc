package sim

import (
	"context"
	"errors"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// A simStore is what a world needs of the queue.
type simStore interface {
	Lead(context.Context, time.Time) error
	Load(context.Context) (model.Stored, error)
	Commit(context.Context, *model.Changes) error
	Request(context.Context, container.GroupID) (container.Request, error)
	Ancestors(context.Context, model.Selector) ([]model.ParentGroup, error)
}

var errNoStore = errors.New("a world with no store has no past to read")

// A memory stands in for the queue where speed matters. It keeps only the requests, which agents need.
type memory struct {
	requests map[container.GroupID]*container.Request
	used     bool
}

func newMemory() *memory { return &memory{requests: map[container.GroupID]*container.Request{}} }

func (*memory) Lead(context.Context, time.Time) error { return nil }

func (m *memory) Load(context.Context) (model.Stored, error) {
	if m.used {
		return model.Stored{}, errNoStore
	}
	return model.Stored{Term: 1, Pool: worker.Stored{Identity: "simulated"}}, nil
}

func (m *memory) Commit(_ context.Context, changes *model.Changes) error {
	m.used = true
	for i := range changes.Groups {
		m.requests[changes.Groups[i].Group] = changes.Groups[i].Request
	}
	return nil
}

func (m *memory) Request(_ context.Context, group container.GroupID) (container.Request, error) {
	return *m.requests[group], nil
}

func (*memory) Ancestors(_ context.Context, named model.Selector) ([]model.ParentGroup, error) {
	if len(named.IDs)+len(named.Groups) > 0 {
		return nil, errNoStore
	}
	return nil, nil
}
