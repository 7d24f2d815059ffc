package main

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/cloud/fake/ec2face"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
)

func TestContainersRunOnEC2OverTLSAndLeaveNothing(t *testing.T) {
	r := startRegion(t, fake.Options{ListDelay: time.Second, PageSize: 2})
	foreign, err := r.Cloud.Launch(t.Context(), cloud.LaunchRequest{
		Token: "t",
		Count: 1,
		Tags:  cloud.Tags{Cluster: "berth", Identity: "another database"},
	})
	must(t, err)

	s := r.startServer(onEC2 + "advertise_url: https://ADDRESS\npool: {idle_timeout: 200ms}")
	ids := s.submitShell(6, logIDUntilGo)
	s.await(6, container.Running)

	pool, err := s.Nodes(t.Context())
	must(t, err)
	assertEqual(t, len(pool.Nodes), 3)
	node := pool.Nodes[0]
	assertEqual(t, node.Price, 0.096)
	assertEqual(t, node.Volume, 100*container.GiB)
	assertEqual(t, node.Zone, "us-east-1a")
	if node.CostPerHour < 0.1069 || node.Cost <= 0 {
		t.Errorf("the node is %+v, want a cost that includes its volume", node)
	}
	join, err := wire.ParseJoin(r.Cloud.Machines()[1].Request.Join)
	if err != nil || join.Pin == "" || !strings.HasPrefix(join.URL, "https://") {
		t.Errorf("the nodes joined with %+v (%v)", join, err)
	}

	// The key that the nodes have pinned must survive a restart.
	must(t, s.stop(syscall.SIGTERM))
	s.start()
	s.touch("go")
	s.await(6, container.Complete)
	s.assertEachStartedOnce(ids)
	s.awaitStatus(poolIsEmpty)

	if c, err := s.Container(t.Context(), ids[0]); err != nil || c.Cost <= 0 {
		t.Errorf("got %+v (%v), want a container with a cost", c, err)
	}
	assertEqual(t, len(r.Requests("RunInstances")), 1)
	if machine := r.Cloud.Machines()[0]; !isRunning(machine) {
		t.Errorf("another database's instance was terminated: %+v", machine)
	}
	r.Cloud.Kill(foreign[0].ID, "")
	r.assertAllTerminated(4)

	assertClientNeedsCertificate(t, s)
}

// The region is in neither the settings nor a subnet: only the driver knows it.
func TestWithoutSubnetsOnlyTheWholeRegionIsAcceptedAsAZone(t *testing.T) {
	r := startRegion(t, fake.Options{})
	s := r.startServer(`
cloud: {driver: ec2, ec2: {image_id: ami-x86}}
instance_types: [{name: m6i.large}]
runtime: process
pool: {max_nodes: 0}`, "AWS_REGION=us-east-1")
	inZone := func(zone string) container.Request {
		return container.Request{Command: []string{"true"}, Zones: []string{zone}}
	}

	s.mustSubmit(inZone("us-east-1"))
	for zone, want := range map[string]string{
		"us-east-1a": "cloud.ec2.subnets is empty",
		"eu-west-1":  "this cluster runs in us-east-1",
	} {
		if _, err := s.Submit(t.Context(), inZone(zone)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a refusal with %q", zone, err, want)
		}
	}
}

func assertClientNeedsCertificate(t *testing.T, s *server) {
	overTLS := "BERTH_URL=" + strings.Replace(s.url, "http", "https", 1)

	untrusting := s.command("status")
	untrusting.Env = append(untrusting.Env, overTLS)
	output, _ := untrusting.CombinedOutput()
	assertContains(t, string(output), "set BERTH_CA_FILE")

	trusting := s.command("status")
	trusting.Env = append(trusting.Env, overTLS, "BERTH_CA_FILE=state/tls.crt")
	if output, err := trusting.CombinedOutput(); err != nil {
		t.Errorf("a client that trusts the certificate printed %q", output)
	}
}

