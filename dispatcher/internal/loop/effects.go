package loop

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
)

// deliver does what follows from a step that is committed.
func (l *Loop) deliver(ctx context.Context, batch []envelope, out *model.Output) {
	l.wake = out.Wake
	l.summary.Store(new(out.Summary))
	l.publish(Turn{Tally: out.Measurements, Decisions: out.Changes.Decisions, Pass: l.passCost, Commit: l.commitCost})
	for _, order := range out.Effects.Orders {
		l.agents.Send(order)
	}
	l.noteCrowd(batch)
	for i, e := range batch {
		e.reply(out.Answers[i])
	}
	l.callCloud(ctx, &out.Effects)
	for _, check := range out.Effects.Checks {
		go l.Check(ctx, check, l.Post) // nothing waits for it, since a hung file system cannot be interrupted
	}
	for _, d := range out.Changes.Decisions {
		l.logDecision(ctx, d)
	}
	l.announce(ctx, out.Changes.Recovered, false)
	l.announce(ctx, out.Changes.Stalled, true)
}

func (l *Loop) callCloud(ctx context.Context, effects *model.Effects) {
	for _, req := range effects.Launches {
		l.calls.Go(func() {
			instances, err := within(ctx, l, func(ctx context.Context) ([]cloud.Instance, error) { return l.Driver.Launch(ctx, req) })
			l.Post(model.Launched{Request: req, Instances: instances, Err: err})
		})
	}
	for _, ids := range effects.Terminates {
		l.calls.Go(func() {
			_, err := within(ctx, l, func(ctx context.Context) (struct{}, error) { return struct{}{}, l.Driver.Terminate(ctx, ids) })
			l.Post(model.Terminated{IDs: ids, Err: err})
		})
	}
	for _, req := range effects.Lists {
		l.calls.Go(func() {
			page, err := within(ctx, l, func(ctx context.Context) (cloud.Page, error) { return l.Driver.List(ctx, req) })
			l.Post(model.Listed{Request: req, Page: page, Err: err})
		})
	}
	if effects.LookUp {
		l.calls.Go(func() {
			catalog, err := within(ctx, l, l.Surveyor.LookUp)
			l.Post(model.LookedUp{Catalog: catalog, Err: err})
		})
	}
}

// within makes one cloud call, under cloud.call_timeout.
func within[T any](ctx context.Context, l *Loop, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, l.CallTimeout)
	defer cancel()
	result, err := call(ctx)
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("no reply within cloud.call_timeout (%s): %w", l.CallTimeout, err)
	}
	return result, err
}

func (l *Loop) logDecision(ctx context.Context, d model.Decision) {
	attrs := []slog.Attr{slog.String("action", d.Action), slog.String("reason", d.Reason), slog.String("message", d.Message)}
	if d.Node != 0 {
		attrs = append(attrs, slog.String("node", d.Node.String()))
	}
	if d.Type != "" {
		attrs = append(attrs, slog.String("type", d.Type))
	}
	if d.Count != 0 {
		attrs = append(attrs, slog.Int("count", d.Count))
	}
	if d.First != 0 {
		attrs = append(attrs, slog.String("first", d.First.String()), slog.String("last", d.Last.String()))
	}
	l.Log.LogAttrs(ctx, slog.LevelInfo, "decision", attrs...)
}

// announce tells of stalls that have begun, or ended.
func (l *Loop) announce(ctx context.Context, stalls []model.Stall, stalled bool) {
	level, message := slog.LevelInfo, "no longer stalled"
	if stalled {
		level, message = slog.LevelWarn, "stalled"
	}
	for _, s := range stalls {
		l.Log.Log(ctx, level, message, "reason", s.Code, "message", s.Message, "fix", s.Fix, "since", s.Since)
		if l.Tell != nil {
			l.Tell(s, stalled)
		}
	}
}
