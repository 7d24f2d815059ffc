package replay

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/lib/container"
)

// Demand is the peak of what a run asked of its cloud. An account needs quotas and API rates at least this high.
type Demand struct {
	Quotas []Quota `json:"peak_vcpus"`
	Rates  []Rate  `json:"api_rates"`
}

// A Quota is the largest number of vCPUs that one family had at once on one market.
type Quota struct {
	Family string         `json:"family"` // "all" for types that have no family
	Market string         `json:"market"` // "on-demand" or "spot"
	VCPUs  container.CPUs `json:"vcpus"`
	// Code is the provider's code for the quota. Only [Advice.Ask] has it, and only if berth knows it.
	Code string `json:"code,omitzero"`
}

// A Rate is the peak use of one rate limit.
type Rate struct {
	Op        string  `json:"op"`         // a key of cloud.rate_limits
	Burst     int     `json:"burst"`      // the tokens taken in the busiest second
	PerSecond float64 `json:"per_second"` // the average over the busiest minute
}

// A quotaKey identifies the quota that a machine counts against.
type quotaKey struct {
	family string
	market string
}

func quotaKeyOf(o *cloud.Offering) quotaKey {
	key := quotaKey{family: cmp.Or(o.Family, "all"), market: "on-demand"}
	if o.Spot {
		key.market = "spot"
	}
	return key
}

// peakCPUs returns the peak use of each quota, sorted by family and market.
func peakCPUs(machines []fake.Machine) []Quota {
	type change struct {
		at    time.Time
		quota quotaKey
		delta container.CPUs
	}
	var changes []change
	for _, m := range machines {
		o := &m.Request.Offering
		changes = append(changes, change{at: m.Launched, quota: quotaKeyOf(o), delta: o.Size.CPUs})
		if !m.Ends.IsZero() {
			changes = append(changes, change{at: m.Ends, quota: quotaKeyOf(o), delta: -o.Size.CPUs})
		}
	}
	// At one moment, ends come before launches, so that a replacement does not count twice.
	slices.SortFunc(changes, func(a, b change) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.delta, b.delta)) })

	inUse := map[quotaKey]container.CPUs{}
	peaks := map[quotaKey]container.CPUs{}
	for _, c := range changes {
		inUse[c.quota] += c.delta
		peaks[c.quota] = max(peaks[c.quota], inUse[c.quota])
	}

	quotas := []Quota{} // An empty list must be [] in JSON, and not null.
	for key, peak := range peaks {
		quotas = append(quotas, Quota{Family: key.family, Market: key.market, VCPUs: peak})
	}
	slices.SortFunc(quotas, func(a, b Quota) int {
		return cmp.Or(cmp.Compare(a.Family, b.Family), cmp.Compare(a.Market, b.Market))
	})
	return quotas
}

// A tokenCount returns how many tokens a call takes from some bucket.
type tokenCount func(*fake.Call) int

// peakRates returns the peak use of each rate limit that the calls of one operation count against.
func peakRates(op cloud.Op, calls []fake.Call) []Rate {
	rates := []Rate{peakRate(string(op), calls, func(*fake.Call) int { return 1 })}
	if op != cloud.OpList {
		rates = append(rates, peakRate(string(op)+"_instances", calls, func(c *fake.Call) int { return c.Count }))
	}
	return rates
}

func peakRate(bucket string, calls []fake.Call, tokens tokenCount) Rate {
	inBusiestMinute := maxTokensInWindow(calls, time.Minute, tokens)
	return Rate{
		Op:        bucket,
		Burst:     maxTokensInWindow(calls, time.Second, tokens),
		PerSecond: rounded(float64(inBusiestMinute) / time.Minute.Seconds()),
	}
}

// maxTokensInWindow slides a window over calls that are in order of time, and
// returns the largest number of tokens that were taken within it.
func maxTokensInWindow(calls []fake.Call, window time.Duration, tokens tokenCount) int {
	var peak, inWindow, oldest int
	for i := range calls {
		inWindow += tokens(&calls[i])
		for calls[i].At.Sub(calls[oldest].At) >= window {
			inWindow -= tokens(&calls[oldest])
			oldest++
		}
		peak = max(peak, inWindow)
	}
	return peak
}
