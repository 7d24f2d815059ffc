package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/internal/protocol/capability"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

const (
	// networkDelay is how long a message takes between the dispatcher and an agent.
	networkDelay = time.Millisecond
	// reconnectDelay is how long an agent waits before it tries to connect again.
	reconnectDelay = time.Second
)

// A Run is one start of a container's process, as its machine saw it. Tests
// compare runs with what the dispatcher believes.
type Run struct {
	wire.Attempt
	Machine string
	Started time.Time
	Ended   time.Time // zero while it runs

	phase  wire.Report  // the last report from before its start
	result *wire.Result // nil while it runs, and if the machine was powered off under it
}

// An agent behaves towards the dispatcher as the real agent on one machine would.
type agent struct {
	world   *World
	machine fake.Machine
	size    container.Resources // what it reports in its hello

	session int64            // 0 while it has no connection
	node    container.NodeID // 0 from each hello until the dispatcher has accepted it
	runs    []*Run           // those that the dispatcher has not told it to forget
	images  map[string]bool  // those that it has pulled

	capabilities capability.Set // those in its last hello
	missing      []wire.MissingFolder

	reclaimAt  time.Time // when the cloud will take the machine back; zero without a notice
	cutOff     bool
	poweredOff bool
}

func (a *agent) powerOff() {
	a.poweredOff = true
	a.disconnect()
	for _, run := range a.runs {
		if run.Ended.IsZero() {
			run.Ended = a.world.now
		}
	}
}

// connect opens a session and sends a hello. It keeps trying while the dispatcher cannot be reached.
func (a *agent) connect() {
	w := a.world
	if a.poweredOff {
		return
	}
	if a.cutOff || w.core == nil || w.stopped || w.refusesAgents {
		w.after(reconnectDelay, a.connect)
		return
	}

	w.lastSession++
	session := w.lastSession
	w.agentBySession[session] = a
	a.session = session
	a.node = 0
	a.capabilities = a.installedCapabilities()
	w.deliverAfter(networkDelay, model.Hello{Session: session, Hello: a.hello()}, func(answer model.Answer) {
		a.handleHelloAnswer(session, answer)
	})
}

func (a *agent) hello() wire.Hello {
	join, err := wire.ParseJoin(a.machine.Request.Join)
	a.world.stopIfError(err)
	hello := wire.Hello{
		Version:  wire.Version,
		Instance: a.machine.ID,
		Secret:   join.Secret,
		Key:      "key of " + a.machine.ID,
		Size:     a.size,

		Capabilities: a.capabilities.Names(),
		Folders:      a.folders(),
	}
	for _, run := range a.runs {
		hello.Attempts = append(hello.Attempts, run.Attempt)
	}
	return hello
}

func (a *agent) handleHelloAnswer(session int64, answer model.Answer) {
	switch {
	case a.session != session:
		// The connection broke while the hello was on its way. Only now is it
		// known which node the dispatcher has to be told about.
		a.send(model.Disconnected{Node: answer.Node, Session: session, Heard: a.world.now})
	case answer.Err != nil:
		a.disconnect()
	default:
		// Earlier reports may have been lost, so everything is reported again.
		a.node = answer.Node
		a.reportReclaim()
		for _, run := range a.runs {
			a.reportRun(run)
		}
	}
}

// disconnect breaks the connection, if there is one, and schedules the next try.
func (a *agent) disconnect() {
	if a.session == 0 {
		return
	}
	a.send(model.Disconnected{Node: a.node, Session: a.session, Heard: a.world.now})
	delete(a.world.agentBySession, a.session)
	a.session = 0
	a.world.after(reconnectDelay, a.connect)
}

func (a *agent) send(event model.Event) { a.world.deliverAfter(networkDelay, event, nil) }

// report drops the report unless the dispatcher has accepted the current connection.
func (a *agent) report(report wire.Report) {
	if a.session != 0 && a.node != 0 {
		a.send(model.Report{Node: a.node, Report: report})
	}
}

