package nodes

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/lib/wire/socket"
)

const storeRetryInterval = time.Second

// readReports handles the agent's messages until the connection ends. Those that
// need the database get a goroutine in tasks, so that they do not delay the rest.
func (s *session) readReports(ctx context.Context, tasks *errgroup.Group) error {
	for {
		report, err := socket.Read[wire.Report](ctx, s.conn)
		if err != nil {
			return err
		}
		switch {
		case report.Log != "":
			s.replaceLog(report.Log)
		case report.Output != nil:
			tasks.Go(func() error { return s.storeOutput(ctx, report.Attempt, *report.Output) })
		case report.Result != nil && report.Result.Record != nil:
			tasks.Go(func() error { return s.storeRecord(ctx, report) })
		default:
			s.hub.loop.Post(model.Report{Node: s.node, Report: report})
		}
	}
}

// storeOutput stores a chunk of output, and then tells the agent that it need not send it again.
func (s *session) storeOutput(ctx context.Context, attempt wire.Attempt, chunk wire.Chunk) error {
	if chunk.Offset < 0 || len(chunk.Data) > wire.MaxChunk {
		return errors.New("the agent sent a malformed chunk of output")
	}
	err := s.storeWithRetries(ctx, attempt, func() error {
		return s.hub.store.AppendOutput(ctx, attempt, chunk, s.hub.welcome.MaxOutput)
	})
	if err != nil {
		return err
	}
	return socket.Write(ctx, s.conn, wire.Order{Attempt: attempt, Stored: chunk.End()})
}

// storeRecord stores the record that came with a result, and only then gives the
// result to the loop. Whoever sees that the container has ended can then read its record.
func (s *session) storeRecord(ctx context.Context, report wire.Report) error {
	err := s.storeWithRetries(ctx, report.Attempt, func() error {
		return s.hub.store.SaveRecord(ctx, report.Attempt, report.Result.Record)
	})
	if err != nil {
		return err
	}
	s.hub.loop.Post(model.Report{Node: s.node, Report: report})
	return nil
}

// storeWithRetries calls write until it succeeds, for as long as the attempt is on
// this node. If it is not on this node, the data is discarded with no error.
//
// It fails only when ctx ends. Hanging up would not fix the database, and would
// hold up the node's other containers.
func (s *session) storeWithRetries(ctx context.Context, attempt wire.Attempt, write func() error) error {
	for try := 1; s.hasAttempt(attempt); try++ {
		err := write()
		if err == nil {
			return nil
		}
		if try == 1 && ctx.Err() == nil {
			s.hub.log.Error("a container's output cannot be stored; the container will not finish until it is",
				"container", attempt.Container.String(), "error", err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(storeRetryInterval):
		}
	}
	return nil
}
