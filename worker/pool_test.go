package worker_test

import (
	"slices"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker"
)

const (
	launchSecret = "secret"
	noLimit      = 1000 // more instances than any test has
)

var (
	epoch    = time.Unix(1e9, 0)
	nodeSize = container.Resources{CPUs: container.CPU, Memory: container.GiB, GPUs: 1}
)

// bootingPool returns a pool with a booting node for each instance id. They
// come from one launch, which asked for one instance more than it got.
func bootingPool(ids ...string) *worker.Pool {
	p := worker.NewPool(epoch, new(config.Default()), worker.Stored{Identity: "us"})
	request := cloud.LaunchRequest{Offering: cloud.Offering{Size: nodeSize}, Count: len(ids) + 1}
	l := p.Launch(epoch, request, launchSecret)

	var instances []cloud.Instance
	for _, id := range ids {
		instances = append(instances, cloud.Instance{ID: id, State: cloud.Alive, Tags: l.Request.Tags})
	}
	p.Launched(epoch, l.ID(), instances, nil)
	return p
}

// terminatingPool returns a pool with a terminating node for each instance id.
func terminatingPool(ids ...string) *worker.Pool {
	p := bootingPool(ids...)
	for _, n := range p.Nodes() {
		p.StartTermination(epoch, n, worker.Cause{})
	}
	return p
}

func validHello() wire.Hello {
	return wire.Hello{Instance: "i", Secret: launchSecret, Key: "key", Size: nodeSize}
}

func TestFirstHello(t *testing.T) {
	for name, test := range map[string]helloTest{
		"a valid hello":       {wantAdmitted: true, wantState: worker.Idle},
		"a wrong secret":      {change: func(h *wire.Hello) { h.Secret = "guess" }, wantState: worker.Booting},
		"an unknown instance": {change: func(h *wire.Hello) { h.Instance = "j" }, wantState: worker.Booting},
		"no key":              {change: func(h *wire.Hello) { h.Key = "" }, wantState: worker.Booting},
		"a GPU is missing":    {change: func(h *wire.Hello) { h.Size.GPUs = 0 }, wantState: worker.Booting},
		"after boot_timeout":  {after: time.Hour, wantState: worker.Booting},
	} {
		t.Run(name, func(t *testing.T) { test.run(t, bootingPool("i")) })
	}
}

func TestHelloAfterTheNodeHasJoined(t *testing.T) {
	for name, test := range map[string]helloTest{
		"the same key needs no secret": {
			after:        time.Hour,
			change:       func(h *wire.Hello) { h.Secret = "" },
			wantAdmitted: true,
			wantState:    worker.Idle,
		},
		"a second key terminates the node": {
			change:    func(h *wire.Hello) { h.Key = "other" },
			wantState: worker.Terminating,
		},
		"a second key without the secret is only refused": {
			change: func(h *wire.Hello) {
				h.Key = "other"
				h.Secret = ""
			},
			wantState: worker.Idle,
		},
		"a second key after boot_timeout is only refused": {
			after:     time.Hour,
			change:    func(h *wire.Hello) { h.Key = "other" },
			wantState: worker.Idle,
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := bootingPool("i")
			if _, err := p.Admit(epoch, validHello(), 1); err != nil {
				t.Fatal(err)
			}
			test.run(t, p)
		})
	}
}

// A helloTest sends a variation of validHello to a pool of one node.
type helloTest struct {
	after        time.Duration
	change       func(*wire.Hello)
	wantAdmitted bool
	wantState    worker.State
}

func (test helloTest) run(t *testing.T, p *worker.Pool) {
	hello := validHello()
	if test.change != nil {
		test.change(&hello)
	}
	_, err := p.Admit(epoch.Add(test.after), hello, 2)
	if admitted := err == nil; admitted != test.wantAdmitted {
		t.Errorf("got the error %v; want admitted to be %t", err, test.wantAdmitted)
	}
	if state := p.Nodes()[0].State; state != test.wantState {
		t.Errorf("the node is %s; want %s", state, test.wantState)
	}
}

