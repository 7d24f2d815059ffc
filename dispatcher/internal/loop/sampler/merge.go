package sampler

import (
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// merge makes one sample cover another's interval as well as its own.
func merge(into *api.Sample, other api.Sample) {
	if into.Buckets == nil {
		into.Containers = map[container.State]int{}
		into.Nodes = map[string]int{}
		into.Reasons = map[container.ReasonCode]int{}
		into.Buckets = map[string]api.BucketUse{}
	}
	for state, count := range other.Containers {
		keepMax(into.Containers, state, count)
	}
	for state, count := range other.Nodes {
		keepMax(into.Nodes, state, count)
	}
	for code, count := range other.Reasons {
		keepMax(into.Reasons, code, count)
	}
	for name, use := range other.Buckets {
		mergeBucket(into.Buckets, name, use)
	}
	into.CostPerHour = max(into.CostPerHour, other.CostPerHour)
}

// keepMax raises a count in the map. It adds no key for a count of zero, which keeps stored samples small.
func keepMax[K comparable](counts map[K]int, key K, count int) {
	if count > counts[key] {
		counts[key] = count
	}
}

// mergeBucket keeps the lower token level, and adds up the rest.
func mergeBucket(buckets map[string]api.BucketUse, name string, use api.BucketUse) {
	if earlier, ok := buckets[name]; ok {
		use.Tokens = min(use.Tokens, earlier.Tokens)
		use.Calls += earlier.Calls
		use.Throttled += earlier.Throttled
		use.OverQuota += earlier.OverQuota
		use.Waited += earlier.Waited
	}
	buckets[name] = use
}
