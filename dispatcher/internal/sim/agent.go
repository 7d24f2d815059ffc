package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

const redialTime = time.Second

// A Run is one start of a container's process, as its machine saw it.
type Run struct {
	wire.Attempt
	Machine string
	Started time.Time
	Ended   time.Time // zero while it runs

	result *wire.Result
}

// An agent speaks for one machine as the real one would.
type agent struct {
	w       *World
	machine fake.Machine
	size    container.Resources
	node    container.NodeID
	session int64 // 0 while it has no connection
	runs    []*Run
	reclaim time.Time // when the cloud has said it will take the machine back
	cutOff  bool
	off     bool
}

// followCloud gives new machines their agents, and powers off those that are ending.
func (w *World) followCloud() {
	for _, m := range w.Cloud.News() {
		if w.agentOf[m.ID] == nil {
			w.boot(m, w.options.BootTime(m))
		}
		if a := w.agentOf[m.ID]; !m.Ends.Equal(a.machine.Ends) {
			a.machine = m
			w.after(m.Ends.Sub(w.now), a.powerOff)
		}
	}
}

func (w *World) boot(m fake.Machine, bootTime time.Duration) {
	a := &agent{w: w, machine: m, size: m.Request.Offering.Size}
	a.size.Memory -= container.Bytes(float64(a.size.Memory) * w.options.Config.Pool.MemoryOverhead)
	w.agents, w.agentOf[m.ID] = append(w.agents, a), a
	w.after(bootTime, a.dial)
}

// Kill makes a machine vanish.
func (w *World) Kill(machine string) {
	w.Cloud.Kill(machine, "")
	w.followCloud()
}

// Reclaim gives a machine its notice, and makes it vanish after so long.
func (w *World) Reclaim(machine string, notice time.Duration) {
	for _, a := range w.agents {
		if a.machine.ID == machine {
			a.reclaim = w.now.Add(notice)
			a.warn()
			w.after(notice, func() { w.Kill(machine) })
		}
	}
}

// CutOff takes a machine off the network for a while. Its containers run on.
func (w *World) CutOff(machine string, d time.Duration) {
	for _, a := range w.agents {
		if a.machine.ID == machine && !a.cutOff {
			a.cutOff = true
			a.hangUp()
			w.after(d, func() { a.cutOff = false })
		}
	}
}

func (a *agent) powerOff() {
	a.off = true
	a.hangUp()
	for _, run := range a.runs {
		if run.Ended.IsZero() {
			run.Ended = a.w.now
		}
	}
}

func (a *agent) dial() {
	w := a.w
	if a.off {
		return
	}
	if a.cutOff || w.core == nil {
		w.after(redialTime, a.dial)
		return
	}
	join, err := wire.ParseJoin(a.machine.Request.Join)
	w.fail(err)
	w.lastSession++
	session := w.lastSession
	a.session, w.sessions[session] = session, a
	hello := wire.Hello{Version: wire.Version, Instance: a.machine.ID, Secret: join.Secret, Key: "key of " + a.machine.ID, Size: a.size}
	for _, run := range a.runs {
		hello.Attempts = append(hello.Attempts, run.Attempt)
	}
	a.node = 0
	w.post(messageTime, model.Hello{Session: session, Hello: hello}, func(answer model.Answer) { a.greeted(session, answer) })
}

func (a *agent) greeted(session int64, answer model.Answer) {
	switch {
	case a.session != session: // it broke meanwhile
		a.w.post(messageTime, model.Disconnected{Node: answer.Node, Session: session, Heard: a.w.now}, nil)
	case answer.Err != nil:
		a.hangUp()
	default:
		a.node = answer.Node
		a.warn()
		for _, run := range a.runs {
			a.report(run)
		}
	}
}

func (a *agent) hangUp() {
	if a.session == 0 {
		return
	}
	a.w.post(messageTime, model.Disconnected{Node: a.node, Session: a.session, Heard: a.w.now}, nil)
	delete(a.w.sessions, a.session)
	a.session = 0
	a.w.after(redialTime, a.dial)
}

func (a *agent) warn() {
	if a.session != 0 && a.node != 0 && !a.reclaim.IsZero() {
		a.w.post(messageTime, model.Report{Node: a.node, Report: wire.Report{Reclaim: a.reclaim}}, nil)
	}
}

func (a *agent) report(run *Run) {
	if a.session != 0 && a.node != 0 {
		a.w.post(messageTime, model.Report{Node: a.node, Report: wire.Report{Attempt: run.Attempt, Started: run.Started, Result: run.result}}, nil)
	}
}

func (a *agent) obey(order model.Order) {
	i := slices.IndexFunc(a.runs, func(run *Run) bool { return run.Attempt == order.Attempt })
	switch {
	case order.Kind == model.OrderHangUp:
		a.hangUp()
	case order.Kind == model.OrderStart && i < 0:
		a.start(order)
	case order.Kind == model.OrderStop && i >= 0:
		a.end(a.runs[i], wire.Result{Ending: wire.Stopped})
	case order.Kind == model.OrderForget && i >= 0:
		a.runs = slices.Delete(a.runs, i, i+1)
	}
}

func (a *agent) start(order model.Order) {
	w, run := a.w, &Run{Attempt: order.Attempt, Machine: a.machine.ID}
	a.runs = append(a.runs, run)
	if w.options.Broken != nil && w.options.Broken(a.machine) {
		a.end(run, wire.Result{Ending: wire.NodeFailed, Message: "the machine is broken"})
		return
	}
	for _, other := range w.runsOf[run.Container] {
		if other.Attempt == run.Attempt || other.Ended.IsZero() {
			w.fail(fmt.Errorf("%s starts on %s, and %s has started on %s", run.Attempt, run.Machine, other.Attempt, other.Machine))
		}
	}
	length, err := w.lengthOf(order.Group)
	w.fail(err)
	run.Started, w.Runs = w.now, append(w.Runs, run)
	w.runsOf[run.Container] = append(w.runsOf[run.Container], run)
	a.report(run)
	w.after(length, func() { a.end(run, wire.Result{Ending: wire.Exited, ExitCode: new(0)}) })
}

func (w *World) lengthOf(group container.GroupID) (time.Duration, error) {
	request, err := w.store.Request(w.ctx, group)
	if err != nil {
		return 0, err
	}
	return time.ParseDuration(request.Command[len(request.Command)-1] + "s")
}

func (a *agent) end(run *Run, result wire.Result) {
	if run.Ended.IsZero() {
		result.Started, result.Ended = run.Started, a.w.now
		run.Ended, run.result = a.w.now, &result
		a.report(run)
	}
}
