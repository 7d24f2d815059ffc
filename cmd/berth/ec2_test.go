package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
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

const onEC2 = `runtime: process
cloud: {driver: ec2, sync_interval: 1s, ec2: {image_id: ami-x86, subnets: [subnet-a]}}
instance_types: [{name: m6i.large}]
`

// A region is the fake EC2, with a real agent for each of its instances, started from the join value in its user data.
type region struct {
	*ec2face.Face
	t       *testing.T
	dir     string
	notices sync.Map // the instances that have their spot notice
	agents  map[string]*exec.Cmd
}

func startRegion(t *testing.T, options fake.Options) *region {
	options.Now, options.ShutdownTime = time.Now, 300*time.Millisecond
	r := &region{Face: ec2face.Start(t, options), t: t, dir: t.TempDir(), agents: map[string]*exec.Cmd{}}
	ctx, stop := context.WithCancel(context.Background())
	var following sync.WaitGroup
	following.Go(func() {
		for ctx.Err() == nil {
			r.follow()
			time.Sleep(10 * time.Millisecond)
		}
	})
	t.Cleanup(func() {
		stop()
		following.Wait()
		for id := range r.agents {
			r.powerOff(id)
		}
	})
	return r
}

func (r *region) follow() {
	for _, m := range r.Cloud.Machines() {
		switch agent, booted := r.agents[m.ID]; {
		case !booted && m.Ends.IsZero():
			r.agents[m.ID] = r.boot(m)
		case agent != nil && !m.Ends.IsZero():
			r.powerOff(m.ID)
		}
	}
}

// boot gives the agent a stand-in for the metadata service, on loopback.
func (r *region) boot(m fake.Machine) *exec.Cmd {
	metadata := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch _, noticed := r.notices.Load(m.ID); {
		case req.Method == http.MethodPut:
			w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "300")
			fmt.Fprintf(w, "token")
		case noticed && req.URL.Path == "/latest/meta-data/spot/instance-action" && req.Header.Get("X-Aws-Ec2-Metadata-Token") == "token":
			fmt.Fprintf(w, `{"action": "terminate", "time": "2030-01-02T03:04:05Z"}`)
		default:
			http.NotFound(w, req)
		}
	}))
	r.t.Cleanup(metadata.Close)
	size := m.Request.Offering.Size
	agent := exec.CommandContext(context.Background(), "berth", "agent", "--instance-id", m.ID, "--state-dir", filepath.Join(r.dir, m.ID),
		"--cpus", size.CPUs.String(), "--memory", size.Memory.String(), "--metadata-url", metadata.URL)
	agent.Env = slices.Concat(os.Environ(), realpart.AWSEnv(r.URL), []string{wire.JoinVariable + "=" + m.Request.Join, "PATH=" + r.dir + ":" + os.Getenv("PATH")})
	if err := agent.Start(); err != nil {
		r.t.Error(err)
		return nil
	}
	return agent
}

func (r *region) powerOff(id string) {
	if agent := r.agents[id]; agent != nil {
		_, _ = agent.Process.Signal(syscall.SIGTERM), agent.Wait()
		r.agents[id] = nil
	}
}

func (r *region) serve(settings string, env ...string) *server {
	return startServer(r.t, settings, append(realpart.AWSEnv(r.URL), env...)...)
}

// expectAllGone requires that so many instances were ever launched, and that none is left.
func (r *region) expectAllGone(launched int) {
	r.t.Helper()
	machines := r.Cloud.Machines()
	if len(machines) != launched || slices.ContainsFunc(machines, func(m fake.Machine) bool { return m.Ends.IsZero() }) {
		r.t.Errorf("the cloud has had %+v; want %d instances, all ended", machines, launched)
	}
}

func (s *server) awaitReason(id container.ID, code container.ReasonCode, words string) {
	s.t.Helper()
	realpart.Eventually(s.t, func() error {
		if c, err := s.Container(s.t.Context(), id); err != nil || c.Reason.Code != code || !strings.Contains(c.Reason.Message, words) {
			return fmt.Errorf("its reason is %+v (%w), want %s, saying %q", c.Reason, err, code, words)
		}
		return nil
	})
}

func (s *server) submitOne(r container.Request, script string) {
	s.t.Helper()
	r.Command, r.Workdir = []string{"sh", "-c", script}, s.dir
	_, err := s.Submit(s.t.Context(), r)
	must(s.t, err)
}

