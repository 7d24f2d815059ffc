package native

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

// moment returns the time that is asked about, or zero for now. One that is yet to come is now.
func (q *query) moment() time.Time {
	if at := q.time("at"); at.Before(time.Now()) {
		return at
	}
	return time.Time{}
}

func (s *server) why(c call) error {
	q := c.query()
	found, err := s.visible(c)
	at := q.moment()
	if err := cmp.Or(err, q.err()); err != nil {
		return err
	}
	why, err := s.Store.Explain(c.Context(), found, at)
	if errors.Is(err, store.ErrNotFound) {
		return document.Errorf("at", "%s did not exist yet; it was submitted at %s", found.ID, found.SubmittedAt.Format("2006-01-02T15:04:05.000Z07:00"))
	}
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, why)
}

func (s *server) whyCluster(c call) error {
	q := c.query()
	at := cmp.Or(q.moment(), time.Now().UTC())
	if err := q.err(); err != nil {
		return err
	}
	past, err := s.Store.Cluster(c.Context(), at)
	if errors.Is(err, store.ErrNotFound) {
		return document.Errorf("at", "history does not go back so far; it begins with the database, and is kept for the retention setting (%s)", s.Config.Retention)
	}
	if err != nil {
		return err
	}
	why := api.ClusterWhy{At: at, Containers: past.Containers, Nodes: nodesOf(&past.Summary), Causes: causesOf(&past),
		Stalls: stallsOf(&past.Summary), Timeline: append([]api.Moment{}, past.Timeline...)}
	for i := range why.Causes {
		if cause := &why.Causes[i]; c.caller.Role == api.User && (cause.Code == container.OwnerLimit || cause.Code == container.Unsatisfiable) {
			cause.Message = "" // it may tell of another owner's work
		}
	}
	return reply(c, http.StatusOK, why)
}

func causesOf(past *store.Past) []api.Cause {
	causes, waiting := []api.Cause{}, 0
	for code, n := range past.Reasons {
		cause := api.Cause{Reason: container.Reason{Code: code}, Count: n, Fix: code.Remedy()}
		if i := slices.IndexFunc(past.Examples, func(r container.Reason) bool { return r.Code == code }); i >= 0 {
			cause.Reason = past.Examples[i]
		}
		causes, waiting = append(causes, cause), waiting+n
	}
	if !past.Down.IsZero() {
		return []api.Cause{{Count: waiting, Fix: container.DispatcherDown.Remedy(), Reason: container.Reason{Code: container.DispatcherDown,
			Message: "no dispatcher is known to have run since " + past.Down.Format(time.RFC3339) + ", and the counts are from then"}}}
	}
	slices.SortFunc(causes, func(a, b api.Cause) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Code, b.Code)) })
	return causes
}

func (s *server) listDecisions(c call) (err error) {
	q := c.query()
	filter := api.DecisionFilter{Since: q.time("since"), Until: q.time("until"), Action: q.Get("action"), Type: q.Get("type"), Reason: q.Get("reason"),
		Container: q.container("container"), Node: q.node()}
	cursor, latest, limit := q.number("cursor"), q.number("latest"), q.limit()
	if filter.Action != "" && !slices.Contains(model.Actions(), filter.Action) {
		q.note(document.Errorf("action", "%q is not an action; write one of %s", filter.Action, strings.Join(model.Actions(), ", ")))
	}
	if !filter.Until.IsZero() && filter.Until.Before(filter.Since) {
		q.note(document.Errorf("until", "is before since; swap them"))
	}
	if err := q.err(); err != nil {
		return err
	}
	if latest > 0 && cursor == 0 {
		if cursor, err = s.Store.BeforeLatest(c.Context(), filter, latest); err != nil {
			return err
		}
	}
	decisions, next, more, err := s.Store.Decisions(c.Context(), filter, cursor, limit)
	if err != nil {
		return err
	}
	page := api.Decisions{Decisions: decisions, TailCursor: strconv.FormatInt(next, 10)}
	if more {
		page.NextCursor = page.TailCursor
	}
	return reply(c, http.StatusOK, page)
}
