package sim_test

import (
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/container"
)

// BenchmarkLongStall counts the decisions that are stored in an hour in which 100,000 like containers wait for a sold-out type.
func BenchmarkLongStall(b *testing.B) {
	settings, err := config.Parse([]byte("defaults: {arch: amd64}\n" + oneType))
	if err != nil {
		b.Fatal(err)
	}
	store, err := store.Open(b.Context(), "", b.TempDir())
	if err != nil {
		b.Fatal(err)
	}
	defer store.Close()
	rows := 0
	w := sim.New(b.Context(), sim.Options{Config: &settings, Store: store, CallTime: 300 * time.Millisecond,
		Cloud: fake.Options{Fault: func(call fake.Call) error {
			if call.Op == cloud.OpLaunch {
				return soldOut()
			}
			return nil
		}},
		AfterStep: func(out *model.Output) error {
			rows += len(out.Changes.Decisions)
			return nil
		}})
	w.Submit(work(100_000, 1, time.Minute))
	if w.RunFor(time.Hour); w.Err() != nil || w.Summary().Reasons[container.CloudCapacity] == 0 {
		b.Fatalf("%v, with %+v", w.Err(), w.Summary())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(rows), "decision-rows")
}
