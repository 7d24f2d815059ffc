package native

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/loop/sampler"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

func (s *server) whoami(c call) error {
	return reply(c, http.StatusOK, api.Caller{Grant: c.caller, Cluster: s.Config.Cluster, Version: s.Version})
}

func (s *server) metrics(c call) error {
	s.Metrics.ServeHTTP(c.w, c.Request)
	return nil
}

// span reads since and until, which are by default so long before until, and now.
func (q *query) span(now time.Time, length time.Duration) (since, until time.Time) {
	until = cmp.Or(q.time("until"), now)
	if since = cmp.Or(q.time("since"), until.Add(-length)); until.Before(since) {
		q.note(document.Errorf("since", "is after until, which is now unless it is given"))
	}
	return since.UTC(), until.UTC()
}

func (s *server) history(c call) error {
	q, now := c.query(), time.Now()
	since, until := q.span(now, time.Hour)
	if err := q.err(); err != nil {
		return err
	}
	history, err := sampler.Read(c.Context(), s.Store, since, until, now)
	if err != nil {
		return err
	}
	if c.caller.Role == api.User {
		for _, sample := range history.Samples {
			clear(sample.Buckets)
		}
	}
	return reply(c, http.StatusOK, history)
}

func (s *server) cloud(c call) error {
	in, shown := c.term.Loop.Inspection(), api.Cloud{Bars: []api.Bar{}}
	for _, level := range in.Buckets {
		shown.Buckets = append(shown.Buckets, api.Bucket(level))
	}
	for _, bar := range in.Backoffs {
		bar.Offerings = append([]string{}, bar.Offerings...)
		shown.Bars = append(shown.Bars, api.Bar(bar))
	}
	return reply(c, http.StatusOK, shown)
}

func (s *server) owners(c call) error {
	owners, weights := []api.Owner{}, 0.0
	for _, view := range c.term.Loop.Inspection().Owners {
		settings := s.Config.Owners[view.Name]
		o := api.Owner{Name: view.Name, Weight: cmp.Or(settings.Weight, 1), MaxCPUs: settings.MaxCPUs,
			CPUs: view.CPUs, RecentCPUs: view.Recent / float64(container.CPU), Waiting: view.Waiting}
		if o.CPUs > 0 || o.Waiting > 0 {
			o.Share, weights = o.Weight, weights+o.Weight
		}
		if c.caller.Role != api.User || c.caller.Owner == o.Name {
			owners = append(owners, o)
		}
	}
	for i := range owners {
		owners[i].Share /= cmp.Or(weights, 1)
	}
	return reply(c, http.StatusOK, api.Owners{Owners: owners})
}

func (s *server) usage(c call) (err error) {
	q, now := c.query(), time.Now()
	usage := api.Usage{By: cmp.Or(q.Get("by"), "owner")}
	usage.Since, usage.Until = q.span(now, 30*24*time.Hour)
	asked := store.UsageQuery{Since: usage.Since, Until: usage.Until}
	if key, ok := strings.CutPrefix(usage.By, "label:"); ok && key != "" {
		asked.Label = key
	} else if usage.By != "owner" {
		q.note(document.Errorf("by", "%q is neither owner nor label:KEY", usage.By))
	}
	q.note(container.CheckName("by", asked.Label))
	if err := q.err(); err != nil {
		return err
	}
	asked.Owner, _ = c.scope("") // it names no other
	if usage.Lines, usage.Total, err = s.Store.Usage(c.Context(), asked, now); err != nil {
		return err
	}
	return reply(c, http.StatusOK, usage)
}
