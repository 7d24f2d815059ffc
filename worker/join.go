package worker

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/berth-dispatch/berth/internal/protocol/capability"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// errNotAdmitted is the same for every failed check of identity, so that it
// tells an unauthenticated caller nothing about which instances exist.
var errNotAdmitted = errors.New("no node of this cluster has that instance id and key; " +
	"if the instance is new, its launch has not been confirmed yet")

// Admit authenticates an agent from its hello, connects it as the given
// session, and returns its node.
//
// Each agent generates a key of its own. On its first connection it registers
// that key by presenting the secret of its launch, which works only until
// pool.boot_timeout. After that, the key alone identifies it.
func (p *Pool) Admit(now time.Time, hello wire.Hello, session int64) (*Node, error) {
	n := p.byInstance[hello.Instance]
	if n == nil || hello.Key == "" {
		return nil, errNotAdmitted
	}

	keyHash := hashKey(hello.Key)
	if !constantTimeEqual(keyHash, n.KeyHash) {
		if err := p.register(now, n, hello, keyHash); err != nil {
			return nil, err
		}
	}

	// This agent has connected, so the dispatcher is reachable. If other nodes are silent, the fault is theirs.
	for _, other := range p.Unsettled() {
		other.inMassSilence = false
	}
	p.setAgentVersion(n, hello.AgentVersion)
	p.setCapabilities(n, capability.Named(hello.Capabilities))
	p.setSession(n, session)
	return n, nil
}

func (p *Pool) setAgentVersion(n *Node, version string) {
	const maxLength = 100
	version = version[:min(len(version), maxLength)]
	if version != n.AgentVersion {
		n.AgentVersion = version
		p.markDirty(n)
	}
}

func (p *Pool) setCapabilities(n *Node, capabilities capability.Set) {
	if capabilities != n.Capabilities {
		n.Capabilities = capabilities
		p.markDirty(n)
	}
}

// SetMissingMounts records the mounts whose folders a node lacks.
func (p *Pool) SetMissingMounts(n *Node, names container.MountNames) {
	n.MissingMounts = names
	p.markRevised(n)
}

// register handles a hello whose key is not the node's. If it is a valid first
// hello, the node joins the pool with that key.
func (p *Pool) register(now time.Time, n *Node, hello wire.Hello, keyHash string) error {
	l := p.findLaunch(n.Launch)
	if l == nil || !constantTimeEqual(hello.Secret, l.Secret) {
		return errNotAdmitted
	}

	// Two keys for one instance mean that someone else has the secret. Either
	// of them may be the impostor, so the node cannot be trusted. An expired
	// secret is ignored, so that it cannot be used to terminate working nodes.
	secretIsValid := now.Before(n.Created.Add(time.Duration(p.poolConfig.BootTimeout)))
	if n.KeyHash != "" && secretIsValid {
		p.StartTermination(now, n, secondKeyCause())
		return errNotAdmitted
	}
	if n.State != Booting || !now.Before(p.joinDeadline(n)) {
		return errNotAdmitted
	}

	if hello.Size.CPUs <= 0 || hello.Size.Memory <= 0 {
		return fmt.Errorf("the node reports %s, but it needs some CPU and some memory to join", hello.Size)
	}
	if hello.Size.GPUs < n.Offering.Size.GPUs {
		// The drivers may still be loading, so the agent can try again until the boot timeout.
		n.joinProblem = missingGPUsProblem(hello.Size.GPUs, n.Offering.Size.GPUs)
		return fmt.Errorf("the node reports %s, and a %s has %s", hello.Size, n.Offering.Type, n.Offering.Size)
	}

	p.join(now, n, keyHash, hello.Size)
	return nil
}

// join makes a booting node ready for work.
func (p *Pool) join(now time.Time, n *Node, keyHash string, reported container.Resources) {
	n.KeyHash = keyHash
	n.Joined = now
	n.Size = reported
	if n.Offering.Volume.Size > 0 {
		// The agent reports the whole file system, but part of a volume is kept for the system and for images.
		n.Size.Disk = n.Offering.Size.Disk
	}
	p.setState(now, n, Idle)
	p.notify(Notice{Kind: NodeReady, Node: n, Text: reported.String()})
}

// Disconnect records that a node's agent has lost its connection. heard is when it was last heard from.
func (p *Pool) Disconnect(now time.Time, n *Node, heard time.Time) {
	n.Heard = heard
	p.setSession(n, 0)

	// If the instance has died, a listing will say so long before pool.lost_timeout.
	p.expectChange(now, minListingInterval)
}

func (p *Pool) setSession(n *Node, session int64) {
	n.Session = session
	n.timeoutUsed = 0
	p.invalidateSummary()
	p.markRevised(n)
}

func hashKey(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}

func constantTimeEqual(a, b string) bool {
	return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1
}
