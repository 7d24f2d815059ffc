package replay

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/lib/container"
)

// Demand is the most that a run asked of its cloud.
type Demand struct {
	Quotas []Quota `json:"peak_vcpus"`
	Rates  []Rate  `json:"api_rates"`
}

// A Quota is the most vCPUs that one family had at once on one market.
type Quota struct {
	Family string         `json:"family"`
	Market string         `json:"market"`
	VCPUs  container.CPUs `json:"vcpus"`
}

// A Rate is the most tokens that were taken from one bucket.
type Rate struct {
	Op        string  `json:"op"`         // a key of cloud.rate_limits
	Burst     int     `json:"burst"`      // in one second
	PerSecond float64 `json:"per_second"` // over the busiest minute
}

func peakCPUs(machines []fake.Machine) []Quota {
	type change struct {
		at   time.Time
		by   container.CPUs
		kind Quota
	}
	var changes []change
	for _, m := range machines {
		o := m.Request.Offering
		kind := Quota{Family: cmp.Or(o.Family, "all"), Market: "on-demand"}
		if o.Spot {
			kind.Market = "spot"
		}
		if changes = append(changes, change{m.Launched, o.Size.CPUs, kind}); !m.Ends.IsZero() {
			changes = append(changes, change{m.Ends, -o.Size.CPUs, kind})
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.by, b.by)) })
	held, peaks := map[Quota]container.CPUs{}, map[Quota]container.CPUs{}
	for _, c := range changes {
		held[c.kind] += c.by
		peaks[c.kind] = max(peaks[c.kind], held[c.kind])
	}
	quotas := []Quota{}
	for kind, peak := range peaks {
		quotas = append(quotas, Quota{kind.Family, kind.Market, peak})
	}
	slices.SortFunc(quotas, func(a, b Quota) int { return cmp.Or(cmp.Compare(a.Family, b.Family), cmp.Compare(a.Market, b.Market)) })
	return quotas
}

func peakRates(op cloud.Op, calls []fake.Call) []Rate {
	rate := func(name string, tokens func(*fake.Call) int) Rate {
		return Rate{name, busiest(calls, time.Second, tokens), rounded(float64(busiest(calls, time.Minute, tokens)) / time.Minute.Seconds())}
	}
	rates := []Rate{rate(string(op), func(*fake.Call) int { return 1 })}
	if op != cloud.OpList {
		rates = append(rates, rate(string(op)+"_instances", func(c *fake.Call) int { return c.Count }))
	}
	return rates
}

// busiest returns the most tokens that the calls took within any one window.
func busiest(calls []fake.Call, window time.Duration, tokens func(*fake.Call) int) (most int) {
	first, sum := 0, 0
	for i := range calls {
		for sum += tokens(&calls[i]); calls[i].At.Sub(calls[first].At) >= window; first++ {
			sum -= tokens(&calls[first])
		}
		most = max(most, sum)
	}
	return most
}
