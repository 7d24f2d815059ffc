package workload_test

import (
	"testing"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

func exited(status int) wire.Result { return wire.Result{Ending: wire.Exited, ExitCode: &status} }

func outOfMemory(status int) wire.Result {
	return wire.Result{Ending: wire.OutOfMemory, ExitCode: &status, Message: "it ran out of memory"}
}

func TestWhichEndingsAreRetried(t *testing.T) {
	const gib = container.GiB
	everything := container.Retry{}
	only75 := container.Retry{ExitCodes: []int{75}}
	onlyMemory := container.Retry{MemoryFactor: 1.5}
	both := container.Retry{ExitCodes: []int{75}, MemoryFactor: 2}

	for name, test := range map[string]struct {
		retry      container.Retry
		result     wire.Result
		nextMemory container.Bytes // 0 if it is not retried
	}{
		"any status":                 {everything, exited(1), 4 * gib},
		"any status includes a kill": {everything, outOfMemory(137), 4 * gib},
		"success":                    {everything, exited(0), 0},
		"a timeout":                  {everything, wire.Result{Ending: wire.TimedOut, ExitCode: new(143)}, 0},
		"a missing input":            {everything, wire.Result{Ending: wire.BadInput}, 0},
		"an output that is missing":  {everything, wire.Result{Ending: wire.BadOutput, ExitCode: new(0)}, 0},
		"max is 0":                   {container.Retry{Max: new(0)}, exited(1), 0},
		"a listed status":            {only75, exited(75), 4 * gib},
		"another status":             {only75, exited(1), 0},
		"a kill that is not listed":  {only75, outOfMemory(137), 0},
		"a kill listed as 137":       {container.Retry{ExitCodes: []int{137}}, outOfMemory(1), 4 * gib},
		"a kill":                     {onlyMemory, outOfMemory(137), 6 * gib},
		"too small to start":         {onlyMemory, wire.Result{Ending: wire.OutOfMemory}, 6 * gib},
		"exit 137 is not a kill":     {onlyMemory, exited(137), 0},
		"a status keeps its memory":  {both, exited(75), 4 * gib},
		"a kill with both":           {both, outOfMemory(1), 8 * gib},
	} {
		t.Run(name, func(t *testing.T) {
			f, node := runningFixture(t, container.Request{Retry: &test.retry})
			f.report(node, attempt(1, 1), test.result)
			var nextMemory container.Bytes
			for _, class := range f.work.Queues.Snapshot() {
				nextMemory = class.Needs.Memory
			}
			coretest.Equal(t, "memory of the next attempt", nextMemory, test.nextMemory)
		})
	}
}

func TestRetriesAndNodeFaultsAreCountedApart(t *testing.T) {
	f, node := runningFixture(t, container.Request{MaxAttempts: 2, Retry: &container.Retry{Max: new(2)}})
	for i, result := range []wire.Result{exited(1), {Ending: wire.Interrupted}, exited(2)} {
		f.report(node, attempt(1, i+1), result)
		f.wantChanges("c-1 queued")
		f.work.Attempts.Begin(1, node)
		f.Step.Take()
	}

	f.report(node, attempt(1, 4), wire.Result{Ending: wire.Exited, ExitCode: new(3), Message: "it exited with status 3"})
	last := f.wantChanges("c-1 failed (exit)").Changes.Transitions[0]
	coretest.Equal(t, "message", last.Outcome.Message, "it exited with status 3; it has had all its retries (retry.max is 2)")

	var charges []model.ChargeKind
	for _, ended := range f.accounts.ended {
		charges = append(charges, ended.Kind)
	}
	coretest.Equal(t, "charges", charges,
		[]model.ChargeKind{model.ChargeWork, model.ChargeLost, model.ChargeWork, model.ChargeWork})
}

func TestACancelledContainerIsNotRetried(t *testing.T) {
	f, node := runningFixture(t, container.Request{Retry: &container.Retry{}})
	f.change(model.Cancel, 1)
	f.Step.Take()
	f.report(node, attempt(1, 1), exited(143))
	f.wantChanges("c-1 cancelled (cancelled)")
}
