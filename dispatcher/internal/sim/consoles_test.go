package sim_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	consoleSettings = `
pool: {max_nodes: 300, boot_timeout: 10m}
instance_types: [{name: c4, arch: amd64, cpus: 4, memory: 16GiB, price: 0.2}]
`
	consoleBootTimeout = 10 * time.Minute
	curlError          = "curl: (28) Failed to connect to dispatcher port 80"
)

func printingCurlError(o *sim.Options) {
	o.Cloud.Console = func(fake.Machine) string { return "Booting\n" + curlError + "\nlogin:" }
}

func (c *cluster) consoleReads() []fake.Call {
	return slices.DeleteFunc(c.Cloud.Calls(cloud.OpList), func(call fake.Call) bool { return call.Console == "" })
}

func (c *cluster) expectEvidence(phrase string) {
	c.t.Helper()
	stalls := c.Summary().Stalls
	if !slices.ContainsFunc(stalls, func(s model.Stall) bool { return strings.Contains(s.Private, phrase) }) {
		c.t.Errorf("the stalls are %+v, want one with the evidence %q", stalls, phrase)
	}
}

func TestOnlyAFewConsolesAreReadWhenHundredsOfBootsFail(t *testing.T) {
	c := newCluster(t, consoleSettings, typeNeverBoots("c4"), printingCurlError)
	c.submit(work(300, 4, time.Hour))
	c.RunFor(consoleBootTimeout + 30*time.Second)

	reads := c.consoleReads()
	if len(reads) == 0 || len(reads) > 10 {
		t.Fatalf("%d consoles were read, want 1 to 10", len(reads))
	}
	ended := c.Cloud.Machines()[0].Ends.Add(-20 * time.Second) // the time that a shutdown takes
	equal(t, "the first console read", reads[0].Console, "fake-000001")
	equal(t, "read before the termination", reads[0].At.Before(ended), true)
	c.expectEvidence("its console says: " + curlError)
}

func TestAnOverdueBootIsQuotedBeforeTheBootTimeout(t *testing.T) {
	allButTheFirst := func(m fake.Machine) bool { return m.ID != "fake-000001" }
	c := newCluster(t, consoleSettings, neverBooting(allButTheFirst), printingCurlError)
	c.submit(work(1, 4, time.Minute))
	c.await(1, container.Complete, time.Hour)
	c.awaitEmpty(time.Hour)

	c.submit(work(5, 4, time.Hour))
	c.RunFor(consoleBootTimeout - time.Minute)
	c.expectEvidence(curlError)
}

func TestAConsoleReadThatHangsBarelyDelaysTheTermination(t *testing.T) {
	hang := func(call fake.Call) error {
		if call.Console != "" {
			return context.DeadlineExceeded
		}
		return nil
	}
	c := newCluster(t, consoleSettings, typeNeverBoots("c4"), withFaults(hang))
	c.submit(work(1, 4, time.Hour))
	c.RunFor(consoleBootTimeout + 4*time.Second)
	equal(t, "console reads", len(c.consoleReads()), 1)
	equal(t, "terminate calls", c.terminateCalls(), 1)
}

func TestAMissingConsolePermissionIsTheStallsEvidence(t *testing.T) {
	deny := func(call fake.Call) error {
		if call.Console != "" {
			return &cloud.Error{Class: cloud.Misconfigured, Lasting: true, Message: "it needs ec2:GetConsoleOutput"}
		}
		return nil
	}
	c := newCluster(t, consoleSettings, typeNeverBoots("c4"), withFaults(deny))
	c.submit(work(1, 4, time.Hour))
	c.RunFor(5 * consoleBootTimeout)
	c.expectEvidence("ec2:GetConsoleOutput")
	equal(t, "console reads", len(c.consoleReads()), 1)
}
