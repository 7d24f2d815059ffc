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

// BenchmarkLongStall counts the decisions that are stored while 100,000
// identical containers wait an hour for a type that is sold out.
func BenchmarkLongStall(b *testing.B) {
	settings, err := config.Parse([]byte("defaults: {arch: amd64}\n" + oneType))
	if err != nil {
		b.Fatal(err)
	}
	db, err := store.Open(b.Context(), sqlite, b.TempDir())
	if err != nil {
		b.Fatal(err)
	}
	defer db.Close()

	rows := 0
	shortage := &outage{op: cloud.OpLaunch, err: soldOut()}
	w := sim.New(b.Context(), sim.Options{
		Config:   &settings,
		Store:    db,
		CallTime: 300 * time.Millisecond,
		Cloud:    fake.Options{Fault: shortage.fault},
		AfterStep: func(out *model.Output) error {
			rows += len(out.Changes.Decisions)
			return nil
		},
	})
	w.Submit(work(100_000, 1, time.Minute))
	w.RunFor(time.Hour)
	if w.Err() != nil || w.Summary().Reasons[container.CloudCapacity] == 0 {
		b.Fatalf("want a stall for capacity; have %+v (%v)", w.Summary(), w.Err())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(rows), "decision-rows")
}