func TestKillingTheDispatcherInACloudCallLeavesNoDuplicateAndNoLeak(t *testing.T) {
	for _, action := range []string{"RunInstances", "TerminateInstances"} {
		for _, moment := range []string{"before", "after"} {
			t.Run(moment+" "+action+" takes effect", func(t *testing.T) {
				t.Parallel()
				testKillInCloudCall(t, action, moment)
			})
		}
	}
}

func testKillInCloudCall(t *testing.T, action, moment string) {
	r := startRegion(t, fake.Options{ListDelay: 2 * time.Second})
	s := r.startServer(onEC2 + "pool: {idle_timeout: 100ms}")

	// The first call of the action blocks until the dispatcher has been killed.
	called := make(chan struct{})
	killed := make(chan struct{})
	var calls atomic.Int32
	blockFirstCall := func(request url.Values) error {
		if request.Get("Action") != action {
			return nil
		}
		call := calls.Add(1)
		if call > 1 {
			return nil
		}
		close(called)
		<-killed
		return os.ErrClosed
	}
	r.Change(func(account *ec2face.Account) {
		if moment == "before" {
			account.Before = blockFirstCall
		} else {
			account.After = func(request url.Values) { _ = blockFirstCall(request) }
		}
	})

	ids := s.submitShell(4, "echo $BERTH_CONTAINER_ID >> starts")
	<-called
	_ = s.stop(syscall.SIGKILL)
	close(killed)

	s.start()
	s.await(4, container.Complete)
	s.awaitStatus(poolIsEmpty)
	s.assertEachStartedOnce(ids)
	r.assertAllTerminated(2)
}

func TestAnAWSErrorAppearsInTheContainersReason(t *testing.T) {
	const authFailure = "AuthFailure: AWS was not able to validate the provided access credentials"
	tests := map[string]struct {
		settings     string
		accessKey    string
		breakAccount func(*ec2face.Account)
		wantCode     container.ReasonCode
		wantPhrase   string
	}{
		"wrong credentials": {
			settings:   onEC2,
			accessKey:  "wrong",
			wantCode:   container.CloudError,
			wantPhrase: authFailure,
		},
		"wrong credentials and nothing to look up": {
			settings:   strings.Replace(onEC2, "m6i.large", "m6i.large, cpus: 2, memory: 8GiB, price: 0.1", 1),
			accessKey:  "wrong",
			wantCode:   container.CloudError,
			wantPhrase: authFailure,
		},
		"a missing image": {
			settings:     onEC2,
			accessKey:    "dummy",
			breakAccount: func(a *ec2face.Account) { delete(a.Images, "ami-x86") },
			wantCode:     container.CloudError,
			wantPhrase:   "InvalidAMIID.NotFound: The image id '[ami-x86]' does not exist",
		},
		"a full subnet": {
			settings:     onEC2,
			accessKey:    "dummy",
			breakAccount: func(a *ec2face.Account) { a.Subnets["subnet-a"] = ec2face.Subnet{Zone: "us-east-1a"} },
			wantCode:     container.CloudCapacity,
			wantPhrase:   "InsufficientFreeAddressesInSubnet: There are not enough free addresses in subnet 'subnet-a'",
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startRegion(t, fake.Options{})
			if test.breakAccount != nil {
				r.Change(test.breakAccount)
			}
			s := r.startServer(test.settings, "AWS_ACCESS_KEY_ID="+test.accessKey)
			ids := s.submitShell(3, "true")
			s.awaitReason(ids[2], test.wantCode, test.wantPhrase)
			if test.breakAccount == nil {
				return
			}

			// Once the account is fixed, berth recovers without being told.
			r.Change(func(a *ec2face.Account) {
				a.Images["ami-x86"] = ec2face.Image{Arch: "x86_64", RootDevice: "/dev/xvda"}
				a.Subnets["subnet-a"] = ec2face.Subnet{Zone: "us-east-1a", Addresses: 9}
			})
			s.await(3, container.Complete)
		})
	}
}

