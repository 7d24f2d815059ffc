package dispatcher

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/ec2"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/drivers"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

const downloadPatience = 2 * time.Minute

// A CloudReport is what [CheckCloud] found.
type CloudReport struct {
	Findings []cloud.Finding `json:"findings"`
	// MostCostPerHour is what the pool can cost within its limits, with volumes
	// of the least size. It is nil if a price is not known.
	MostCostPerHour *float64 `json:"max_cost_per_hour,omitzero"`
	// VolumesCanGrow is true if work that needs much disk can raise the cost above MostCostPerHour.
	VolumesCanGrow bool `json:"-"`
}

// Failed reports whether anything that was found keeps containers from running.
func (r *CloudReport) Failed() bool {
	return slices.ContainsFunc(r.Findings, func(f cloud.Finding) bool { return f.Verdict == cloud.Failed })
}

func (r *CloudReport) note(verdict cloud.Verdict, subject, message, fix string) {
	r.Findings = append(r.Findings, cloud.Finding{Verdict: verdict, Subject: subject, Message: message, Fix: fix})
}

// CheckCloud tries what nodes depend on, and launches nothing. It fails only if the settings are wrong in themselves.
func CheckCloud(ctx context.Context, settings config.Config, options Options) (*CloudReport, error) {
	c, err := Resolve(ctx, settings)
	if err != nil {
		return nil, err
	}
	r := &CloudReport{VolumesCanGrow: drivers.Named(c.Cloud.Driver).GrowsVolumes}
	r.checkFiles(&c)
	catalog := cloud.Catalog{Offerings: cloud.Offerings(c.InstanceTypes)}
	if c.Cloud.Driver == config.DriverLocal {
		r.checkLocal(ctx, &c)
	} else if catalog, err = r.checkEC2(ctx, &c, options); err != nil {
		return nil, err
	}
	if len(catalog.Gaps) == 0 {
		r.MostCostPerHour = new(mostCost(c.Pool, catalog.Offerings))
		r.checkLimits(c.Pool, catalog.Offerings)
	}
	return r, ctx.Err()
}

func (r *CloudReport) checkFiles(c *config.Config) {
	if _, err := readLogins(c); err != nil {
		r.note(cloud.Failed, "registries", err.Error(), "")
	}
	if c.TLS.CertFile == "" {
		return
	}
	if _, err := tls.LoadX509KeyPair(c.TLS.CertFile, c.TLS.KeyFile); err != nil {
		r.note(cloud.Failed, "tls", err.Error(), "set tls.cert_file and tls.key_file to a PEM certificate and its key, or remove both")
	}
}

func (r *CloudReport) checkLimits(pool config.Pool, offerings []cloud.Offering) {
	if !slices.ContainsFunc(offerings, func(o cloud.Offering) bool { return allows(pool, o) }) {
		r.note(cloud.Warning, "pool", "its limits leave no room for a node of any type", "raise pool.max_nodes, pool.max_cpus or pool.max_cost_per_hour")
	}
}

func allows(pool config.Pool, o cloud.Offering) bool {
	return pool.MaxNodes > 0 && (pool.MaxCPUs == 0 || o.Size.CPUs <= pool.MaxCPUs) && (pool.MaxCostPerHour == 0 || o.Price <= pool.MaxCostPerHour)
}

func (r *CloudReport) checkLocal(ctx context.Context, c *config.Config) {
	r.note(cloud.Passed, "driver", "local: each node is a process on this machine", "")
	if c.Runtime == wire.Process {
		return
	}
	if err := new(engineCheck).run(ctx); err != nil {
		verdict := map[wire.Runtime]cloud.Verdict{wire.Auto: cloud.Warning, wire.Docker: cloud.Failed}[c.Runtime]
		r.note(verdict, "engine", "images cannot be run: "+err.Error(), "start Docker or Podman, or set DOCKER_HOST")
	}
}

func (r *CloudReport) checkEC2(ctx context.Context, c *config.Config, options Options) (cloud.Catalog, error) {
	served, err := openPrograms(c, options.Executable)
	if err != nil {
		return cloud.Catalog{}, err
	}
	defer served.close()
	driver, err := ec2.New(ctx, c, served.sources(c, wire.Join{URL: advertised(c, c.Listen).String()}))
	if err != nil {
		return cloud.Catalog{}, err
	}
	findings, catalog := driver.Check(payer(ctx, c.Cloud))
	r.Findings = append(r.Findings, findings...)
	r.checkAddress(c, driver.OnLoopback())
	for _, arch := range archesOf(catalog.Offerings) {
		r.checkAgent(ctx, c, served[arch], arch, catalog.Offerings)
	}
	return catalog, nil
}

