package api

import (
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

// A Caller is the reply to GET /api/v1/whoami.
type Caller struct {
	Grant
	Cluster string `json:"cluster"`
	Version string `json:"version"`
}

// History is queue against nodes over time, and the stalls of that time.
type History struct {
	Since   time.Time   `json:"since"`
	Until   time.Time   `json:"until"`
	Seconds float64     `json:"step_seconds"` // that each sample covers
	Samples []Sample    `json:"samples"`      // in order; there is none of a time when no dispatcher ran
	Stalls  []PastStall `json:"stalls"`
}

// A Sample is one stretch of time. A count of zero is left out.
type Sample struct {
	At          time.Time                    `json:"at"`            // when it begins
	Containers  map[container.State]int      `json:"containers"`    // the most at once, of those that have not ended
	Nodes       map[string]int               `json:"nodes"`         // likewise
	Reasons     map[container.ReasonCode]int `json:"reasons"`       // likewise
	CostPerHour float64                      `json:"cost_per_hour"` // likewise
	Buckets     map[string]BucketUse         `json:"buckets"`       // by [Bucket.Name]
}

// BucketUse is what became of one token bucket in one [Sample].
type BucketUse struct {
	Tokens    float64 `json:"tokens"`                // the fewest
	Calls     int     `json:"calls,omitzero"`        // that were answered; of a bucket of instances, the instances that they named
	Throttled int     `json:"throttled,omitzero"`    // of those
	OverQuota int     `json:"over_quota,omitzero"`   // likewise
	Waited    float64 `json:"wait_seconds,omitzero"` // by all that were made, for their tokens
}

// A PastStall is a stall that began before [History.Until], and had not ended by [History.Since].
type PastStall struct {
	container.Reason
	Since time.Time `json:"since"`
	Until time.Time `json:"until,omitzero"` // zero while it lasts
}

// Cloud is what holds calls to the cloud back just now.
type Cloud struct {
	Buckets []Bucket  `json:"buckets"`
	Bars    []Backoff `json:"bars"`
}

// A Bucket is one of the token buckets that calls are paid from.
type Bucket struct {
	Name     string  `json:"name"` // a key of cloud.rate_limits, or max_ops_per_second
	Tokens   float64 `json:"tokens"`
	Burst    int     `json:"burst"`
	Rate     float64 `json:"rate"`      // a second, as throttling has left it
	FullRate float64 `json:"full_rate"` // as it is set
}

// A Backoff is offerings that are not launched for a while, since one of them was refused.
type Backoff struct {
	container.Reason
	Offerings []string       `json:"offerings"`
	Since     time.Time      `json:"since,omitzero"`      // the last refusal
	Until     time.Time      `json:"until"`               // from then on, one small launch at a time tries again
	QuotaCPUs container.CPUs `json:"quota_cpus,omitzero"` // of a quota: how many the pool had under it when it was met
}

// Owners is those who have unfinished work, have used nodes of late, or are in the settings, in order of name.
type Owners struct {
	Owners []Owner `json:"owners"`
}

// An Owner is one party to the fair share.
type Owner struct {
	Name       string         `json:"name"`
	Weight     float64        `json:"weight"`
	Share      float64        `json:"share"` // its weight, as a fraction of that of all who are in line or on nodes; 0 if it is neither
	MaxCPUs    container.CPUs `json:"max_cpus,omitzero"`
	CPUs       container.CPUs `json:"cpus"`        // on nodes now
	RecentCPUs float64        `json:"recent_cpus"` // the mean of that, which fades with fair_share.half_life
	Waiting    int            `json:"waiting"`     // containers in line
}

// Usage is what the nodes cost in a span of time, and what for.
type Usage struct {
	Since time.Time   `json:"since"`
	Until time.Time   `json:"until"`
	By    string      `json:"by"`    // "owner", or "label:" and a key
	Lines []UsageLine `json:"lines"` // those of work first, the dearest first
	Total Amount      `json:"total"`
}

// A UsageLine is one part of [Usage].
type UsageLine struct {
	Kind UsageKind `json:"kind"`
	Name string    `json:"name"` // of work: the owner, or the label's value, which is empty for work without it
	Amount
}

// A UsageKind is what a node's time went on.
type UsageKind string

// The kinds.
const (
	Work    UsageKind = "work"
	Lost    UsageKind = "lost" // attempts that were lost with, or to, their nodes
	Booting UsageKind = "booting"
	Idle    UsageKind = "idle" // all that no container had reserved
)

// An Amount is money and time.
type Amount struct {
	Cost       float64 `json:"cost"`
	CPUSeconds float64 `json:"cpu_seconds"` // reserved, whether or not they were busy
}
