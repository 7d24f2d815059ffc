package capacity

// This file decides what is to blame when a node cannot reach an image's registry.
//
// One node's error looks the same whether the host is mistyped, the registry is
// down, or the node's subnet has no route to it. Only other nodes can tell these
// apart. So berth keeps, for each registry, where it was last reached and where not:
//
//   - If nothing shows that the registry exists, the image is to blame.
//   - If other nodes reach it, the node is to blame, and perhaps its subnet.
//   - Otherwise berth drains about one node in each subnet, so that its work is
//     tried in another. The other nodes keep trying, since replacing them all
//     would cost money and would not help if the registry is down.

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/step"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker"
)

const (
	// Users choose the names of registries and images, so both need a bound. maxImages is for each registry.
	maxRegistries = 100
	maxImages     = 1000

	// registryMemory is for how long a pull shows that its registry exists.
	registryMemory = 7 * 24 * time.Hour

	// registryStoreInterval is how often that time is stored, since storing it for every pull would gain nothing.
	registryStoreInterval = 24 * time.Hour

	// recentPull is for how long a success or a failure says something about the present.
	recentPull = 15 * time.Minute

	// A trial drains a node without proof that it is at fault, so that its work is tried elsewhere.
	// minTrialDrains is how many trials need no delay between them, even within one subnet.
	minTrialDrains = 2

	// maxNodesPerImage is how many nodes may be drained for an image that no node has pulled, while
	// their neighbours reach its registry. An image can refer to layers on a host that nobody can reach.
	maxNodesPerImage = 2

	// maxTrialInterval is the time between further trials while no node reaches a registry.
	maxTrialInterval = time.Hour
)

// ecrRegion finds the region in the host of a private ECR registry.
var ecrRegion = regexp.MustCompile(`^\d{12}\.dkr[.-]ecr(?:-fips)?\.([a-z0-9-]+)\.(?:amazonaws\.com(?:\.cn)?|on\.aws)$`)

// registries is what nodes have seen of each registry.
type registries struct {
	configured map[string]config.Registry
	byHost     map[string]*registry
}

// A registry is what nodes have seen of one host.
type registry struct {
	reached  time.Time // when any node last got data or an answer from it
	stored   time.Time // the value of reached that the store has
	subnets  []*subnetAccess
	images   map[string]*imageRecord
	failures map[container.NodeID]*accessFailure // the nodes that have failed since they last reached it

	// trials counts the nodes that were drained without proof since it was last reached.
	trials    int
	lastTrial time.Time

	// lastBlame is when a subnet last came under suspicion for not reaching it.
	lastBlame time.Time
}

// A subnetAccess is when the nodes of one subnet last reached a registry, and when one last gave up.
type subnetAccess struct {
	subnet          string
	reached, failed time.Time
}

// An accessFailure is a period in which one node cannot reach a registry.
type accessFailure struct {
	since, latest time.Time
	blamed        bool
}

// An imageRecord is when an image was last pulled, and how many nodes were drained for failing to.
type imageRecord struct {
	pulled time.Time
	drains int
}

func (r *registry) image(name string) *imageRecord {
	if r.images[name] == nil {
		if len(r.images) >= maxImages {
			clear(r.images)
		}
		r.images[name] = &imageRecord{}
	}
	return r.images[name]
}

func (r *registry) subnet(name string) *subnetAccess {
	i := slices.IndexFunc(r.subnets, func(s *subnetAccess) bool { return s.subnet == name })
	if i < 0 {
		i = len(r.subnets)
		r.subnets = append(r.subnets, &subnetAccess{subnet: name})
	}
	return r.subnets[i]
}

func (r *registry) recordFailure(now time.Time, node container.NodeID) *accessFailure {
	f := r.failures[node]
	if f == nil || now.Sub(f.latest) > recentPull {
		f = &accessFailure{since: now}
		r.failures[node] = f
	}
	f.latest = now
	return f
}

// get returns the record of a host. To make room for a new one, it drops the one that was reached longest ago.
func (rs *registries) get(host string) *registry {
	if r := rs.byHost[host]; r != nil {
		return r
	}
	if len(rs.byHost) >= maxRegistries {
		byReached := func(a, b string) int { return rs.byHost[a].reached.Compare(rs.byHost[b].reached) }
		delete(rs.byHost, slices.MinFunc(slices.Sorted(maps.Keys(rs.byHost)), byReached))
	}
	r := &registry{failures: map[container.NodeID]*accessFailure{}, images: map[string]*imageRecord{}}
	rs.byHost[host] = r
	return r
}