// payer keeps a check within the rate limits, as the loop keeps a dispatcher.
func payer(ctx context.Context, c config.Cloud) ec2.Payer {
	limiter := cloud.NewLimiter(c)
	limiter.Transit = cloud.UsualTransit
	return func(op cloud.Op, call func(context.Context) error) error {
		for !limiter.Take(time.Now(), op, 1) && ctx.Err() == nil {
			select {
			case <-time.After(time.Until(limiter.Next(time.Now(), op))):
			case <-ctx.Done():
			}
		}
		ctx, cancel := context.WithTimeout(ctx, time.Duration(c.CallTimeout))
		defer cancel()
		err := call(ctx)
		limiter.Observe(time.Now(), op, 1, cloud.Classify(err))
		return err
	}
}

func (r *CloudReport) checkAddress(c *config.Config, standIn bool) {
	const subject, fix = "advertise_url", "set listen to 0.0.0.0:9280, and advertise_url to an address of this machine that the subnets can reach"
	switch address := advertised(c, c.Listen); {
	case config.IsLoopback(address.Hostname()) && standIn:
		r.note(cloud.Warning, subject, address.String()+" is loopback, which serves only because the EC2 endpoint is on this machine too", "for AWS, "+fix)
	case config.IsLoopback(address.Hostname()):
		r.note(cloud.Failed, subject, address.String()+" is loopback, so each node would dial itself", fix)
	case listensOnLoopback(c):
		r.note(cloud.Warning, subject, fmt.Sprintf("nodes dial %s, and listen is loopback, so a proxy or a tunnel must join the two", address), "without one, "+fix)
	case address.Scheme == "http":
		r.note(cloud.Warning, subject, fmt.Sprintf("nodes dial %s, so their secrets cross the network in the clear", address), "remove tls.disabled")
	default:
		r.note(cloud.Passed, subject, fmt.Sprintf("nodes dial %s; --boot shows whether they get through", address), "")
	}
}

func archesOf(offerings []cloud.Offering) (arches []container.Arch) {
	for _, o := range offerings {
		arches = append(arches, o.Arch)
	}
	slices.Sort(arches)
	return slices.Compact(arches)
}

func noAgent(arch container.Arch) cloud.Finding {
	return cloud.Finding{Verdict: cloud.Failed, Subject: "agent",
		Message: fmt.Sprintf("there is no Linux agent for %s, so its nodes start only if their image has berth", arch),
		Fix:     fmt.Sprintf("%s, and set cloud.ec2.agents.%s.file to it", buildFix(arch), arch)}
}

func (r *CloudReport) checkAgent(ctx context.Context, c *config.Config, served *program, arch container.Arch, offerings []cloud.Offering) {
	switch given := c.Cloud.EC2.Agents[string(arch)]; {
	case served != nil && served.dynamic:
		r.note(cloud.Warning, "agent", fmt.Sprintf("%s needs this machine's C library, which the nodes' may not match", served.file.Name()), buildFix(arch))
	case served != nil:
		r.note(cloud.Passed, "agent", fmt.Sprintf("%s nodes fetch %s from the dispatcher", arch, served.file.Name()), "")
	case given.URL != "":
		r.checkDownload(ctx, given, "cloud.ec2.agents."+string(arch))
	default:
		finding := noAgent(arch)
		finding.Subject = offerings[slices.IndexFunc(offerings, func(o cloud.Offering) bool { return o.Arch == arch })].Type
		r.Findings = append(r.Findings, finding)
	}
}

// checkDownload never repeats the URL, which may be a signed one.
func (r *CloudReport) checkDownload(ctx context.Context, agent config.Agent, setting string) {
	switch sum, err := checksumAt(ctx, agent.URL); {
	case err != nil:
		r.note(cloud.Warning, "agent", fmt.Sprintf("%s.url cannot be fetched from here: %v", setting, err), "see with --boot whether nodes can")
	case !strings.EqualFold(sum, agent.SHA256):
		r.note(cloud.Failed, "agent", fmt.Sprintf("what is at %s.url has the checksum %s", setting, sum), "correct "+setting+".sha256, if that is the right program")
	default:
		r.note(cloud.Passed, "agent", fmt.Sprintf("what is at %s.url has its checksum", setting), "")
	}
}

func checksumAt(ctx context.Context, address string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, downloadPatience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", errors.Unwrap(err) // what wraps it is the URL
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("the server answers %s", response.Status)
	}
	sum := sha256.New()
	_, err = io.Copy(sum, response.Body)
	return hex.EncodeToString(sum.Sum(nil)), err
}

// mostCost returns the least of the bounds that the pool's limits each set.
func mostCost(pool config.Pool, offerings []cloud.Offering) float64 {
	perNode, perCPU := 0.0, 0.0
	for _, o := range offerings {
		if allows(pool, o) {
			perNode, perCPU = max(perNode, o.Price), max(perCPU, o.Price/float64(o.Size.CPUs))
		}
	}
	most := float64(pool.MaxNodes) * perNode
	if pool.MaxCPUs > 0 {
		most = min(most, float64(pool.MaxCPUs)*perCPU)
	}
	if pool.MaxCostPerHour > 0 {
		most = min(most, pool.MaxCostPerHour)
	}
	return math.Round(most*1e6) / 1e6
}
