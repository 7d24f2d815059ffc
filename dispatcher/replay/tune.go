package replay

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
)

// A mean wait is as good as the best if it is within so much of it.
const (
	slackShare   = 0.05
	slackSeconds = 1
)

// bindingShare is the least share of the whole wait that makes a limit bind.
const bindingShare = 0.02

// Advice is what a sweep of a scenario's limits found.
type Advice struct {
	Given    Trial    `json:"given"`
	Trials   []Trial  `json:"trials"`
	Tuned    Trial    `json:"tuned"`
	Binding  *Binding `json:"binding"` // nil if no limit binds
	Settings Settings `json:"settings"`
	Ask      Demand   `json:"ask"`             // what the tuned run took from the cloud
	Stuck    []Cause  `json:"stuck,omitempty"` // why even that did not finish
}

// A Trial is one run of a sweep.
type Trial struct {
	Limit      string  `json:"limit,omitzero"`
	Value      string  `json:"value,omitzero"`
	Chosen     bool    `json:"chosen,omitzero"`
	MeanWait   float64 `json:"mean_wait_seconds"`
	P99Wait    float64 `json:"p99_wait_seconds"`
	Makespan   float64 `json:"makespan_seconds"`
	Cost       float64 `json:"cost"`
	Completed  int     `json:"completed"`
	Unfinished int     `json:"unfinished"`
}

// A Binding is the limit that containers waited for most, as the scenario was given.
type Binding struct {
	Limit   string           `json:"limit"`
	Reason  container.Reason `json:"reason"`
	Seconds float64          `json:"wait_seconds"`
	Share   float64          `json:"share"` // of the whole wait
}

// Settings is the part of berth's settings that a sweep chooses.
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

// A sweep searches from a scenario with every limit lifted, since one limit hides the next.
type sweep struct {
	ctx    context.Context
	seed   uint64
	tuned  Scenario
	report *Report // of tuned
	best   Trial   // with every limit lifted
	trials []Trial
}

// Tune lifts every limit, and then brings each back as near to its given value as
// leaves the wait as good. Last it takes the cheapest idle timeout that does so too.
func (s *Scenario) Tune(ctx context.Context, seed uint64) (*Advice, error) {
	given, err := s.Run(ctx, seed)
	if err != nil {
		return nil, err
	}
	w, limits := sweep{ctx: ctx, seed: seed, tuned: *s}, s.limits()
	for _, limit := range limits {
		limit.values[len(limit.values)-1].apply(&w.tuned)
	}
	if w.report, err = w.tuned.Run(ctx, seed); err != nil {
		return nil, err
	}
	w.best = trialOf(w.report)
	for _, limit := range append(limits, s.idleTimeouts()) {
		if err := w.turn(limit); err != nil {
			return nil, err
		}
	}
	advice := &Advice{Given: trialOf(given), Trials: w.trials, Tuned: trialOf(w.report), Binding: bindingIn(given), Ask: w.report.Demand, Stuck: w.report.Stuck}
	to, from := &advice.Settings, &w.tuned.settings
	to.Cloud.MaxOpsPerSecond, to.Cloud.RateLimits = from.Cloud.MaxOpsPerSecond, from.Cloud.RateLimits
	to.Pool.MaxNodes, to.Pool.IdleTimeout = from.Pool.MaxNodes, from.Pool.IdleTimeout
	to.Pool.MaxCPUs, to.Pool.MaxCostPerHour = from.Pool.MaxCPUs, from.Pool.MaxCostPerHour
	return advice, nil
}

// turn tries a knob's values in order, and leaves it at the one chosen. One is always
// good enough, because the value that it stands at is among them.
func (w *sweep) turn(k knob) error {
	base, chosen := w.tuned, -1
	for _, v := range k.values {
		s := base
		v.apply(&s)
		report, err := s.Run(w.ctx, w.seed)
		if err != nil {
			return err
		}
		t := trialOf(report)
		t.Limit, t.Value = k.name, v.label
		if !v.forShow && t.asGoodAs(w.best) && (chosen < 0 || t.Cost < w.trials[chosen].Cost) {
			chosen, w.tuned, w.report = len(w.trials), s, report
		}
		if w.trials = append(w.trials, t); chosen >= 0 && !k.cheapest {
			break
		}
	}
	w.trials[chosen].Chosen = true
	return nil
}

func trialOf(r *Report) Trial {
	return Trial{MeanWait: r.Waits.Mean, P99Wait: r.Waits.P99, Makespan: r.Makespan, Cost: r.Cost, Completed: r.Completed, Unfinished: r.Unfinished}
}

func (t Trial) asGoodAs(best Trial) bool {
	return t.Completed >= best.Completed && t.Unfinished <= best.Unfinished && t.MeanWait <= best.MeanWait*(1+slackShare)+slackSeconds
}

func bindingIn(r *Report) *Binding {
	rate := rateLimits
	if strings.Contains(r.messages[container.RateLimited], maxOps) {
		rate = maxOps
	}
	limits := []Binding{}
	for code, limit := range map[container.ReasonCode]string{
		container.RateLimited: rate, container.CloudThrottled: accountRates, container.CloudQuota: accountQuota, container.MaxNodes: maxNodes,
		container.MaxCPUs: maxCPUs, container.MaxCost: maxCost, container.OwnerLimit: "an owner's max_cpus",
	} {
		limits = append(limits, Binding{Limit: limit, Reason: container.Reason{Code: code, Message: r.messages[code]}, Seconds: r.Waits.ByReason[code]})
	}
	most := slices.MaxFunc(limits, func(a, b Binding) int {
		return cmp.Or(cmp.Compare(a.Seconds, b.Seconds), cmp.Compare(a.Limit, b.Limit))
	})
	if most.Seconds <= bindingShare*r.Waits.Total {
		return nil
	}
	most.Share = rounded(most.Seconds / r.Waits.Total)
	return &most
}
