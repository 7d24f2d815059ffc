package nodes

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/lib/wire/socket"
)

const (
	// tasksPerSession bounds the goroutines of a session, most of which store output.
	tasksPerSession = 1024
	outputRetry     = time.Second
)

// A session is one connection of one agent.
type session struct {
	*Hub
	id     int64
	node   container.NodeID
	conn   *socket.Conn
	hangUp context.CancelFunc

	ordered  chan struct{} // holds a signal while outbox may not be empty
	mu       sync.Mutex
	outbox   []model.Order
	attempts map[wire.Attempt]bool // those whose output this node may write

	// The request last read, since a node often gets several of one group. Only sendOrders uses these.
	group   container.GroupID
	request container.Request
}

func (s *session) enqueue(order model.Order) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch order.Kind {
	case model.OrderHangUp:
		s.hangUp()
	case model.OrderStart:
		s.attempts[order.Attempt] = true
	case model.OrderForget:
		delete(s.attempts, order.Attempt)
	case model.OrderStop:
	}
	s.outbox = append(s.outbox, order)
	s.nudge()
}

func (s *session) nudge() {
	select {
	case s.ordered <- struct{}{}:
	default:
	}
}

func (s *session) takeOrders() []model.Order {
	s.mu.Lock()
	defer s.mu.Unlock()
	orders := s.outbox
	s.outbox = nil
	return orders
}

func (s *session) runs(a wire.Attempt) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.attempts[a]
}

// serve welcomes an agent that the loop has admitted, and returns when the connection ends.
func (s *session) serve(ctx context.Context, admitted model.Answer) error {
	s.mu.Lock()
	for _, a := range admitted.Attempts {
		s.attempts[a] = true
	}
	s.mu.Unlock()
	welcome := s.settings
	s.node, welcome.Node, welcome.Term = admitted.Node, admitted.Node, admitted.Term
	s.conn.Trust()
	if err := socket.Write(ctx, s.conn, wire.Order{Welcome: &welcome}); err != nil {
		return err
	}
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.SetLimit(tasksPerSession)
	tasks.Go(func() error { return s.conn.KeepAlive(ctx, time.Duration(welcome.Heartbeat)) })
	tasks.Go(func() error { return s.sendOrders(ctx) })
	tasks.Go(func() error { return s.readReports(ctx, tasks) })
	return tasks.Wait()
}

func (s *session) readReports(ctx context.Context, tasks *errgroup.Group) error {
	for {
		report, err := socket.Read[wire.Report](ctx, s.conn)
		switch {
		case err != nil:
			return err
		case report.Output != nil:
			tasks.Go(func() error { return s.storeOutput(ctx, report.Attempt, *report.Output) })
		case report.Result != nil && report.Result.Record != nil:
			tasks.Go(func() error { return s.storeRecord(ctx, report) })
		default:
			s.loop.Post(model.Report{Node: s.node, Report: report})
		}
	}
}

func (s *session) storeOutput(ctx context.Context, a wire.Attempt, chunk wire.Chunk) error {
	if chunk.Offset < 0 || len(chunk.Data) > wire.MaxChunk {
		return errors.New("the agent sent a malformed piece of output")
	}
	if err := s.insist(ctx, a, func() error { return s.store.AppendOutput(ctx, a, chunk, s.settings.MaxOutput) }); err != nil {
		return err
	}
	return socket.Write(ctx, s.conn, wire.Order{Attempt: a, Stored: chunk.End()})
}

// storeRecord passes a result on to the loop once its record is stored.
func (s *session) storeRecord(ctx context.Context, report wire.Report) error {
	err := s.insist(ctx, report.Attempt, func() error { return s.store.KeepRecord(ctx, report.Attempt, report.Result.Record) })
	if err == nil {
		s.loop.Post(model.Report{Node: s.node, Report: report})
	}
	return err
}

// insist stores something of an attempt, for as long as this node runs it.
// Hanging up would not mend the database, and would hold up the node's other containers.
func (s *session) insist(ctx context.Context, a wire.Attempt, store func() error) error {
	for try := 0; s.runs(a); try++ {
		err := store()
		if err == nil {
			break
		}
		if try == 0 && ctx.Err() == nil {
			s.log.Error("output cannot be stored; its container ends only once it is", "container", a.Container.String(), "error", err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(outputRetry):
		}
	}
	return nil
}

func (s *session) sendOrders(ctx context.Context) error {
	for told := (*[]wire.Peer)(nil); ; {
		if peers := s.peers.Load(); peers != told && len(*peers) > 0 {
			if told = peers; socket.Write(ctx, s.conn, wire.Order{Peers: *peers}) != nil {
				return errors.New("the agent could not be told of the dispatchers")
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.ordered:
		}
		for _, order := range s.takeOrders() {
			if err := s.send(ctx, order); err != nil {
				return err
			}
		}
	}
}

func (s *session) send(ctx context.Context, order model.Order) error {
	message := wire.Order{Attempt: order.Attempt, Stop: order.Kind == model.OrderStop, Forget: order.Kind == model.OrderForget}
	if order.Kind == model.OrderStart {
		job, err := s.job(ctx, order)
		if errors.Is(err, store.ErrDamaged) {
			s.loop.Post(model.RequestUnreadable{Node: s.node, Attempt: order.Attempt, Err: err})
			return nil
		}
		if err != nil {
			return err
		}
		message.Start = job
	}
	return socket.Write(ctx, s.conn, message)
}

// job reads what a start is to run. The loop does not keep it in memory.
func (s *session) job(ctx context.Context, order model.Order) (*wire.Job, error) {
	if s.group != order.Group {
		request, err := s.store.Request(ctx, order.Group)
		if err != nil {
			return nil, err
		}
		s.group, s.request = order.Group, request
	}
	r := &s.request
	job := &wire.Job{Index: r.FirstIndex + order.Offset, Image: r.Image, Command: r.Command, Env: r.Env,
		Workdir: r.Workdir, Resources: r.Resources, Timeout: r.Timeout, Executors: r.Executors}
	if len(r.Inputs)+len(r.Outputs)+len(r.Volumes)+len(r.Executors) > 0 {
		job.Files = new(s.rules)
		job.Files.Owner, job.Files.Volumes = r.Owner, r.Volumes
		job.Files.Inputs, job.Files.Outputs = r.FilesAt(job.Index)
	}
	return job, nil
}
