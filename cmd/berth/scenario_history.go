package main

// This file reads from a running dispatcher what berth simulate and berth tune need to imitate it.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/replay"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
)

const (
	// earlierContainers is how many containers from before the period are read, so
	// that the replay knows their runtimes as the real dispatcher did.
	earlierContainers = 5000

	// catalogTimeout keeps a dispatcher that cannot be reached from delaying the message that says so.
	catalogTimeout = 10 * time.Second
)

// loadHistory builds a scenario from what the dispatcher has stored.
func (o *scenarioOptions) loadHistory(ctx context.Context) (*replay.Scenario, error) {
	berth, err := newClient()
	if err != nil {
		return nil, err
	}
	history, err := readHistory(ctx, berth, o.since)
	if err != nil {
		return nil, err
	}
	settings, settingsErr := readClusterSettings(ctx, berth)
	history.MinIdle = settings.Pool.MinIdle

	scenario, err := history.Scenario(o.since, o.until)
	if err != nil || o.settingsFile != "" {
		return scenario, err
	}
	if settingsErr == nil {
		settingsErr = scenario.SetClusterSettings(settings)
	}
	if settingsErr != nil {
		return nil, fmt.Errorf("this cluster's own settings cannot be used, so give --config: %w", settingsErr)
	}
	return scenario, nil
}

// readHistory reads the containers that had not ended by since, some earlier ones, and
// whatever else the dispatcher will tell this token about them.
func readHistory(ctx context.Context, berth *client.Client, since time.Time) (*replay.History, error) {
	recent, err := listContainers(ctx, berth, api.Filter{EndedSince: since}, noLimit)
	if err != nil {
		return nil, err
	}
	history := &replay.History{Containers: recent.Containers}
	firstInPeriod := slices.IndexFunc(recent.Containers, func(c api.Container) bool { return !c.SubmittedAt.Before(since) })
	if firstInPeriod < 0 {
		return history, nil
	}

	boundary := recent.Containers[firstInPeriod].ID
	first := max(1, boundary-earlierContainers)
	if first < boundary {
		older, err := listContainers(ctx, berth, api.Filter{First: first, Last: boundary - 1}, noLimit)
		if err != nil {
			return nil, err
		}
		inRecent := func(c api.Container) bool { return c.EndedAt.IsZero() || !c.EndedAt.Before(since) }
		history.Containers = append(slices.DeleteFunc(older.Containers, inRecent), recent.Containers...)
	}

	last := recent.Containers[len(recent.Containers)-1].ID
	history.Timings, err = ifOffered(berth.Timings(ctx, since, first, last))
	if err != nil {
		return nil, err
	}
	history.Catalog, err = ifOffered(berth.Catalog(ctx))
	return history, err
}

// ifOffered returns nil and no error if the dispatcher is too old to have a route, or the token may not use it.
func ifOffered[Reply api.Timings | api.Catalog](reply Reply, err error) (*Reply, error) {
	if hasHTTPStatus(err, http.StatusNotFound) || hasHTTPStatus(err, http.StatusForbidden) {
		return nil, nil
	}
	return &reply, err
}

func hasHTTPStatus(err error, status int) bool {
	problem, ok := errors.AsType[*api.Problem](err)
	return ok && problem.Status == status
}

func readClusterSettings(ctx context.Context, berth *client.Client) (config.Config, error) {
	text, err := berth.AllSettings(ctx)
	if hasHTTPStatus(err, http.StatusBadRequest) {
		text, err = berth.Settings(ctx) // an older dispatcher refuses the parameter
	}
	if err != nil {
		return config.Config{}, err
	}
	settings, err := config.Parse(text)
	if err != nil {
		return config.Config{}, err
	}

	// A dispatcher that has no strategies behaves like the fast one.
	var shown struct{ Pool struct{ Strategy *string } }
	if err := json.Unmarshal(text, &shown); err == nil && shown.Pool.Strategy == nil {
		settings.Pool.Strategy = config.StrategyFast
	}
	return settings, nil
}

// catalogSource returns a function that reads the dispatcher's catalogue. It is
// called only for settings that lack a size or a price.
func catalogSource(ctx context.Context) replay.CatalogSource {
	return func() (api.Catalog, error) {
		berth, err := newClient()
		if err != nil {
			return api.Catalog{}, err
		}
		ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
		defer cancel()

		catalog, err := berth.Catalog(ctx)
		if hasHTTPStatus(err, http.StatusNotFound) {
			return catalog, errors.New("this one is too old to share its catalogue")
		}
		return catalog, err
	}
}
