package loop

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
)

// runEffects lets the outside world see a step. It must be called only after the
// step is committed. Anything slow is started on another goroutine, and posts
// its result back to the loop as an event.
func (l *Loop) runEffects(ctx context.Context, batch []envelope, out *model.Output) {
	l.wakeAt = out.Wake

	// Publish before answering, so that a caller who then asks for the status sees its own change.
	l.summary.Store(new(out.Summary))
	l.publish(Update{
		Measurements: out.Measurements,
		Decisions:    out.Changes.Decisions,
		StepTime:     l.stepTime,
		CommitTime:   l.commitTime,
	})

	for _, order := range out.Effects.Orders {
		l.agents.Send(order)
	}

	l.expectCallersBack(batch)
	for i, e := range batch {
		e.reply(out.Answers[i])
	}

	l.startCloudCalls(ctx, &out.Effects)
	for _, check := range out.Effects.Checks {
		// Run does not wait for these, because a call to a hung file system cannot be interrupted.
		go l.parts.CheckDependencies(ctx, check, l.Post)
	}

	for _, decision := range out.Changes.Decisions {
		l.logDecision(ctx, decision)
	}
	for _, stall := range out.Changes.Recovered {
		l.reportStall(ctx, stall, false)
	}
	for _, stall := range out.Changes.Stalled {
		l.reportStall(ctx, stall, true)
	}
	if l.parts.OnWarning != nil {
		for _, warning := range out.Changes.WarningsCleared {
			l.parts.OnWarning(warning, false)
		}
		for _, warning := range out.Changes.Warned {
			l.parts.OnWarning(warning, true)
		}
	}
}

// startCloudCalls makes each call exactly once. The core has already applied the
// rate limits, and it decides whether to retry when it gets the result.
func (l *Loop) startCloudCalls(ctx context.Context, effects *model.Effects) {
	for _, request := range effects.Launches {
		l.cloudCalls.Go(func() { l.launch(ctx, request) })
	}
	for _, ids := range effects.Terminates {
		l.cloudCalls.Go(func() { l.terminate(ctx, ids) })
	}
	for _, request := range effects.Lists {
		l.cloudCalls.Go(func() { l.list(ctx, request) })
	}
	for _, request := range effects.Consoles {
		l.cloudCalls.Go(func() { l.readConsole(ctx, request) })
	}
	if effects.LookUp {
		l.cloudCalls.Go(func() { l.lookUp(ctx) })
	}
}

func (l *Loop) launch(ctx context.Context, request cloud.LaunchRequest) {
	ctx, cancel := context.WithTimeout(ctx, l.parts.CallTimeout)
	defer cancel()
	instances, err := l.parts.Driver.Launch(ctx, request)
	l.Post(model.Launched{Request: request, Instances: instances, Err: l.describeTimeout(ctx, err)})
}

func (l *Loop) terminate(ctx context.Context, ids []string) {
	ctx, cancel := context.WithTimeout(ctx, l.parts.CallTimeout)
	defer cancel()
	err := l.parts.Driver.Terminate(ctx, ids)
	l.Post(model.Terminated{IDs: ids, Err: l.describeTimeout(ctx, err)})
}

func (l *Loop) list(ctx context.Context, request cloud.ListRequest) {
	ctx, cancel := context.WithTimeout(ctx, l.parts.CallTimeout)
	defer cancel()
	page, err := l.parts.Driver.List(ctx, request)
	l.Post(model.Listed{Request: request, Page: page, Err: l.describeTimeout(ctx, err)})
}

func (l *Loop) readConsole(ctx context.Context, request cloud.ConsoleRequest) {
	reader, ok := l.parts.Driver.(cloud.ConsoleReader)
	if !ok {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, l.parts.CallTimeout)
	defer cancel()
	output, err := reader.ReadConsole(ctx, request)
	l.Post(model.ConsoleRead{Request: request, Output: output, Err: l.describeTimeout(ctx, err)})
}

func (l *Loop) lookUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, l.parts.CallTimeout)
	defer cancel()
	catalog, err := l.parts.Refresher.LookUp(ctx)
	l.Post(model.LookedUp{Catalog: catalog, Err: l.describeTimeout(ctx, err)})
}

// describeTimeout adds the setting's name to the error of a cloud call that ran out of time.
func (l *Loop) describeTimeout(call context.Context, err error) error {
	if err != nil && call.Err() != nil {
		return fmt.Errorf("no reply within cloud.call_timeout (%s): %w", l.parts.CallTimeout, err)
	}
	return err
}

func (l *Loop) logDecision(ctx context.Context, d model.Decision) {
	attrs := []slog.Attr{
		slog.String("action", d.Action),
		slog.String("reason", d.Reason),
		slog.String("message", explain.WithNextTry(d.Message, d.NextTry)),
	}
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
	l.parts.Log.LogAttrs(ctx, slog.LevelInfo, "decision", attrs...)
}

// reportStall tells the operator that a stall has begun, or that it has ended.
func (l *Loop) reportStall(ctx context.Context, stall model.Stall, stalled bool) {
	level := slog.LevelInfo
	message := "no longer stalled"
	if stalled {
		level = slog.LevelWarn
		message = "stalled"
	}
	attributes := []any{
		"reason", stall.Code, "message", stall.Message, "fix", stall.Fix, "since", stall.Since, "count", stall.Count,
	}
	if stall.Private != "" && !stall.FromConsole { // A console may hold secrets, and logs are shipped elsewhere.
		attributes = append(attributes, "detail", stall.Private)
	}
	l.parts.Log.Log(ctx, level, message, attributes...)
	if l.parts.OnStall != nil {
		l.parts.OnStall(stall, stalled)
	}
}
