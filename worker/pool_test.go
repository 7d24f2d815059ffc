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

var (
	epoch = time.Unix(1e9, 0)
	size  = container.Resources{CPUs: container.CPU, Memory: container.GiB, GPUs: 1}
)

// booting returns a pool with one launch, whose secret is "secret", that gave these instances.
func booting(ids ...string) *worker.Pool {
	p := worker.NewPool(epoch, new(config.Default()), worker.Stored{Identity: "us"})
	l := p.Launch(epoch, cloud.LaunchRequest{Offering: cloud.Offering{Size: size}, Count: len(ids) + 1}, "secret")
	var instances []cloud.Instance
	for _, id := range ids {
		instances = append(instances, cloud.Instance{ID: id, State: cloud.Alive, Tags: l.Request.Tags})
	}
	p.Launched(epoch, l.ID(), instances, nil)
	return p
}

func TestJoining(t *testing.T) {
	first := wire.Hello{Instance: "i", Secret: "secret", Key: "key", Size: size}
	with := func(change func(*wire.Hello)) wire.Hello { h := first; change(&h); return h }
	for name, test := range map[string]struct {
		joined   bool
		after    time.Duration
		hello    wire.Hello
		admitted bool
		state    worker.State
	}{
		"the first key":                     {false, 0, first, true, worker.Idle},
		"a wrong secret":                    {false, 0, with(func(h *wire.Hello) { h.Secret = "guess" }), false, worker.Booting},
		"an instance that was not reported": {false, 0, with(func(h *wire.Hello) { h.Instance = "j" }), false, worker.Booting},
		"no key":                            {false, 0, with(func(h *wire.Hello) { h.Key = "" }), false, worker.Booting},
		"a GPU is missing":                  {false, 0, with(func(h *wire.Hello) { h.Size.GPUs = 0 }), false, worker.Booting},
		"after boot_timeout":                {false, time.Hour, first, false, worker.Booting},
		"the same key, long after":          {true, time.Hour, with(func(h *wire.Hello) { h.Secret = "" }), true, worker.Idle},
		"a second key":                      {true, 0, with(func(h *wire.Hello) { h.Key = "other" }), false, worker.Terminating},
		"a second key and no secret":        {true, 0, with(func(h *wire.Hello) { h.Key, h.Secret = "other", "" }), false, worker.Idle},
		"a second key, long after":          {true, time.Hour, with(func(h *wire.Hello) { h.Key = "other" }), false, worker.Idle},
	} {
		p := booting("i")
		if test.joined {
			if _, err := p.Admit(epoch, first, 1); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := p.Admit(epoch.Add(test.after), test.hello, 2); (err == nil) != test.admitted || p.Nodes()[0].State != test.state {
			t.Errorf("%s: got %v and a node that is %s; want admitted %t and %s", name, err, p.Nodes()[0].State, test.admitted, test.state)
		}
	}
}

func TestAShortLaunchDropsTheRest(t *testing.T) {
	if changes := booting("i", "j").Flush(); len(changes.Nodes) != 2 || !slices.Equal(changes.Dropped, []container.NodeID{3}) {
		t.Errorf("got %+v", changes)
	}
}

func TestAbsenceFromListingsSettlesOnlyANodeThatIsBeingEnded(t *testing.T) {
	p := booting("i", "j")
	p.StartTermination(epoch, p.Nodes()[0], worker.Cause{})
	for _, step := range []struct {
		after time.Duration
		left  int
	}{{5 * time.Minute, 2}, {5*time.Minute + 59*time.Second, 2}, {6 * time.Minute, 1}, {9 * time.Minute, 1}} {
		if p.Listed(epoch.Add(step.after), p.List(epoch.Add(step.after)), cloud.Page{}, nil); len(p.Nodes()) != step.left {
			t.Errorf("after %s, %d nodes are left; want %d", step.after, len(p.Nodes()), step.left)
		}
	}
}

func TestOneInstanceThatCannotBeEndedIsSoonAlone(t *testing.T) {
	p := booting("a", "b", "bad", "c", "d", "e", "f", "g")
	for _, n := range p.Nodes() {
		p.StartTermination(epoch, n, worker.Cause{})
	}
	ended := map[string]bool{}
	for range 10 {
		now := p.TerminateDue()
		ids := p.Terminate(now, 1000)
		if slices.Contains(ids, "bad") {
			p.Terminated(now, ids, &cloud.Error{Class: cloud.Misconfigured})
			continue
		}
		p.Terminated(now, ids, nil)
		for _, id := range ids {
			ended[id] = true
		}
	}
	if len(ended) != 7 {
		t.Errorf("ten calls ended only %v", ended)
	}
}

func TestAnInstanceThatTheCloudBlamesCostsTheRestOneCall(t *testing.T) {
	p := booting("a", "bad", "c")
	for _, n := range p.Nodes() {
		p.StartTermination(epoch, n, worker.Cause{})
	}
	p.Terminated(epoch, p.Terminate(epoch, 1000), &cloud.Error{Class: cloud.Misconfigured, Culprits: []string{"bad"}})
	later := epoch.Add(time.Second)
	if rest, alone := p.Terminate(later, 1000), p.Terminate(later, 1000); !slices.Equal(rest, []string{"a", "c"}) || !slices.Equal(alone, []string{"bad"}) {
		t.Errorf("the next calls name %v and %v", rest, alone)
	}
}

func TestWrongCredentialsDoNotSplitATermination(t *testing.T) {
	p := booting("a", "b", "c")
	for _, n := range p.Nodes() {
		p.StartTermination(epoch, n, worker.Cause{})
	}
	p.Terminated(epoch, p.Terminate(epoch, 1000), &cloud.Error{Class: cloud.Misconfigured, Scope: cloud.ScopeAll})
	if due := p.TerminateDue(); !due.After(epoch) || len(p.Terminate(due, 1000)) != 3 {
		t.Errorf("the next call is due after %s, or does not name all", due.Sub(epoch))
	}
}

func TestADeadlineCountsOnlyTimeSpentListening(t *testing.T) {
	p := booting("i")
	p.RestartDeadlines(epoch.Add(time.Hour))
	if p.Expire(epoch.Add(time.Hour)); p.Nodes()[0].State != worker.Booting || !p.NextDeadline().Equal(epoch.Add(70*time.Minute)) {
		t.Errorf("the node is %s, with a deadline of %s", p.Nodes()[0].State, p.NextDeadline().Sub(epoch))
	}
}
