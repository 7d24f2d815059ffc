package replay

import (
	"cmp"
	"math"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/drivers"
	"github.com/berth-dispatch/berth/lib/api"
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

	// offerings is what the settings and the catalogue, if there is one, allow to be launched.
	offerings []cloud.Offering
	catalog   *api.Catalog

	// A time that the user gave is not replaced by the catalogue's.
	bootTimeGiven     bool
	shutdownTimeGiven bool

	// bootTimes, if set, are used in rotation instead of the cloud's boot time.
	bootTimes []time.Duration

	// earlierJobs is the work given to [Scenario.LearnFrom].
	earlierJobs []job

	// history is nil unless the scenario repeats a real run.
	history *realRun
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

	// These are set only for a node from history.
	zone string
	disk container.Bytes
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
func ParseScenario(yaml []byte) (*Scenario, error) { return ParseScenarioWithCatalog(yaml, nil) }

// ParseScenarioWithCatalog is like [ParseScenario], but uses source as [Scenario.SetSettingsWithCatalog] does.
func ParseScenarioWithCatalog(yaml []byte, source CatalogSource) (*Scenario, error) {
	docs, err := document.ParseYAML(yaml)
	if err != nil {
		return nil, err
	}
	if len(docs) != 1 {
		return nil, document.Errorf("",
			"a scenario is one YAML document, with settings and a workload; this has %d", len(docs))
	}
	doc := docs[0]

	// The first reading finds out which driver's defaults apply. It also shows which
	// times the file gives, since no file can give a negative one.
	const notGiven = -1
	given := scenarioFile{Cloud: cloudModel{BootTime: notGiven, ShutdownTime: notGiven}}
	given.Settings.Pool.IdleTimeout = notGiven
	if err := document.Decode(doc, &given); err != nil {
		return nil, err
	}

	f := scenarioFile{Settings: drivers.Named(given.Settings.Cloud.Driver).Defaults(), Cloud: defaultCloud()}
	if err := document.Decode(doc, &f); err != nil {
		return nil, err
	}
	f.Settings.Pool.IdleTimeoutGiven = given.Settings.Pool.IdleTimeout != notGiven

	s := &Scenario{
		cloud:             f.Cloud,
		pool:              f.Pool,
		faults:            f.Faults,
		bootTimeGiven:     given.Cloud.BootTime != notGiven,
		shutdownTimeGiven: given.Cloud.ShutdownTime != notGiven,
	}
	problem := under("settings", checkSettings(&f.Settings))
	if problem == nil {
		problem = cmp.Or(under("settings", s.setSettings(f.Settings, source)), f.check())
	}
	if problem != nil {
		problem.Line = doc.LineOf(problem.Field)
		return nil, problem
	}
	s.jobs = jobsOf(f.Workload, doc)
	return s, nil
}

// SetBootTime changes how long a node takes from its launch until its agent connects.
func (s *Scenario) SetBootTime(d container.Duration) error {
	if problem := checkDuration("the boot time", d); problem != nil {
		return problem
	}
	s.cloud.BootTime = d
	s.bootTimeGiven = true
	s.bootTimes = nil
	return nil
}

func (s *Scenario) containerCount() int {
	count := 0
	for i := range s.jobs {
		count += s.jobs[i].request.Count
	}
	return count
}
