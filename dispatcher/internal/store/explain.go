package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// mostLaunches is how many of the latest launches and replies a timeline shows.
const mostLaunches = 200

// Explain is [Store.Why] with the length of each wait, the types that were
// ruled out, the launches that might have served, and what would end the wait.
func (s *Store) Explain(ctx context.Context, c api.Container, at time.Time) (api.Why, error) {
	why, err := s.Why(ctx, c.ID, at)
	if err != nil {
		return why, err
	}
	at = cmp.Or(at, time.Now())
	why.Reason.Reason, why.Fix, why.Waited = why.Reason.For(c.Index), why.Reason.Code.Remedy(), map[container.ReasonCode]float64{}
	for i := range why.Timeline {
		m, until := &why.Timeline[i], at
		if m.Message = (container.Reason{Code: m.Reason, Message: m.Message}).For(c.Index).Message; i+1 < len(why.Timeline) {
			until = why.Timeline[i+1].At
		}
		if m.Reason != "" {
			m.Seconds = max(0, until.Sub(m.At).Seconds())
			why.Waited[m.Reason] += m.Seconds
		}
	}
	if n := len(why.Timeline); why.Reason.Code == "" {
		at = why.Timeline[n-1].At
	}
	return why, s.state.read(ctx, func(t tx) error {
		menu, err := menuAt(t, nanosOf(at))
		why.RuledOut = ruleOut(menu, container.Needs{Resources: c.Resources, Arch: c.Arch, Spot: c.Spot})
		return cmp.Or(err, addLaunches(t, &why, at))
	})
}

func menuAt(t tx, at nanos) ([]model.UsableSize, error) {
	rows, err := all[string](t.ctx, t, `SELECT types FROM menus WHERE at <= ? ORDER BY at DESC LIMIT 1`, at)
	return firstOf[[]model.UsableSize](rows), err
}

// firstOf reads a row of JSON. History that is missing or damaged is left empty, and stops nothing.
func firstOf[T any](rows []string) T {
	var column fromJSON[T]
	if len(rows) > 0 {
		_ = column.Scan(rows[0]) // it never fails
	}
	return column.value
}

func ruleOut(menu []model.UsableSize, needs container.Needs) (out []api.RuledOut) {
	for _, fit := range menu {
		if why := misfit(fit, needs); why != "" {
			out = append(out, api.RuledOut{Type: fit.Type, Message: why})
		}
	}
	return out
}

func misfit(fit model.UsableSize, needs container.Needs) string {
	const lacks = "it has %v of the %v %s needed"
	switch size := fit.Size; {
	case fit.Arch != needs.Arch:
		return fmt.Sprintf("it is %s, not %s", fit.Arch, needs.Arch)
	case size.GPUs < needs.GPUs:
		return fmt.Sprintf(lacks, size.GPUs, needs.GPUs, "GPUs")
	case size.CPUs < needs.CPUs:
		return fmt.Sprintf(lacks, size.CPUs, needs.CPUs, "CPUs")
	case size.Memory < needs.Memory:
		return fmt.Sprintf(lacks, size.Memory.Rounded(), needs.Memory, "of memory")
	case size.Disk < needs.Disk:
		return fmt.Sprintf(lacks, size.Disk.Rounded(), needs.Disk, "of disk")
	case !fit.OnDemand && !needs.Spot:
		return "it is offered only on spot"
	default:
		return ""
	}
}

// addLaunches puts in the timeline the launches of types that fit, from the times when the container
// was locked. A lock binds no node, so any of them might have served it.
func addLaunches(t tx, why *api.Why, until time.Time) error {
	rows, err := latestLaunches(t, nanosOf(why.Timeline[0].At), nanosOf(until), rowsPerPage)
	awaitsNode := func(m api.Moment) bool { return m.State == container.Locked && m.Reason != container.Starting }
	story, added := slices.Clone(why.Timeline), 0
	for _, row := range rows {
		// A decision comes before the waits of its own step.
		at := row.At.time()
		i, _ := slices.BinarySearchFunc(story, at, func(m api.Moment, at time.Time) int { return m.At.Compare(at) })
		for i < len(story) && story[i].Reason == "" && story[i].At.Equal(at) {
			i++
		}
		concerned := i > 0 && awaitsNode(story[i-1]) || i < len(story) && story[i].At.Equal(at) && awaitsNode(story[i])
		if !concerned || slices.ContainsFunc(why.RuledOut, func(r api.RuledOut) bool { return r.Type == row.Type }) {
			continue
		}
		why.Timeline = slices.Insert(why.Timeline, i, api.Moment{At: at, State: container.Locked, Action: row.Action, Message: row.Message})
		if added++; added == mostLaunches {
			break
		}
	}
	return err
}
