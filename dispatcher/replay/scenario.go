package replay

import (
	"math"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/drivers"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

// These bounds keep a typing mistake in a scenario from running for hours.
const (
	maxDuration   = container.Duration(366 * 24 * time.Hour)
	maxContainers = 2 * container.MaxCount
)

// A Scenario is a workload, together with the settings, the cloud and the faults that it meets.
type Scenario struct {
	settings config.Config
	cloud    cloudModel
	pool     []initialNodes
	faults   []fault
	jobs     []job

	// earlier, if set, is run first, and the dispatcher starts with what it learned from that.
	earlier *Scenario
}

// A scenarioFile is a [Scenario] in the form that docs/simulation.md describes.
type scenarioFile struct {
	Settings config.Config  `json:"settings"`
	Cloud    cloudModel     `json:"cloud"`
	Pool     []initialNodes `json:"pool"`
	Workload []entry        `json:"workload"`
	Faults   []fault        `json:"faults"`
}

// initialNodes is a number of identical nodes that are idle when the run starts.
type initialNodes struct {
	Type  string `json:"type"`
	Count int    `json:"count" check:"positive"` // 1 if it is left out
	Spot  bool   `json:"spot"`
}

// A cloudModel is how the simulated cloud really behaves. Its limits are those
// of the account, which berth's own settings may or may not match.
type cloudModel struct {
	// A node takes BootTime to boot, plus a random time of up to BootJitter.
	BootTime   container.Duration `json:"boot_time"`
	BootJitter container.Duration `json:"boot_jitter"`

	CallTime     container.Duration `json:"call_time"`     // from a call to its reply
	ListDelay    container.Duration `json:"list_delay"`    // until a new instance appears in listings
	ShutdownTime container.Duration `json:"shutdown_time"` // until a terminated instance is gone

	// Quota applies to each family on each market. For it and for the rate limits, zero means no limit.
	Quota           container.CPUs    `json:"quota"`
	MaxOpsPerSecond float64           `json:"max_ops_per_second"`
	RateLimits      config.RateLimits `json:"rate_limits"`
}

func defaultCloud() cloudModel {
	return cloudModel{
		BootTime:     container.Duration(time.Minute),
		CallTime:     container.Duration(300 * time.Millisecond),
		ListDelay:    container.Duration(3 * time.Second),
		ShutdownTime: container.Duration(20 * time.Second),
	}
}

// limiter returns the token buckets with which the cloud throttles its callers.
func (m *cloudModel) limiter() *cloud.Limiter {
	const neverEmpty = math.MaxInt32 / 2
	limits := m.RateLimits
	for _, b := range bucketsOf(&limits) {
		if !b.isSet() {
			*b.Bucket = config.Bucket{Rate: neverEmpty, Burst: neverEmpty}
		}
	}
	return cloud.NewLimiter(config.Cloud{MaxOpsPerSecond: m.MaxOpsPerSecond, RateLimits: limits})
}

// A namedBucket points to one bucket of a [config.RateLimits], and has its key.
type namedBucket struct {
	name string
	*config.Bucket
}

func (b namedBucket) isSet() bool { return *b.Bucket != config.Bucket{} }

func bucketsOf(l *config.RateLimits) []namedBucket {
	return []namedBucket{
		{"launch", &l.Launch},
		{"launch_instances", &l.LaunchInstances},
		{"terminate", &l.Terminate},
		{"terminate_instances", &l.TerminateInstances},
		{"list", &l.List},
	}
}

// ParseScenario reads a scenario file. An error names the line and the field that are wrong.
func ParseScenario(yaml []byte) (*Scenario, error) {
	docs, err := document.ParseYAML(yaml)
	if err != nil {
		return nil, err
	}
	if len(docs) != 1 {
		return nil, document.Errorf("",
			"a scenario is one YAML document, with settings and a workload; this has %d", len(docs))
	}
	doc := docs[0]

	// The default settings depend on the driver, so the first reading only finds out which it is.
	f, err := decodeScenario(doc, config.Default())
	if err != nil {
		return nil, err
	}
	f, err = decodeScenario(doc, drivers.Named(f.Settings.Cloud.Driver).Defaults())
	if err != nil {
		return nil, err
	}

	if problem := f.check(); problem != nil {
		problem.Line = doc.LineOf(problem.Field)
		return nil, problem
	}
	return &Scenario{
		settings: f.Settings,
		cloud:    f.Cloud,
		pool:     f.Pool,
		faults:   f.Faults,
		jobs:     jobsOf(f.Workload, doc),
	}, nil
}

func decodeScenario(doc *document.Value, defaults config.Config) (*scenarioFile, error) {
	f := &scenarioFile{Settings: defaults, Cloud: defaultCloud()}
	if err := document.Decode(doc, f); err != nil {
		return nil, err
	}
	return f, nil
}

// LearnFrom makes each run begin with what the dispatcher would know if the work
// of earlier had run before. Only that work is used, with this scenario's settings and cloud.
func (s *Scenario) LearnFrom(earlier *Scenario) { s.earlier = earlier }

// SetBootTime changes how long a node takes from its launch until its agent connects.
func (s *Scenario) SetBootTime(d container.Duration) error {
	if problem := checkDuration("the boot time", d); problem != nil {
		return problem
	}
	s.cloud.BootTime = d
	return nil
}

// SetSettings replaces the scenario's settings. A simulation cannot look
// anything up, so each instance type must have its size and its price.
func (s *Scenario) SetSettings(c config.Config) error {
	if problem := checkInstanceTypes(&c); problem != nil {
		return problem
	}
	s.settings = c
	return nil
}

func (s *Scenario) containerCount() int {
	count := 0
	for i := range s.jobs {
		count += s.jobs[i].request.Count
	}
	return count
}