func TestContainersRunOnEC2OverTLSAndLeaveNothing(t *testing.T) {
	r := startRegion(t, fake.Options{ListDelay: time.Second, PageSize: 2})
	theirs, err := r.Cloud.Launch(t.Context(), cloud.LaunchRequest{Token: "t", Count: 1, Tags: cloud.Tags{Cluster: "berth", Identity: "another database"}})
	must(t, err)
	s := r.serve(onEC2 + "advertise_url: https://ADDRESS\npool: {idle_timeout: 200ms}")
	ids := s.shell(6, gated)
	s.await(6, container.Running)
	pool, err := s.Nodes(t.Context())
	must(t, err)
	if n := pool.Nodes[0]; len(pool.Nodes) != 3 || n.Price != 0.096 || n.Volume != 100*container.GiB || n.CostPerHour < 0.1069 || n.Cost <= 0 || n.Zone != "us-east-1a" {
		t.Errorf("the pool is %+v", pool.Nodes)
	}
	if join, err := wire.ParseJoin(r.Cloud.Machines()[1].Request.Join); err != nil || join.Pin == "" || !strings.HasPrefix(join.URL, "https://") {
		t.Errorf("the nodes joined with %+v (%v)", join, err)
	}

	must(t, s.stop(syscall.SIGTERM)) // the key that the nodes have pinned outlasts a restart
	s.start()
	s.touch("go")
	s.await(6, container.Complete)
	s.expectEachOnce(ids)
	s.awaitStatus(poolIsEmpty)
	if c, err := s.Container(t.Context(), ids[0]); err != nil || c.Cost <= 0 || len(r.Requests("RunInstances")) != 1 || !r.Cloud.Machines()[0].Ends.IsZero() {
		t.Errorf("got %+v (%v) after %d launch calls, and another's instance is %+v", c, err, len(r.Requests("RunInstances")), r.Cloud.Machines()[0])
	}
	r.Cloud.Kill(theirs[0].ID, "")
	r.expectAllGone(4)

	status := s.command("status")
	status.Env = append(status.Env, "BERTH_URL="+strings.Replace(s.url, "http", "https", 1))
	if output, _ := status.CombinedOutput(); !strings.Contains(string(output), "set BERTH_CA_FILE") {
		t.Errorf("a client that does not trust the certificate said %q", output)
	}
	trusting := s.command("status")
	trusting.Env = slices.Concat(status.Env, []string{"BERTH_CA_FILE=state/tls.crt"})
	if output, err := trusting.CombinedOutput(); err != nil {
		t.Errorf("a client that trusts it said %q", output)
	}
}

func TestKillingTheDispatcherInACloudCallLeavesNoDuplicateAndNoLeak(t *testing.T) {
	for _, action := range []string{"RunInstances", "TerminateInstances"} {
		for _, moment := range []string{"before", "after"} {
			t.Run(moment+" "+action+" takes effect", func(t *testing.T) {
				t.Parallel()
				r := startRegion(t, fake.Options{ListDelay: 2 * time.Second})
				s := r.serve(onEC2 + "pool: {idle_timeout: 100ms}")
				var first atomic.Bool
				called, killed := make(chan struct{}), make(chan struct{})
				hold := func(request url.Values) error {
					if request.Get("Action") != action || first.Swap(true) {
						return nil
					}
					close(called)
					<-killed
					return os.ErrClosed
				}
				r.Change(func(a *ec2face.Account) {
					if a.Before = hold; moment == "after" {
						a.Before, a.After = nil, func(request url.Values) { _ = hold(request) }
					}
				})
				ids := s.shell(4, "echo $BERTH_CONTAINER_ID >> starts")
				<-called
				_ = s.stop(syscall.SIGKILL)
				close(killed)
				s.start()
				s.await(4, container.Complete)
				s.awaitStatus(poolIsEmpty)
				s.expectEachOnce(ids)
				r.expectAllGone(2)
			})
		}
	}
}

