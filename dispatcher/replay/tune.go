package replay

import (
	"context"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
)

// A mean wait is as good as the best if it exceeds the best by no more than this fraction, plus this many seconds.
const (
	waitToleranceFraction = 0.05
	waitToleranceSeconds  = 1
)

// Advice is the result of [Scenario.Tune].
type Advice struct {
	// Given is the run with the scenario's own settings, Trials is the runs of
	// the search, in order, and Tuned is the run with the advised settings.
	Given  Trial   `json:"given"`
	Trials []Trial `json:"trials"`
	Tuned  Trial   `json:"tuned"`

	// Binding is nil if no limit caused a notable part of the wait in the given run.
	Binding *Binding `json:"binding"`

	// Settings is the advised settings.
	Settings Settings `json:"settings"`

	// Ask is what the tuned run needed from the cloud, and so what to ask the provider for.
	Ask Demand `json:"ask"`

	// Stuck is set if even the tuned run did not finish, and says why.
	Stuck []Cause `json:"stuck,omitempty"`
}

// A Trial summarises one run of the search. Times are in seconds.
type Trial struct {
	// Limit and Value say what the trial changed, and Chosen is true if that
	// value was kept. They are empty in [Advice.Given] and [Advice.Tuned].
	Limit  string `json:"limit,omitzero"`
	Value  string `json:"value,omitzero"`
	Chosen bool   `json:"chosen,omitzero"`

	MeanWait   float64 `json:"mean_wait_seconds"`
	P99Wait    float64 `json:"p99_wait_seconds"`
	Makespan   float64 `json:"makespan_seconds"`
	Cost       float64 `json:"cost"`
	Completed  int     `json:"completed"`
	Unfinished int     `json:"unfinished"`
}

// Settings is the part of berth's settings that [Scenario.Tune] chooses. It has
// the same form as the settings file, so that it can be pasted there.
type Settings struct {
	Cloud struct {
		MaxOpsPerSecond float64           `json:"max_ops_per_second"`
		RateLimits      config.RateLimits `json:"rate_limits"`
	} `json:"cloud"`
	Pool struct {
		MaxNodes       int                `json:"max_nodes"`
		MaxCPUs        container.CPUs     `json:"max_cpus"`
		MaxCostPerHour float64            `json:"max_cost_per_hour"`
		IdleTimeout    container.Duration `json:"idle_timeout"`
	} `json:"pool"`
}

// Tune searches for the lowest limits under which the workload waits about as
// little as it would with no limits.
//
// One limit hides the next: raising pool.max_nodes gains nothing while the quota
// is as tight. So Tune first lifts them all, which gives the best possible wait.
// It then brings each limit back in turn, as close to its given value as it can
// without making the wait worse. Finally it chooses the cheapest
// pool.idle_timeout that also keeps that wait.
func (s *Scenario) Tune(ctx context.Context, seed uint64) (*Advice, error) {
	given, err := s.Run(ctx, seed)
	if err != nil {
		return nil, err
	}

	limits := s.limitKnobs()
	lifted := *s
	for _, limit := range limits {
		limit.lift(&lifted)
	}
	best, err := lifted.Run(ctx, seed)
	if err != nil {
		return nil, err
	}

	t := tuner{seed: seed, best: trialOf(best), tuned: lifted, tunedReport: best}
	for _, k := range append(limits, s.idleTimeoutKnob()) {
		if err := t.chooseValue(ctx, k); err != nil {
			return nil, err
		}
	}

	return &Advice{
		Given:    trialOf(given),
		Trials:   t.trials,
		Tuned:    trialOf(t.tunedReport),
		Binding:  findBindingLimit(given),
		Settings: settingsOf(&t.tuned.settings),
		Ask:      t.tunedReport.Demand,
		Stuck:    t.tunedReport.Stuck,
	}, nil
}

// A tuner holds the state of the search in [Scenario.Tune].
type tuner struct {
	seed uint64
	best Trial // the run with every limit lifted

	// tuned is the scenario with the values chosen so far, and tunedReport is its report.
	tuned       Scenario
	tunedReport *Report

	trials []Trial
}

// chooseValue tries the values of a knob in order, and keeps one in t.tuned.
// Some value is always good enough, because the one that t.tuned has now is among them.
func (t *tuner) chooseValue(ctx context.Context, k knob) error {
	base := t.tuned
	chosen := -1 // an index into t.trials
	for _, value := range k.values {
		scenario := base
		value.apply(&scenario)
		report, err := scenario.Run(ctx, t.seed)
		if err != nil {
			return err
		}

		trial := trialOf(report)
		trial.Limit = k.name
		trial.Value = value.label
		t.trials = append(t.trials, trial)

		if value.forComparison || !trial.isAsGoodAs(t.best) {
			continue
		}
		if chosen < 0 || trial.Cost < t.trials[chosen].Cost {
			chosen = len(t.trials) - 1
			t.tuned = scenario
			t.tunedReport = report
		}
		if !k.chooseCheapest {
			break
		}
	}
	t.trials[chosen].Chosen = true
	return nil
}

func trialOf(r *Report) Trial {
	return Trial{
		MeanWait:   r.Waits.Mean,
		P99Wait:    r.Waits.P99,
		Makespan:   r.Makespan,
		Cost:       r.Cost,
		Completed:  r.Completed,
		Unfinished: r.Unfinished,
	}
}

// isAsGoodAs reports whether the trial gets as much work done as best, with about as short a wait.
func (t Trial) isAsGoodAs(best Trial) bool {
	maxWait := best.MeanWait*(1+waitToleranceFraction) + waitToleranceSeconds
	return t.Completed >= best.Completed && t.Unfinished <= best.Unfinished && t.MeanWait <= maxWait
}

func settingsOf(c *config.Config) Settings {
	var s Settings
	s.Cloud.MaxOpsPerSecond = c.Cloud.MaxOpsPerSecond
	s.Cloud.RateLimits = c.Cloud.RateLimits
	s.Pool.MaxNodes = c.Pool.MaxNodes
	s.Pool.MaxCPUs = c.Pool.MaxCPUs
	s.Pool.MaxCostPerHour = c.Pool.MaxCostPerHour
	s.Pool.IdleTimeout = c.Pool.IdleTimeout
	return s
}
