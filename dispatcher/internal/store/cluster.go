package store

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// The cluster's story goes back so many turns, and shows so many of the launches among them.
const (
	mostTurns           = 30
	mostClusterLaunches = 30
)

func summaryAt(t tx, at nanos) (model.Summary, error) {
	rows, err := all[string](t.ctx, t, `SELECT summary FROM summaries WHERE at <= ? ORDER BY at DESC LIMIT 1`, at)
	return firstOf[model.Summary](rows), err
}

// Past is the cluster at one moment, and what led up to it.
type Past struct {
	model.Summary           // as last stored
	Down          time.Time // since when no dispatcher is known to have run; zero if one did
	Timeline      []api.Moment
}

// Cluster tells the cluster's story up to a moment, from history alone. It
// fails with ErrNotFound if history does not go back so far.
func (s *Store) Cluster(ctx context.Context, at time.Time) (past Past, err error) {
	until := nanosOf(at)
	err = s.state.read(ctx, func(t tx) error {
		if past.Summary, err = summaryAt(t, until); err != nil || past.Containers == nil {
			return cmp.Or(err, ErrNotFound)
		}
		turns, err := all[struct {
			At      nanos
			Summary string
		}](ctx, t, `SELECT at, summary FROM summaries WHERE turn AND at <= ? ORDER BY at DESC LIMIT ?`, until, mostTurns)
		since := until
		for _, turn := range turns {
			summary := firstOf[model.Summary]([]string{turn.Summary})
			since, past.Timeline = turn.At, append(past.Timeline, turnOf(turn.At.time(), &summary))
		}
		return cmp.Or(err, past.addOutages(t, since, until), past.addLaunches(t, since, until))
	})
	return past, err
}

func turnOf(at time.Time, s *model.Summary) api.Moment {
	m, causes := api.Moment{At: at, Message: "nothing waits"}, s.Causes()
	if len(causes) == 0 {
		return m
	}
	var parts []string
	for _, code := range slices.Sorted(maps.Keys(s.Reasons)) {
		parts = append(parts, fmt.Sprintf("%d %s", s.Reasons[code], code))
	}
	m.Reason = slices.MaxFunc(causes, func(a, b container.ReasonCode) int { return s.Reasons[a] - s.Reasons[b] })
	m.Message = "waiting: " + cmp.Or(strings.Join(parts, ", "), "none")
	for _, stall := range s.Stalls {
		m.Message += "; stalled: " + stall.Message
	}
	return m
}

// addOutages also puts the timeline in order, and gives each spell its length.
func (p *Past) addOutages(t tx, since, until nanos) error {
	outages, err := all[outageRow](t.ctx, t, `SELECT began_at, ended_at FROM outages
		WHERE ended_at > ? AND began_at < ? AND began_at < ended_at ORDER BY term DESC LIMIT ?`, since, until, mostTurns)
	for _, o := range outages {
		p.Timeline = append(p.Timeline, api.Moment{At: (o.Began + 1).time(), Reason: container.DispatcherDown, Message: "no dispatcher is known to have run"})
		if o.Ended > until {
			p.Down = o.Began.time()
			continue
		}
		then, readErr := summaryAt(t, o.Ended)
		back := turnOf(o.Ended.time(), &then)
		back.Message = "a dispatcher started; " + back.Message
		p.Timeline, err = append(p.Timeline, back), cmp.Or(err, readErr)
	}
	slices.SortStableFunc(p.Timeline, byTime)
	for i, end := len(p.Timeline)-1, until.time(); i >= 0; i-- {
		m := &p.Timeline[i]
		m.Seconds, end = end.Sub(m.At).Seconds(), m.At
	}
	return err
}

func (p *Past) addLaunches(t tx, since, until nanos) error {
	rows, err := latestLaunches(t, since, until, mostClusterLaunches)
	for _, row := range rows {
		p.Timeline = slices.Insert(p.Timeline, 0, api.Moment{At: row.At.time(), Action: row.Action, Message: row.Message})
	}
	slices.SortStableFunc(p.Timeline, byTime)
	return err
}

func byTime(a, b api.Moment) int { return a.At.Compare(b.At) }

// Summary returns queue against nodes, as the leader last stored it.
func (s *Store) Summary(ctx context.Context) (summary model.Summary, err error) {
	err = s.state.read(ctx, func(t tx) (err error) {
		summary, err = summaryAt(t, forever)
		return err
	})
	return summary, err
}

// Stalls returns the latest of those that overlap a span of time, in order.
func (s *Store) Stalls(ctx context.Context, since, until time.Time) ([]api.PastStall, error) {
	const most = 1000
	rows, err := all[struct {
		outageRow
		reasonRow
	}](ctx, s.state.reader, `SELECT * FROM stalls WHERE began_at < ? AND (ended_at = 0 OR ended_at > ?) ORDER BY began_at DESC LIMIT ?`, nanosOf(until), nanosOf(since), most)
	stalls := make([]api.PastStall, len(rows))
	for i, row := range rows {
		stalls[len(rows)-1-i] = api.PastStall{Reason: row.reason(), Since: row.Began.time(), Until: row.Ended.time()}
	}
	return stalls, err
}