func (rs *registries) forgetNode(node container.NodeID) {
	for _, host := range slices.Sorted(maps.Keys(rs.byHost)) {
		delete(rs.byHost[host].failures, node)
	}
}

// exists reports whether a host is known to be a registry, so that its name cannot be a typing error.
func (rs *registries) exists(now time.Time, host string, n *worker.Node) bool {
	if model.IsConfiguredRegistry(rs.configured, host) || model.IsPublicRegistry(host) {
		return true
	}
	// Every account's ECR host resolves, but a region can be mistyped. The node's own cannot.
	if match := ecrRegion.FindStringSubmatch(host); match != nil {
		zoneLetter, inRegion := strings.CutPrefix(n.Offering.Zone, match[1])
		if inRegion && len(zoneLetter) == 1 {
			return true
		}
	}
	r := rs.byHost[host]
	return r != nil && now.Sub(r.reached) < registryMemory
}

// LoadRegistries adds the registries that nodes reached before a restart.
func (bs *Backoffs) LoadRegistries(known []model.KnownRegistry) {
	// After a failed commit, the store may lack what was sent to it.
	for _, host := range slices.Sorted(maps.Keys(bs.registries.byHost)) {
		bs.registries.byHost[host].stored = time.Time{}
	}
	for _, k := range known {
		r := bs.registries.get(k.Host)
		r.stored = k.Reached
		r.reached = step.Later(r.reached, k.Reached)
	}
}

func (bs *Backoffs) storeRegistry(host string, r *registry) {
	if r.reached.Sub(r.stored) < registryStoreInterval {
		return
	}
	r.stored = r.reached
	changes := &bs.step.Out.Changes
	changes.Registries = append(changes.Registries, model.KnownRegistry{Host: host, Reached: r.reached})
}

// PullReported takes account of what a node has just seen of a registry.
func (bs *Backoffs) PullReported(n *worker.Node, pull wire.Pull) {
	switch pull.State {
	case wire.PullDownloading, wire.PullDone, wire.PullRateLimited:
		// A server error is left out, since it may come from a proxy that cannot reach the registry either.
		r := bs.registries.get(pull.Registry())
		bs.registryReached(n, r)
		bs.storeRegistry(pull.Registry(), r)
		if pull.State == wire.PullDone {
			r.image(pull.Image).pulled = bs.step.Now
		}
	case wire.PullUnreachable:
		if host := pull.Registry(); bs.registries.exists(bs.step.Now, host, n) {
			bs.registries.get(host).recordFailure(bs.step.Now, n.ID)
		}
	default:
	}
}

func (bs *Backoffs) registryReached(n *worker.Node, r *registry) {
	now := bs.step.Now
	access := r.subnet(n.Offering.Subnet)
	isFirstSinceBlame := access.reached.Before(r.lastBlame)

	access.reached = now
	r.reached = now
	r.trials = 0
	delete(r.failures, n.ID)

	// Only a registry that some subnet failed to reach can clear a subnet. Another may have a route of its own.
	if isFirstSinceBlame {
		bs.nodePassed(model.PullStage, asOf(now, n))
	}
}

// asOf returns a copy of a node that seems to have been launched at the given time.
// The evidence orders outcomes by launch, but a route can break or recover under a running node.
func asOf(now time.Time, n *worker.Node) *worker.Node {
	dated := *n
	dated.Created = now
	return &dated
}

