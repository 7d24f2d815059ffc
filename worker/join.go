package worker

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/berth-dispatch/berth/lib/wire"
)

var errNotAdmitted = errors.New("no node of this cluster has that instance id and key; if the instance is new, its launch has not been confirmed yet")

// Admit connects the agent that said hello, and returns its node.
//
// An agent registers its key with the secret of its launch, until
// pool.boot_timeout. A second key for one instance means that the secret is in
// other hands, and ends the instance.
func (p *Pool) Admit(now time.Time, hello wire.Hello, session int64) (*Node, error) {
	n := p.byInstance[hello.Instance]
	if n == nil || hello.Key == "" {
		return nil, errNotAdmitted
	}
	sum := sha256.Sum256([]byte(hello.Key))
	if keyHash := hex.EncodeToString(sum[:]); !same(keyHash, n.KeyHash) {
		if err := p.register(now, n, hello, keyHash); err != nil {
			return nil, err
		}
	}
	for _, other := range p.Unsettled() {
		other.excused = false
	}
	p.setSession(n, session)
	return n, nil
}

func (p *Pool) register(now time.Time, n *Node, hello wire.Hello, keyHash string) error {
	l := p.launch(n.Launch)
	switch {
	case l == nil, !same(hello.Secret, l.Secret):
		return errNotAdmitted
	case n.KeyHash != "" && now.Before(n.Created.Add(time.Duration(p.limits.BootTimeout))):
		p.StartTermination(now, n, Cause{"second_key", "a second agent claimed to be this instance"})
		return errNotAdmitted
	case n.State != Booting, !now.Before(p.joinDeadline(n)):
		return errNotAdmitted
	case hello.Size.CPUs <= 0 || hello.Size.Memory <= 0:
		return fmt.Errorf("the node reports %s", hello.Size)
	case hello.Size.GPUs < n.Offering.Size.GPUs:
		n.shortfall = fmt.Sprintf("its agent reported %d of its %d GPUs (does its image have the drivers?), and no more", hello.Size.GPUs, n.Offering.Size.GPUs)
		return fmt.Errorf("the node reports %s, and a %s has %s", hello.Size, n.Offering.Type, n.Offering.Size)
	}
	n.KeyHash, n.Size, n.Joined = keyHash, hello.Size, now
	if n.Offering.Volume.Size > 0 { // the file system's size would count what the system and images need
		n.Size.Disk = n.Offering.Size.Disk
	}
	p.setState(now, n, Idle)
	p.notify(Notice{Kind: NodeReady, Node: n, Text: hello.Size.String()})
	return nil
}

func (p *Pool) joinDeadline(n *Node) time.Time {
	return p.counted(n.Created).Add(time.Duration(p.limits.BootTimeout))
}

func same(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

// Disconnect notes that the agent of n, last heard at the time given, has no connection.
func (p *Pool) Disconnect(now time.Time, n *Node, heard time.Time) {
	n.Heard = heard
	p.setSession(n, 0)
	p.expect(now, soonestListing)
}
