package replay

import (
	"cmp"
	"context"
	"math"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/drivers"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// A mean wait is as good as the best if it exceeds the best by no more than this fraction, plus this many seconds.
const (
	waitToleranceFraction = 0.05
	waitToleranceSeconds  = 1
)

// minSaving is the fraction of the cost that another pool.idle_timeout must save to be advised.
const minSaving = 0.05

// Advice is the result of [Scenario.Tune].
type Advice struct {
	// Given is the run with the scenario's own settings, Trials is the runs of
	// the search, in order, and Tuned is the run with the advised settings.
	Given  Trial   `json:"given"`
	Trials []Trial `json:"trials"`
	Tuned  Trial   `json:"tuned"`

	// Binding is nil if no limit caused a notable part of the wait in the given run.
	Binding *Binding `json:"binding"`

	// Strategies has a run for each pool.strategy, with the advised limits and the
	// given pool.idle_timeout. The given strategy is marked as chosen, because only
	// the operator can say what a shorter wait is worth.
	Strategies []Trial `json:"strategies"`

	// Settings has the value of every setting that was tuned, and Changes has those
	// that differ from the given ones. Paste Changes: Settings always has a
	// pool.idle_timeout, even if that is best left to the strategy.
	Settings Settings `json:"settings"`
	Changes  Changes  `json:"changes"`

	// Actual is the real run, if the scenario is a replay of history.
	Actual *Actual `json:"actual,omitempty"`

	// Ask is what the tuned run needed from the cloud, and so what to ask the provider for.
	// If the search raised the account's quota, the largest quota here is the value that it chose.
	Ask Demand `json:"ask"`
	// Provider is the company to ask, such as "AWS". It is empty if the driver has none.
	Provider string `json:"provider,omitzero"`
	// Region is where to ask for the quotas. It is empty if the settings name none.
	Region string `json:"region,omitzero"`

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
// the same form as the settings file.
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

// raiseLargestQuota raises the quota with the highest peak to the value that the search
// chose. Only that value was tried: a quota that equals the peak may make work wait.
func raiseLargestQuota(quotas []Quota, chosen container.CPUs) {
	var largest *Quota
	for i := range quotas {
		if largest == nil || quotas[i].VCPUs > largest.VCPUs {
			largest = &quotas[i]
		}
	}
	if largest != nil {
		largest.VCPUs = max(largest.VCPUs, chosen)
	}
}

// Tune searches for the lowest limits under which the workload waits about as
// little as it would with no limits.
//
// One limit hides the next: raising pool.max_nodes gains nothing while the quota
// is as tight. So Tune first lifts them all, which gives the best possible wait.
// It then brings each limit back in turn, as close to its given value as it can
// without making the wait worse. It changes pool.idle_timeout only if another
// value keeps that wait and is clearly cheaper. Finally it compares the strategies.
func (s *Scenario) Tune(ctx context.Context, seed uint64) (*Advice, error) {
	if err := s.checkBootTime(); err != nil {
		return nil, err
	}
	learned, err := s.learn(ctx, seed)
	if err != nil {
		return nil, err
	}
	t := tuner{seed: seed, learned: learned}
	given, err := t.run(ctx, s)
	if err != nil {
		return nil, err
	}

	limits := s.limitKnobs()
	lifted := *s
	for _, limit := range limits {
		limit.lift(&lifted)
	}
	best, err := t.run(ctx, &lifted)
	if err != nil {
		return nil, err
	}

	t.best = trialOf(best)
	t.tuned = lifted
	t.tunedReport = best
	for _, k := range append(limits, s.idleTimeoutKnob()) {
		if err := t.chooseValue(ctx, k); err != nil {
			return nil, err
		}
	}

	strategies, err := t.compareStrategies(ctx, &s.settings.Pool)
	if err != nil {
		return nil, err
	}

	driver := drivers.Named(s.settings.Cloud.Driver)
	ask := t.tunedReport.Demand
	for i, quota := range ask.Quotas {
		ask.Quotas[i].Code = driver.QuotaCode(quota.Family, quota.Market == "spot")
	}
	if chosen := t.tuned.cloud.Quota; chosen > s.givenQuota() {
		raiseLargestQuota(ask.Quotas, chosen)
	}

	return &Advice{
		Given:      trialOf(given),
		Trials:     t.trials,
		Tuned:      trialOf(t.tunedReport),
		Binding:    findBindingLimit(given),
		Settings:   settingsOf(&t.tuned.settings),
		Strategies: strategies,
		Changes:    changesBetween(&s.settings, &t.tuned.settings),
		Actual:     given.Actual,
		Ask:        ask,
		Provider:   driver.Provider,
		Region:     s.settings.Cloud.EC2.Region,
		Stuck:      t.tunedReport.Stuck,
	}, nil
}

// A tuner holds the state of the search in [Scenario.Tune].
type tuner struct {
	seed    uint64
	learned model.Learned // what every run starts with
	best    Trial         // the run with every limit lifted

	// tuned is the scenario with the values chosen so far, and tunedReport is its report.
	tuned       Scenario
	tunedReport *Report

	trials []Trial
}

func (t *tuner) run(ctx context.Context, s *Scenario) (*Report, error) {
	return newRun(s, t.seed).play(ctx, t.seed, t.learned)
}

// compareStrategies runs the tuned scenario under each strategy. It goes back to
// the given idle timeout, since a fixed one hides much of the difference between them.
func (t *tuner) compareStrategies(ctx context.Context, given *config.Pool) ([]Trial, error) {
	var trials []Trial
	for _, strategy := range []string{config.StrategyFast, config.StrategyBalanced, config.StrategyCheap} {
		scenario := t.tuned
		scenario.settings.Pool.Strategy = strategy
		scenario.settings.Pool.IdleTimeout = given.IdleTimeout
		scenario.settings.Pool.IdleTimeoutGiven = given.IdleTimeoutGiven
		report, err := t.run(ctx, &scenario)
		if err != nil {
			return nil, err
		}

		trial := trialOf(report)
		trial.Limit = "pool.strategy"
		trial.Value = strategy
		trial.Chosen = strategy == cmp.Or(given.Strategy, config.StrategyBalanced)
		trials = append(trials, trial)
	}
	return trials, nil
}

// chooseValue tries the values of a knob in order, and keeps one in t.tuned.
// Some value is always good enough, because the one that t.tuned has now is among them.
func (t *tuner) chooseValue(ctx context.Context, k knob) error {
	base := t.tuned
	chosen := -1 // an index into t.trials
	costToBeat := math.Inf(1)
	for _, value := range k.values {
		scenario := base
		value.apply(&scenario)
		report, err := t.run(ctx, &scenario)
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
		cost := trial.Cost
		if value.isGiven {
			cost *= 1 - minSaving
		}
		if cost < costToBeat || cost == costToBeat && value.isGiven {
			costToBeat = cost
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