// The first spot instance gets a notice, and the second disappears without one.
// The container has max_attempts 1, so neither loss may count against that.
func TestASpotNoticeMovesTheWorkBeforeTheNodeGoes(t *testing.T) {
	t.Parallel()
	r := startRegion(t, fake.Options{})
	s := r.startServer(onEC2)
	request := container.Request{Spot: new(true), MaxAttempts: 1}
	s.submitShellWith(request, `trap 'echo saved >> starts; exit' TERM; `+logIDUntilGo)
	s.await(1, container.Running)
	s.awaitFile("starts", 1)

	r.spotNotices.Store("fake-000001", true)
	s.awaitAttempt(1, 2)
	s.awaitFile("starts", 3)
	r.Cloud.Kill("fake-000002", "Server.SpotInstanceTermination")
	s.awaitAttempt(1, 3)
	s.touch("go")
	s.await(1, container.Complete)
	assertContains(t, readFile(s.path("starts")), "saved")

	why, err := s.Why(t.Context(), 1, time.Time{})
	must(t, err)
	mentionsNotice := func(moment api.Moment) bool {
		return strings.Contains(moment.Message, "takes this spot node back at 2030-01-02T03:04:05Z")
	}
	if !slices.ContainsFunc(why.Timeline, mentionsNotice) {
		t.Errorf("the timeline does not mention the notice: %+v", why.Timeline)
	}

	machines := r.Cloud.Machines()
	if len(machines) != 3 || !machines[1].Request.Offering.Spot || machines[2].Request.Offering.Spot {
		t.Errorf("the machines are %+v, want the second on spot and the third on demand", machines)
	}
}

func TestWorkGoesToItsOwnArchitectureAndAGPUNodeWaitsForItsDriver(t *testing.T) {
	t.Parallel()
	r := startRegion(t, fake.Options{})

	// This fake nvidia-smi records each call, and fails until nvidia-smi.gpus exists.
	nvidiaSMI := filepath.Join(r.dir, "nvidia-smi")
	must(t, os.WriteFile(nvidiaSMI, []byte("#!/bin/sh\necho asked >> $0.calls; cat $0.gpus\n"), 0o700))
	const moreTypes = "{name: m7g.large, image_id: ami-arm}, {name: g5.xlarge, image_id: ami-gpu}"
	s := r.startServer(strings.Replace(onEC2, "}]", "}, "+moreTypes+"]", 1))

	s.submitShellWith(container.Request{Arch: container.ARM64}, "true")
	s.await(1, container.Complete)
	s.submitShellWith(container.Request{}, "true")
	s.await(2, container.Complete)

	must(t, os.Remove(nvidiaSMI+".calls"))
	s.submitShellWith(container.Request{Resources: container.Resources{GPUs: 1}}, "echo $CUDA_VISIBLE_DEVICES")
	realpart.Eventually(t, func() error {
		if calls := strings.Count(readFile(nvidiaSMI+".calls"), "\n"); calls < 5 {
			return fmt.Errorf("the agent has counted its GPUs %d times", calls)
		}
		return nil
	})
	s.awaitReason(3, container.NodeBooting, "g5.xlarge")

	must(t, os.WriteFile(nvidiaSMI+".gpus", []byte("GPU 0: A10G\n"), 0o600))
	s.await(3, container.Complete)
	assertEqual(t, s.output(3), "0\n")

	var types []string
	for _, machine := range r.Cloud.Machines() {
		types = append(types, machine.Request.Offering.Type)
	}
	assertEqual(t, types, []string{"m7g.large", "m6i.large", "g5.xlarge"})
}

func TestCloudCommands(t *testing.T) {
	t.Parallel()
	r := startRegion(t, fake.Options{})
	t.Cleanup(func() { r.assertAllTerminated(2) })

	const settings = "cloud: {driver: ec2, ec2: {image_id: ami-x86}}\ninstance_types: [{name: m6i.large}]"
	runScripts(t, "testdata/ec2/*.txtar", settings, realpart.AWSEnv(r.URL)...)
}
