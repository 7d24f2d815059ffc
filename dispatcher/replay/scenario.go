// Package replay runs a workload through the real step on virtual time, and
// reports what it waited for and what it cost. The workload is a scenario file,
// a public trace, or a cluster's own history. Nothing here reaches a cloud.
package replay

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

// The bounds on a scenario, which keep a slip of the pen from running for hours.
const (
	longest        = container.Duration(366 * 24 * time.Hour)
	mostContainers = 2 * container.MaxCount
)

// A Scenario is a workload, and the cluster and the cloud that it meets.
type Scenario struct {
	settings config.Config
	cloud    cloudModel
	pool     []standing
	faults   []fault
	jobs     []job
}

// A scenarioFile is a [Scenario] as docs/simulation.md describes it.
type scenarioFile struct {
	Settings config.Config `json:"settings"`
	Cloud    cloudModel    `json:"cloud"`
	Pool     []standing    `json:"pool"`
	Workload []entry       `json:"workload"`
	Faults   []fault       `json:"faults"`
}

// A cloudModel is how the cloud behaves, whatever the settings believe.
type cloudModel struct {
	BootTime        container.Duration `json:"boot_time"`
	BootJitter      container.Duration `json:"boot_jitter"` // the most that a boot takes longer
	CallTime        container.Duration `json:"call_time"`
	ListDelay       container.Duration `json:"list_delay"`
	ShutdownTime    container.Duration `json:"shutdown_time"`
	Quota           container.CPUs     `json:"quota"` // for each family and market; 0: none
	MaxOpsPerSecond float64            `json:"max_ops_per_second"`
	RateLimits      config.RateLimits  `json:"rate_limits"` // a bucket that is left out is never empty
}

func usualCloud() cloudModel {
	return cloudModel{BootTime: container.Duration(time.Minute), CallTime: container.Duration(300 * time.Millisecond),
		ListDelay: container.Duration(3 * time.Second), ShutdownTime: container.Duration(20 * time.Second)}
}

// A standing is like nodes that are idle at the start.
type standing struct {
	Type  string `json:"type"`
	Count int    `json:"count" check:"positive"`
	Spot  bool   `json:"spot"`
}

// SetBootTime changes how long a node takes from its launch to its agent's first word.
func (s *Scenario) SetBootTime(d container.Duration) error {
	if problem := notTooLong("the boot time", d); problem != nil {
		return problem
	}
	s.cloud.BootTime = d
	return nil
}

// SetSettings replaces the settings, whose types must each have a size and a price.
func (s *Scenario) SetSettings(c config.Config) error {
	if problem := checkTypes(&c); problem != nil {
		return problem
	}
	s.settings = c
	return nil
}

// ParseScenario reads a scenario file. An error names the line and the field.
func ParseScenario(yaml []byte) (*Scenario, error) {
	docs, err := document.ParseYAML(yaml)
	if err != nil {
		return nil, err
	}
	if len(docs) != 1 {
		return nil, document.Errorf("", "a scenario is one YAML document, with settings and a workload; this has %d", len(docs))
	}
	f := scenarioFile{Settings: config.Default(), Cloud: usualCloud()}
	if err := document.Decode(docs[0], &f); err != nil {
		return nil, err
	}
	if f.Settings.Cloud.Driver == config.DriverEC2 {
		f.Settings = config.DefaultEC2()
		_ = document.Decode(docs[0], &f) // it has just been read without fault
	}
	if problem := f.check(); problem != nil {
		problem.Line = docs[0].LineOf(problem.Field)
		return nil, problem
	}
	return &Scenario{settings: f.Settings, cloud: f.Cloud, pool: f.Pool, faults: f.Faults, jobs: jobsOf(f.Workload, docs[0])}, nil
}

func (f *scenarioFile) check() *document.Error {
	return cmp.Or(
		under("settings", checkSettings(&f.Settings)),
		under("cloud", f.Cloud.check()),
		each("pool", f.Pool, func(_ int, s *standing) *document.Error {
			return cmp.Or(f.checkType(s.Type), require(s.Count <= f.Settings.Pool.MaxNodes, "count", "is over settings.pool.max_nodes; raise that"))
		}),
		checkWorkload(f.Workload),
		each("faults", f.Faults, func(_ int, fault *fault) *document.Error {
			if problem := fault.check(); problem != nil || fault.Type == "" {
				return problem
			}
			return f.checkType(fault.Type)
		}),
	)
}

func checkSettings(c *config.Config) *document.Error {
	if problem, ok := errors.AsType[*document.Error](c.Check()); ok {
		return problem
	}
	return checkTypes(c)
}

func checkTypes(c *config.Config) *document.Error {
	return cmp.Or(
		require(len(c.InstanceTypes) > 0, "instance_types", "a simulation needs one or more, as in [{name: m6i.xlarge, cpus: 4, memory: 16GiB, price: 0.192}]"),
		each("instance_types", c.InstanceTypes, func(_ int, t *config.InstanceType) *document.Error {
			return require(t.CPUs > 0 && t.Memory > 0 && (t.Price > 0 || c.Cloud.Driver != config.DriverEC2), "",
				"a simulation asks AWS nothing, so give the cpus, memory and price of "+t.Name)
		}),
	)
}

func (f *scenarioFile) checkType(name string) *document.Error {
	known := slices.ContainsFunc(f.Settings.InstanceTypes, func(t config.InstanceType) bool { return t.Name == name })
	return require(known, "type", fmt.Sprintf("%q is not one of settings.instance_types", name))
}

func (m *cloudModel) check() *document.Error {
	for _, b := range bucketsOf(&m.RateLimits) {
		if *b.Bucket != (config.Bucket{}) && (b.Rate <= 0 || b.Burst <= 0) {
			return document.Errorf("rate_limits."+b.name, "give a rate and a burst, both more than 0")
		}
	}
	return cmp.Or(
		require(m.MaxOpsPerSecond >= 0, "max_ops_per_second", "must be 0 or more"),
		notTooLong("boot_time", m.BootTime), notTooLong("boot_jitter", m.BootJitter), notTooLong("call_time", m.CallTime),
		notTooLong("list_delay", m.ListDelay), notTooLong("shutdown_time", m.ShutdownTime),
	)
}

type namedBucket struct {
	name string
	*config.Bucket
}

func bucketsOf(l *config.RateLimits) []namedBucket {
	return []namedBucket{{"launch", &l.Launch}, {"launch_instances", &l.LaunchInstances},
		{"terminate", &l.Terminate}, {"terminate_instances", &l.TerminateInstances}, {"list", &l.List}}
}

func require(ok bool, field, problem string) *document.Error {
	if ok {
		return nil
	}
	return &document.Error{Field: field, Problem: problem}
}

func notTooLong(field string, d container.Duration) *document.Error {
	return require(d <= longest, field, "must be a year at most")
}

func under(parent string, problem *document.Error) *document.Error {
	if problem == nil {
		return nil
	}
	return problem.Under(parent)
}

// each returns the first problem of a list's items.
func each[T any](field string, items []T, check func(int, *T) *document.Error) *document.Error {
	for i := range items {
		if problem := check(i, &items[i]); problem != nil {
			return problem.Under(fmt.Sprintf("%s[%d]", field, i))
		}
	}
	return nil
}