func TestAPartialLaunchDropsTheNodesWithNoInstance(t *testing.T) {
	changes := bootingPool("i", "j").Flush()
	if len(changes.Nodes) != 2 || !slices.Equal(changes.Dropped, []container.NodeID{3}) {
		t.Errorf("got %+v", changes)
	}
}

// Both instances are missing from every listing. The terminating node is gone
// a minute after the first of those listings, and the other node stays.
func TestOnlyATerminatingNodeIsGoneWhenListingsLackIt(t *testing.T) {
	p := bootingPool("i", "j")
	p.StartTermination(epoch, p.Nodes()[0], worker.Cause{})

	for _, listing := range []struct {
		after     time.Duration
		wantNodes int
	}{
		{5 * time.Minute, 2},
		{5*time.Minute + 59*time.Second, 2},
		{6 * time.Minute, 1},
		{9 * time.Minute, 1},
	} {
		now := epoch.Add(listing.after)
		p.Listed(now, p.List(now), cloud.Page{}, nil)
		if len(p.Nodes()) != listing.wantNodes {
			t.Errorf("after %s, %d nodes are left; want %d", listing.after, len(p.Nodes()), listing.wantNodes)
		}
	}
}

func TestARefusedTerminationIsHalvedUntilTheBadInstanceIsAlone(t *testing.T) {
	p := terminatingPool("a", "b", "bad", "c", "d", "e", "f", "g")
	terminated := map[string]bool{}
	for range 10 {
		now := p.TerminateDue()
		ids := p.Terminate(now, noLimit)
		if slices.Contains(ids, "bad") {
			p.Terminated(now, ids, &cloud.Error{Class: cloud.Misconfigured})
			continue
		}
		p.Terminated(now, ids, nil)
		for _, id := range ids {
			terminated[id] = true
		}
	}
	if len(terminated) != 7 {
		t.Errorf("ten calls terminated only %v", terminated)
	}
}

func TestAnInstanceThatTheErrorNamesIsRetriedAlone(t *testing.T) {
	p := terminatingPool("a", "bad", "c")
	refusal := &cloud.Error{Class: cloud.Misconfigured, Culprits: []string{"bad"}}
	p.Terminated(epoch, p.Terminate(epoch, noLimit), refusal)

	later := epoch.Add(time.Second)
	second := p.Terminate(later, noLimit)
	third := p.Terminate(later, noLimit)
	if !slices.Equal(second, []string{"a", "c"}) || !slices.Equal(third, []string{"bad"}) {
		t.Errorf("the next calls name %v and %v", second, third)
	}
}

func TestWrongCredentialsDoNotSplitATermination(t *testing.T) {
	p := terminatingPool("a", "b", "c")
	refusal := &cloud.Error{Class: cloud.Misconfigured, Scope: cloud.ScopeAll}
	p.Terminated(epoch, p.Terminate(epoch, noLimit), refusal)

	due := p.TerminateDue()
	if !due.After(epoch) {
		t.Errorf("the next call is due after %s; want a delay", due.Sub(epoch))
	}
	if ids := p.Terminate(due, noLimit); len(ids) != 3 {
		t.Errorf("the next call names %v; want all three", ids)
	}
}

func TestRestartDeadlinesGivesABootingNodeItsWholeTimeoutAgain(t *testing.T) {
	p := bootingPool("i")
	restart := epoch.Add(time.Hour)
	p.RestartDeadlines(restart)
	p.Expire(restart)

	if state := p.Nodes()[0].State; state != worker.Booting {
		t.Errorf("the node is %s; want booting", state)
	}
	if left := p.NextDeadline().Sub(restart); left != 10*time.Minute {
		t.Errorf("the node has %s left; want the default pool.boot_timeout of 10m", left)
	}
}
