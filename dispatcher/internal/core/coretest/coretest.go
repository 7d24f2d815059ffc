// Package coretest has the fixtures that the unit tests of the core's parts
// share: a step on virtual time, a real pool, and a catalogue of production size.
// It imports none of the parts, so that each can be tested alone.
package coretest

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/step"
	"github.com/berth-dispatch/berth/internal/protocol/capability"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker"
)

const launchSecret = "secret"

// At returns the time that is d after the start of a test.
func At(d time.Duration) time.Time {
	return time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC).Add(d)
}

// Equal ends the test unless got equals want. An empty slice or map equals a nil
// one, and floating-point numbers may differ by a rounding error.
func Equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateApprox(1e-9, 0)); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// A Cluster is what the parts of the core have in common.
type Cluster struct {
	Step   *step.State
	Config *config.Config
	Pool   *worker.Pool
}

// NewCluster returns a cluster with no nodes, at the start of a test. It has the
// default settings, after the given functions have changed them.
func NewCluster(changes ...func(*config.Config)) *Cluster {
	settings := config.Default()
	settings.Defaults.Arch = container.AMD64
	for _, change := range changes {
		change(&settings)
	}
	return &Cluster{
		Step:   &step.State{Now: At(0)},
		Config: &settings,
		Pool:   worker.NewPool(At(0), &settings, worker.Stored{}),
	}
}

// StepAt discards the output so far, and begins a step at d after the start of the test.
func (c *Cluster) StepAt(d time.Duration) {
	c.Step.Take()
	c.Step.Now = At(d)
}

// LaunchingNode adds a node whose launch the cloud has not answered.
func (c *Cluster) LaunchingNode(o cloud.Offering) *worker.Node {
	c.Pool.Launch(c.Step.Now, cloud.LaunchRequest{Offering: o, Count: 1}, launchSecret)
	nodes := c.Pool.Nodes()
	return nodes[len(nodes)-1]
}

// BootingNode adds a node whose agent has not joined. Node n-1 has the instance i-1, and so on.
func (c *Cluster) BootingNode(o cloud.Offering) *worker.Node {
	node := c.LaunchingNode(o)
	c.Pool.Launched(c.Step.Now, node.Launch, []cloud.Instance{c.instanceOf(node, cloud.Alive)}, nil)
	return node
}

// ReadyNode adds an idle node.
func (c *Cluster) ReadyNode(o cloud.Offering) *worker.Node {
	node := c.BootingNode(o)
	c.Connect(node)
	return node
}

// Connect admits a node's agent, which reports the advertised size. Its session is the number of the node.
func (c *Cluster) Connect(node *worker.Node) {
	hello := wire.Hello{Instance: node.Instance, Secret: launchSecret, Key: "key", Size: node.Offering.Size}
	hello.Capabilities = capability.All().Names()
	if _, err := c.Pool.Admit(c.Step.Now, hello, int64(node.ID)); err != nil {
		panic(err)
	}
}

// Disconnect closes the connection of a node's agent.
func (c *Cluster) Disconnect(node *worker.Node) {
	c.Pool.Disconnect(c.Step.Now, node, c.Step.Now)
}

// Terminate begins to terminate a node.
func (c *Cluster) Terminate(node *worker.Node) {
	c.Pool.StartTermination(c.Step.Now, node, worker.Cause{Code: "operator", Message: "an operator asked"})
}

// List completes a listing, which shows that the given nodes are gone.
func (c *Cluster) List(gone ...*worker.Node) {
	var page cloud.Page
	for _, node := range gone {
		page.Instances = append(page.Instances, c.instanceOf(node, cloud.Terminated))
	}
	c.Pool.Listed(c.Step.Now, c.Pool.List(c.Step.Now), page, nil)
}

func (c *Cluster) instanceOf(node *worker.Node, state cloud.InstanceState) cloud.Instance {
	return cloud.Instance{
		ID:    fmt.Sprintf("i-%d", node.ID),
		State: state,
		Tags:  cloud.Tags{Cluster: c.Config.Cluster, Launch: node.Launch},
	}
}