// RegistryUnreachable decides what is to blame for a pull that a node has given up. If
// that is the node, the caller must drain it, and launches may begin to avoid its subnet.
func (bs *Backoffs) RegistryUnreachable(n *worker.Node, pull wire.Pull) model.Culprit {
	now := bs.step.Now
	host := pull.Registry()
	if !bs.registries.exists(now, host, n) {
		return model.BlameImage
	}
	r := bs.registries.get(host)
	failure := r.recordFailure(now, n.ID)
	if failure.blamed {
		return model.BlameNode
	}

	access := r.subnet(n.Offering.Subnet)
	if access.reached.After(failure.since) {
		return blameNodeOrImage(now, failure, r.image(pull.Image))
	}
	isFirstInSubnet := !access.failed.After(r.reached)
	access.failed = now
	failsEverywhere := bs.failsInEverySubnet(r)
	if failsEverywhere {
		// No subnet is better than another, and work with other images must not be held up.
		bs.suspects.forgetStage(model.PullStage)
	}

	if !r.othersReachIt(now, failure, access) {
		if !isFirstInSubnet && !r.trialIsDue(now, failsEverywhere) {
			return model.BlameRegistry
		}
		r.trials++
		r.lastTrial = now
	}
	failure.blamed = true

	if !failsEverywhere {
		r.lastBlame = now
		bs.nodeFailed(model.PullStage, asOf(now, n), explain.RegistryUnreachable(pull, bs.registries.configured).Message)
		bs.suspects.addPullEvidence(n.ID, explain.PullDetails(n.ID, pull))
	}
	return model.BlameNode
}

// blameNodeOrImage decides about a node whose subnet is not at fault, since a neighbour has reached the registry.
func blameNodeOrImage(now time.Time, failure *accessFailure, image *imageRecord) model.Culprit {
	if image.drains >= maxNodesPerImage && now.Sub(image.pulled) >= registryMemory {
		return model.BlameImage
	}
	image.drains++
	failure.blamed = true
	return model.BlameNode
}

// othersReachIt reports whether other nodes can reach the registry while one, in the subnet own, cannot.
func (r *registry) othersReachIt(now time.Time, failure *accessFailure, own *subnetAccess) bool {
	if r.reached.After(failure.since) {
		return true
	}
	// An earlier success may be from before an outage. It counts only if this subnet had none at that time.
	works := func(s *subnetAccess) bool { return now.Sub(s.reached) < recentPull && s.reached.After(s.failed) }
	return now.Sub(own.reached) >= recentPull && slices.ContainsFunc(r.subnets, works)
}

// trialIsDue reports whether to drain another node in a subnet that has already failed.
// That is needed if the work of the last one found room on its neighbours, so that no other subnet was tried.
func (r *registry) trialIsDue(now time.Time, failsEverywhere bool) bool {
	if r.trials < minTrialDrains {
		return true
	}
	interval := maxTrialInterval
	if !failsEverywhere {
		interval = min(interval, time.Minute<<min(r.trials-minTrialDrains, maxDoublings))
	}
	return now.Sub(r.lastTrial) >= interval
}

// failsInEverySubnet reports whether every subnet that berth may launch in has failed since it last reached a registry.
func (bs *Backoffs) failsInEverySubnet(r *registry) bool {
	for i := range bs.built.offers {
		access := r.subnet(bs.built.offers[i].Subnet)
		if !access.failed.After(access.reached) {
			return false
		}
	}
	return true
}

// forgetStage drops the failures of one stage, and the suspicions that rest on them.
func (ss *suspects) forgetStage(stage model.Stage) {
	inStage := func(f *nodeFailure) bool { return f.stage == stage }
	if slices.ContainsFunc(ss.failures, inStage) {
		ss.failures = slices.DeleteFunc(ss.failures, inStage)
		ss.reconsider()
	}
}

func (ss *suspects) addPullEvidence(node container.NodeID, evidence string) {
	for _, f := range ss.failures {
		if f.stage == model.PullStage && f.node == node {
			f.evidence = evidence
		}
	}
}

// concludeBySubnet explains the failures to reach a registry. Routes belong to subnets, so nothing
// else is suspected. A wider suspicion would limit the launches of work that never uses that registry.
func (e *evidence) concludeBySubnet() []conclusion {
	var conclusions []conclusion
	for _, f := range e.failures {
		if f.stage != model.PullStage || !e.couldBeCause(f, model.AttributeSubnet) {
			continue
		}
		i := slices.IndexFunc(conclusions, func(c conclusion) bool { return c.covers(&f.offering) })
		if i < 0 {
			i = len(conclusions)
			conclusions = append(conclusions, conclusion{attribute: model.AttributeSubnet, explainsAll: true})
		}
		conclusions[i].failures = append(conclusions[i].failures, f)
	}
	return conclusions
}
