package sim_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

func onSpot(r container.Request) container.Request {
	r.Spot, r.MaxAttempts = new(true), 1
	return r
}

func (c *cluster) markets() (spot []bool) {
	for _, m := range c.Cloud.Machines() {
		spot = append(spot, m.Request.Offering.Spot)
	}
	return spot
}

func TestAnInterruptionUsesNoAttemptAndAfterTwoTheWorkRunsOnDemand(t *testing.T) {
	for name, interrupt := range map[string]func(c *cluster, machine string){
		"a notice":  func(c *cluster, machine string) { c.Reclaim(machine, 2*time.Minute) },
		"no notice": func(c *cluster, machine string) { c.Kill(machine) },
		"a notice while no dispatcher runs": func(c *cluster, machine string) {
			c.Crash()
			c.Reclaim(machine, 2*time.Minute)
			c.Start()
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, onEC2, selling(c4("a", 0.2, false), c4("a", 0.1, true)))
			c.submit(onSpot(work(1, 4, time.Hour)))
			for attempt := 1; attempt <= 2; attempt++ {
				c.RunFor(bootTime + 5*time.Second) // well within the two minutes
				equal(t, "attempts", c.container(1).Attempts, attempt)
				interrupt(c, fmt.Sprintf("fake-%06d", attempt))
			}
			c.awaitEmpty(2 * time.Hour)
			got := c.container(1)
			equal(t, "the end", fmt.Sprint(got.State, got.Attempts, got.Interruptions, c.markets()), "complete3 2 [true true false]")
		})
	}
}

func TestANodeUnderNoticeCannotBeResumed(t *testing.T) {
	c := newCluster(t, onEC2, selling(c4("a", 0.1, true)))
	c.submit(onSpot(work(1, 4, time.Hour)))
	c.await(1, container.Running, 2*bootTime)
	must(t, c.Do(model.NodeCommand{Node: 1, Verb: model.HoldNode}).Err)
	c.Reclaim("fake-000001", 2*time.Minute)
	c.RunFor(time.Second)
	if err := c.Do(model.NodeCommand{Node: 1, Verb: model.ResumeNode}).Err; !errors.Is(err, model.ErrNodeState) {
		t.Errorf("got %v", err)
	}
}

func TestAnOperatorWhoEndsASpotNodeCostsAnAttempt(t *testing.T) {
	c := newCluster(t, onEC2, selling(c4("a", 0.1, true)))
	c.submit(onSpot(work(1, 4, time.Hour)))
	c.await(1, container.Running, 2*bootTime)
	must(t, c.Do(model.NodeCommand{Node: 1, Verb: model.TerminateNode}).Err)
	c.await(1, container.Failed, time.Minute)
}

func TestSpotFallsBackToOtherOfferingsAndThenOnDemand(t *testing.T) {
	c := newCluster(t, onEC2, selling(c4("a", 0.2, false), c4("a", 0.1, true), c4("b", 0.11, true)),
		refusing(&cloud.Error{Class: cloud.NoCapacity, Scope: cloud.ScopeStock}, func(o cloud.Offering) bool { return o.Spot }))
	c.submit(onSpot(work(20, 4, time.Hour)))
	c.await(20, container.Running, bootTime+2*time.Second)
	var tried []string
	for _, call := range c.Cloud.Calls(cloud.OpLaunch) {
		tried = append(tried, call.Offering.String())
	}
	equal(t, "launches", fmt.Sprint(tried), "[c4 (spot) in a c4 (spot) in b c4 in a]")
}

func TestLaunchesFollowSpotPrices(t *testing.T) {
	m := &market{Catalog: cloud.Catalog{Offerings: []cloud.Offering{c4("a", 0.1, true), c4("b", 0.11, true)}}}
	c := newCluster(t, onEC2, m.serve)
	c.RunFor(time.Second)
	m.Offerings[0] = c4("a", 0.15, true)
	c.RunFor(6 * time.Minute)
	c.submit(onSpot(work(1, 4, time.Hour)))
	equal(t, "the subnet", c.Cloud.Machines()[0].Request.Offering.Subnet, "b")
}