func (a *agent) reportReclaim() {
	if !a.reclaimAt.IsZero() {
		a.report(wire.Report{Reclaim: a.reclaimAt})
	}
}

func (a *agent) reportRun(run *Run) {
	report := run.phase
	report.Attempt = run.Attempt
	report.Started = run.Started
	report.Result = run.result
	a.report(report)
}

// handleOrder ignores an order that is already carried out, because the dispatcher may repeat one.
func (a *agent) handleOrder(order model.Order) {
	i := slices.IndexFunc(a.runs, func(run *Run) bool { return run.Attempt == order.Attempt })
	known := i >= 0
	switch {
	case order.Kind == model.OrderHangUp:
		a.disconnect()
	case order.Kind == model.OrderStart && !known:
		a.startRun(order)
	case order.Kind == model.OrderStop && known:
		a.finishRun(a.runs[i], wire.Result{Ending: wire.Stopped})
	case order.Kind == model.OrderForget && known:
		a.runs = slices.Delete(a.runs, i, i+1)
	}
}

func (a *agent) startRun(order model.Order) {
	w := a.world
	run := &Run{Attempt: order.Attempt, Machine: a.machine.ID}
	a.runs = append(a.runs, run)
	if w.options.Broken != nil && w.options.Broken(a.machine) {
		a.finishRun(run, wire.Result{Ending: wire.NodeFailed, Message: "the machine is broken"})
		return
	}
	request, err := w.store.Request(w.ctx, order.Group)
	if err != nil {
		w.stopIfError(err)
		return
	}
	request.Resources = order.Resources
	if needed := request.Needs().Capabilities; !a.capabilities.Has(needed) {
		w.stopIfError(fmt.Errorf("%s needs %s, which the agent of %s would ignore", run.Attempt, needed, run.Machine))
	}
	if a.lacksMount(&request) {
		a.finishRun(run, wire.Result{Ending: wire.MountMissing})
		return
	}
	a.pullAndStart(run, request.Image, func() { a.startProcess(run, &request) })
}

func (a *agent) startProcess(run *Run, request *container.Request) {
	w := a.world
	w.stopIfError(w.checkNotDuplicate(run))
	duration, err := runDuration(request)
	w.stopIfError(err)

	run.Started = w.now
	w.Runs = append(w.Runs, run)
	w.runsByContainer[run.Container] = append(w.runsByContainer[run.Container], run)
	a.reportRun(run)

	result := wire.Result{Ending: wire.Exited, ExitCode: new(0)}
	if w.options.MemoryNeed != nil && w.options.MemoryNeed(request) > request.Resources.Memory {
		result = wire.Result{Ending: wire.OutOfMemory, Message: "it ran out of memory"}
	}
	w.after(duration, func() { a.finishRun(run, result) })
}

func (a *agent) finishRun(run *Run, result wire.Result) {
	if !run.Ended.IsZero() {
		return
	}
	run.Ended = a.world.now
	result.Started = run.Started
	result.Ended = run.Ended
	run.result = &result
	a.reportRun(run)
}

// checkNotDuplicate checks two of berth's promises at every start: an attempt
// starts at most once, and two attempts of a container never run together.
func (w *World) checkNotDuplicate(run *Run) error {
	for _, earlier := range w.runsByContainer[run.Container] {
		if earlier.Attempt == run.Attempt || earlier.Ended.IsZero() {
			return fmt.Errorf("%s is starting on %s, but %s has already started on %s",
				run.Attempt, run.Machine, earlier.Attempt, earlier.Machine)
		}
	}
	return nil
}

// runDuration reads the seconds from a request's command, "sleep SECONDS".
func runDuration(request *container.Request) (time.Duration, error) {
	seconds := request.Command[len(request.Command)-1]
	return time.ParseDuration(seconds + "s")
}
