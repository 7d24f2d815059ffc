package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/accounting"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// A UsageQuery asks what was spent in a span of time.
type UsageQuery struct {
	Since, Until time.Time
	Label        string // the key to group work by; empty for its owner
	Owner        string // if set, that owner's work alone
}

// A ledger sums the charges that a query concerns.
type ledger struct {
	UsageQuery
	work  map[string]api.Amount
	other map[model.ChargeKind]api.Amount
}

// Usage counts what is under way too, up to now.
func (s *Store) Usage(ctx context.Context, q UsageQuery, now time.Time) (lines []api.UsageLine, total api.Amount, err error) {
	l := ledger{q, map[string]api.Amount{}, map[model.ChargeKind]api.Amount{}}
	err = s.state.read(ctx, func(t tx) error {
		return cmp.Or(l.addRollups(t), l.addCharges(t), l.addAttempts(t, now), l.addNodes(t, now))
	})
	for name, amount := range l.work {
		lines = append(lines, api.UsageLine{Kind: api.Work, Name: name, Amount: amount})
	}
	slices.SortFunc(lines, func(a, b api.UsageLine) int {
		return cmp.Or(cmp.Compare(b.Cost, a.Cost), cmp.Compare(b.CPUSeconds, a.CPUSeconds), cmp.Compare(a.Name, b.Name))
	})
	lines = append(lines, api.UsageLine{Kind: api.Lost, Amount: l.other[model.ChargeLost]})
	if q.Owner == "" {
		lines = append(lines, api.UsageLine{Kind: api.Booting, Amount: l.other[model.ChargeBooting]})
		nodes, used := l.other[model.ChargeNode], sumOf(lines)
		lines = append(lines, api.UsageLine{Kind: api.Idle, Amount: api.Amount{Cost: max(0, nodes.Cost-used.Cost), CPUSeconds: max(0, nodes.CPUSeconds-used.CPUSeconds)}})
	}
	for i := range lines {
		lines[i].Amount = plus(lines[i].Amount, api.Amount{}) // which rounds it
	}
	return lines, sumOf(lines), err
}

func plus(a, b api.Amount) api.Amount {
	return api.Amount{Cost: roundAmount(a.Cost + b.Cost), CPUSeconds: roundAmount(a.CPUSeconds + b.CPUSeconds)}
}

func sumOf(lines []api.UsageLine) (sum api.Amount) {
	for _, line := range lines {
		sum = plus(sum, line.Amount)
	}
	return sum
}

func (l *ledger) add(charge chargeRow, label string) {
	part := charge.within(nanosOf(l.Since), nanosOf(l.Until))
	if l.Label == "" {
		label = charge.Owner
	}
	switch amount := (api.Amount{Cost: part.Cost, CPUSeconds: part.CPUSeconds}); {
	case l.Owner != "" && l.Owner != charge.Owner, part.Began > part.Ended:
	case charge.Kind == model.ChargeWork:
		l.work[label] = plus(l.work[label], amount)
	default:
		l.other[charge.Kind] = plus(l.other[charge.Kind], amount)
	}
}

// addAll takes a query of the columns of a charge, and a last one that label reads.
func (l *ledger) addAll(t tx, query string, args []any, label func(string) string) error {
	var (
		kind, owner, last string
		began, ended      int64
		cost, seconds     float64
	)
	return scanEach(t.ctx, t, query, args, []any{&kind, &owner, &began, &ended, &cost, &seconds, &last}, func() {
		l.add(chargeRow{Kind: model.ChargeKind(kind), Owner: owner, Began: nanos(began), Ended: nanos(ended), Cost: cost, CPUSeconds: seconds}, label(last))
	})
}

func (l *ledger) addRollups(t tx) error {
	return l.addAll(t, `SELECT kind, owner, began_at, ended_at, cost, cpu_seconds, labels FROM rollups WHERE hour > ? AND hour < ?`,
		[]any{nanosOf(l.Since) - nanos(time.Hour), nanosOf(l.Until)}, func(labels string) string {
			if l.Label == "" {
				return ""
			}
			return decodeJSON[map[string]string](labels)[l.Label]
		})
}

const labelOfGroup = `COALESCE((SELECT value FROM labels l WHERE l.group_id = c.group_id AND l.name || '' = ?), '')`

func (l *ledger) addCharges(t tx) error {
	return l.addAll(t, `SELECT kind, owner, began_at, ended_at, cost, cpu_seconds, `+labelOfGroup+` FROM charges c WHERE ended_at >= ? AND began_at < ?`,
		[]any{l.Label, nanosOf(l.Since), nanosOf(l.Until)}, func(value string) string { return value })
}

func (l *ledger) addLive(c model.Charge, label string) {
	l.add(chargeRow{Kind: c.Kind, Owner: c.Owner, Began: nanosOf(c.Began), Ended: nanosOf(c.Ended), Cost: c.Cost, CPUSeconds: c.CPUSeconds}, label)
}

func (l *ledger) addAttempts(t tx, now time.Time) error {
	rows, err := queryAll[struct {
		Owner, Label string
		CPUs         container.CPUs
		Placed       nanos   `db:"placed_at"`
		Rate         float64 `db:"cost_per_hour"`
	}](t.ctx, t, `SELECT k.owner, k.cpus, placed_at, cost_per_hour, `+labelOfGroup+` AS label
		FROM containers c JOIN classes k ON k.id = c.class_id WHERE c.state IN ('locked', 'running') AND c.placed_at <> 0`, l.Label)
	for _, row := range rows {
		charge := accounting.NewCharge(model.ChargeWork, row.Placed.time(), now, row.CPUs, row.Rate)
		charge.Owner = row.Owner
		l.addLive(charge, row.Label)
	}
	return err
}

func (l *ledger) addNodes(t tx, now time.Time) error {
	rows, err := queryAll[nodeRow](t.ctx, t, selectLiveNodes)
	for _, row := range rows {
		if row.Instance != "" {
			for _, charge := range accounting.NodeCharges(new(row.record()), now) {
				l.addLive(charge, "")
			}
		}
	}
	return err
}
