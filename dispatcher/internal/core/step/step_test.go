package step_test

import (
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/step"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/worker"
)

func TestTheEarliestWakeUpWins(t *testing.T) {
	s := step.State{Now: coretest.At(0)}
	s.WakeAt(coretest.At(time.Minute))
	s.WakeAt(coretest.At(time.Second))
	s.WakeAt(coretest.At(time.Hour))
	s.WakeAt(time.Time{})
	coretest.Equal(t, "wake-up", s.Out.Wake, coretest.At(time.Second))
}

func TestOnlyADeadlineInTheFutureAsksForAStep(t *testing.T) {
	s := step.State{Now: coretest.At(0)}
	coretest.Equal(t, "now is in the future", s.WakeIfFuture(s.Now), false)
	coretest.Equal(t, "wake-up", s.Out.Wake, time.Time{})

	coretest.Equal(t, "the next instant is in the future", s.WakeIfFuture(coretest.At(time.Nanosecond)), true)
	coretest.Equal(t, "wake-up", s.Out.Wake, coretest.At(time.Nanosecond))
}

func TestTakeStampsTheOutputAndStartsAnEmptyOne(t *testing.T) {
	s := step.State{Now: coretest.At(time.Second)}
	decision := model.Decision{Action: model.ActionLaunch}
	s.Record(decision)
	s.WakeAt(coretest.At(time.Hour))

	out := s.Take()
	coretest.Equal(t, "changes", out.Changes, model.Changes{At: s.Now, Decisions: []model.Decision{decision}})
	coretest.Equal(t, "the next output", s.Out, model.Output{})
}

func TestOrdersGoOnlyToConnectedAgents(t *testing.T) {
	var s step.State
	s.Send(&worker.Node{}, model.Order{Kind: model.OrderStart})
	s.Send(&worker.Node{Session: 7}, model.Order{Kind: model.OrderStop})
	coretest.Equal(t, "orders", s.Out.Effects.Orders, []model.Order{{Session: 7, Kind: model.OrderStop}})
}