func TestWhatAWSRefusesIsTheReasonInItsOwnWords(t *testing.T) {
	const fullySet = "instance_types: [{name: m6i.large, cpus: 2, memory: 8GiB, price: 0.1}]"
	for name, test := range map[string]struct {
		settings, key string
		spoil         func(*ec2face.Account)
		code          container.ReasonCode
		words         string
	}{
		"wrong credentials": {onEC2, "wrong", nil, container.CloudError, "AuthFailure: AWS was not able to validate the provided access credentials"},
		"wrong credentials and nothing to look up": {strings.Replace(onEC2, "instance_types: [{name: m6i.large}]", fullySet, 1), "wrong", nil,
			container.CloudError, "AuthFailure: AWS was not able to validate the provided access credentials"},
		"a missing image": {onEC2, "dummy", func(a *ec2face.Account) { delete(a.Images, "ami-x86") },
			container.CloudError, "InvalidAMIID.NotFound: The image id '[ami-x86]' does not exist"},
		"a full subnet": {onEC2, "dummy", func(a *ec2face.Account) { a.Subnets["subnet-a"] = ec2face.Subnet{Zone: "us-east-1a"} },
			container.CloudCapacity, "InsufficientFreeAddressesInSubnet: There are not enough free addresses in subnet 'subnet-a'"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startRegion(t, fake.Options{})
			if test.spoil != nil {
				r.Change(test.spoil)
			}
			s := r.serve(test.settings, "AWS_ACCESS_KEY_ID="+test.key)
			s.awaitReason(s.shell(3, "true")[2], test.code, test.words)
			if test.spoil != nil { // and once it is mended, nobody has to tell berth
				r.Change(func(a *ec2face.Account) {
					a.Images["ami-x86"], a.Subnets["subnet-a"] = ec2face.Image{Arch: "x86_64", RootDevice: "/dev/xvda"}, ec2face.Subnet{Zone: "us-east-1a", Addresses: 9}
				})
				s.await(3, container.Complete)
			}
		})
	}
}

func TestASpotNoticeMovesTheWorkBeforeTheNodeGoes(t *testing.T) {
	t.Parallel()
	r := startRegion(t, fake.Options{})
	s := r.serve(onEC2)
	s.submitOne(container.Request{Spot: new(true), MaxAttempts: 1}, `trap 'echo saved >> starts; exit' TERM; `+gated)
	s.await(1, container.Running)
	s.awaitFile("starts", 1)
	r.notices.Store("fake-000001", true)
	s.awaitAttempt(1, 2)
	s.awaitFile("starts", 3)
	r.Cloud.Kill("fake-000002", "Server.SpotInstanceTermination")
	s.awaitAttempt(1, 3)
	s.touch("go")
	s.await(1, container.Complete)
	why, err := s.Why(t.Context(), 1, time.Time{})
	noticed := slices.ContainsFunc(why.Timeline, func(m api.Moment) bool {
		return strings.Contains(m.Message, "takes this spot node back at 2030-01-02T03:04:05Z")
	})
	if m := r.Cloud.Machines(); err != nil || !noticed || len(m) != 3 || !m[1].Request.Offering.Spot || m[2].Request.Offering.Spot || !strings.Contains(read(s.path("starts")), "saved") {
		t.Errorf("the machines are %+v, and its story %+v (%v)", m, why.Timeline, err)
	}
}

func TestWorkGoesToItsOwnArchitectureAndAGPUNodeWaitsForItsDriver(t *testing.T) {
	t.Parallel()
	r := startRegion(t, fake.Options{})
	must(t, os.WriteFile(filepath.Join(r.dir, "nvidia-smi"), []byte("#!/bin/sh\necho asked >> $0.calls; cat $0.gpus\n"), 0o700))
	s := r.serve(strings.Replace(onEC2, "}]", "}, {name: m7g.large, image_id: ami-arm}, {name: g5.xlarge, image_id: ami-gpu}]", 1))
	s.submitOne(container.Request{Arch: container.ARM64}, "true")
	s.await(1, container.Complete)
	s.submitOne(container.Request{}, "true")
	s.await(2, container.Complete)
	must(t, os.Remove(filepath.Join(r.dir, "nvidia-smi.calls")))
	s.submitOne(container.Request{Resources: container.Resources{GPUs: 1}}, "echo $CUDA_VISIBLE_DEVICES")
	realpart.Eventually(t, func() error {
		if calls := strings.Count(read(filepath.Join(r.dir, "nvidia-smi.calls")), "\n"); calls < 5 {
			return fmt.Errorf("the agent has counted its GPUs %d times", calls)
		}
		return nil
	})
	s.awaitReason(3, container.NodeBooting, "g5.xlarge")
	must(t, os.WriteFile(filepath.Join(r.dir, "nvidia-smi.gpus"), []byte("GPU 0: A10G\n"), 0o600))
	s.await(3, container.Complete)
	var types []string
	for _, m := range r.Cloud.Machines() {
		types = append(types, m.Request.Offering.Type)
	}
	if fmt.Sprint(types) != "[m7g.large m6i.large g5.xlarge]" || s.output(3) != "0\n" {
		t.Errorf("the nodes were %v, and the last container had the GPUs %q", types, s.output(3))
	}
}

func TestCloudCommands(t *testing.T) {
	t.Parallel()
	r := startRegion(t, fake.Options{})
	t.Cleanup(func() { r.expectAllGone(2) })
	scripts(t, "testdata/ec2/*.txtar", "cloud: {driver: ec2, ec2: {image_id: ami-x86}}\ninstance_types: [{name: m6i.large}]", realpart.AWSEnv(r.URL)...)
}
