package dispatcher

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/ec2"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/drivers"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
)

const (
	bootPollInterval = 100 * time.Millisecond
	terminateTimeout = 10 * time.Minute

	// maxTerminateFailures is more than one because a cloud may not know of a new instance at first.
	maxTerminateFailures = 5
)

// CheckBoot launches one node, waits for its agent to join, and terminates it. The
// node has the named instance type, or the first in the settings if typeName is
// empty. Even if ctx ends, CheckBoot returns only once the node is gone, or with a
// finding that says what may be left.
//
// It runs a dispatcher of its own at the configured address, so no other may be
// running there. That dispatcher has a temporary database, so it never touches
// another's nodes.
func CheckBoot(ctx context.Context, settings config.Config, typeName string, options Options) (*CloudReport, error) {
	c, err := bootCheckSettings(ctx, settings, typeName, options)
	if err != nil {
		return nil, err
	}
	c.StateDir, err = os.MkdirTemp("", "berth-check-")
	if err != nil {
		return nil, err
	}
	options.AdminToken = rand.Text()
	check := &bootCheck{report: &CloudReport{}, config: &c, subnets: len(c.Cloud.EC2.Subnets)}

	// The pool's own boot_timeout should end the wait. This timeout is only a backstop.
	bootCtx, cancelBoot := context.WithTimeout(ctx, time.Duration(c.Pool.BootTimeout)+terminateTimeout)
	defer cancelBoot()
	started, err := withServer(bootCtx, c, options, check.waitForBoot)
	if !started {
		return nil, errors.Join(err, os.RemoveAll(c.StateDir))
	}
	if err != nil {
		check.report.add(cloud.Failed, "boot", "the node had not joined: "+err.Error(), "")
	}

	// Restart with a pool that may have no nodes, so that the terminated one is not replaced.
	c.Pool.MaxNodes = 0
	c.Pool.MinIdle = 0
	cleanupCtx, cancelCleanup := context.WithTimeout(context.WithoutCancel(ctx), terminateTimeout)
	defer cancelCleanup()
	if _, err := withServer(cleanupCtx, c, options, check.terminateNode); err != nil {
		check.report.add(cloud.Failed, "terminate",
			fmt.Sprintf("%s may still be running: %v", cmp.Or(check.instanceID, "an instance"), err),
			"terminate it by hand, and check that the dispatcher may call TerminateInstances")
	}
	return check.report, os.RemoveAll(c.StateDir)
}

// bootCheckSettings returns settings under which a dispatcher launches exactly one
// node of a type, with no work to run.
func bootCheckSettings(
	ctx context.Context, settings config.Config, typeName string, options Options,
) (config.Config, error) {
	c, err := Resolve(ctx, settings)
	if err != nil {
		return c, err
	}
	instanceType, err := bootType(ctx, &c, typeName, options)
	if err != nil {
		return c, err
	}

	c.Database = ""
	c.ClusterURL = "" // it may lead to the real cluster, which does not know this node
	c.InstanceTypes = []config.InstanceType{instanceType}
	c.Owners = nil // their defaults may name the other types
	c.Pool.MaxNodes = 1
	c.Pool.MinIdle = 1
	c.Pool.MaxCPUs = 0
	c.Pool.MaxCostPerHour = 0
	// An idle node is launched only if it could run a container of the default size.
	c.Defaults = config.Defaults{CPUs: 1, Memory: 1, Arch: cmp.Or(instanceType.Arch, ec2.ArchOf(instanceType.Name))}
	return c, nil
}

// withServer starts a dispatcher, calls use with a client for it, and stops it when
// use returns. started is false if the dispatcher failed before it served requests.
func withServer(
	ctx context.Context, c config.Config, options Options, use func(context.Context, *client.Client) error,
) (started bool, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	result := make(chan error, 1)
	options.Ready = func(url string) {
		started = true
		berth := client.New(url, options.AdminToken)
		// The server is this very process, so its certificate needs no checking.
		berth.HTTP = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
		go func() {
			defer stop()
			result <- use(ctx, berth)
		}()
	}

	serveErr := Serve(ctx, c, options)
	if !started {
		return false, serveErr
	}
	stop()
	useErr := <-result
	return true, cmp.Or(serveErr, useErr)
}

// A bootCheck follows one node through the dispatcher's own API.
type bootCheck struct {
	report  *CloudReport
	config  *config.Config
	subnets int // how many the settings have

	instanceID  string    // empty until the cloud has provided an instance
	unreadSince time.Time // the decisions before this have been read
}

// poll returns the pool's nodes, and the decisions made since the last poll.
func (b *bootCheck) poll(ctx context.Context, berth *client.Client) ([]api.Node, []api.Decision, error) {
	pool, err := berth.Nodes(ctx)
	if err != nil {
		return nil, nil, cmp.Or(ctx.Err(), err)
	}
	if len(pool.Nodes) > 0 {
		b.instanceID = cmp.Or(pool.Nodes[0].InstanceID, b.instanceID)
	}

	page, err := berth.Decisions(ctx, api.DecisionFilter{Since: b.unreadSince}, api.Paging{})
	if err != nil {
		return nil, nil, cmp.Or(ctx.Err(), err)
	}
	if count := len(page.Decisions); count > 0 {
		b.unreadSince = page.Decisions[count-1].At.Add(time.Nanosecond)
	}
	return pool.Nodes, page.Decisions, nil
}

// waitForBoot adds a finding once the node has joined, or once it is clear that it will not.
func (b *bootCheck) waitForBoot(ctx context.Context, berth *client.Client) error {
	began := time.Now()
	launchFailures := 0
	for {
		_, decisions, err := b.poll(ctx, berth)
		if err != nil {
			return err
		}
		for _, d := range decisions {
			switch d.Action {
			case model.ActionReady:
				bootTime := time.Since(began).Round(time.Second)
				b.report.pass("boot", fmt.Sprintf("a %s joined after %s: %s", d.Type, bootTime, d.Message))
				return nil
			case model.ActionTerminate:
				b.reportNeverJoined(d.Message)
				return nil
			case model.ActionLaunchFailed:
				// One subnet may fail where another would work, so give each a chance.
				launchFailures++
				if launchFailures > b.subnets {
					b.report.add(cloud.Failed, "boot", d.Message,
						"raise the quota or correct the setting that the cloud's error names, or try another --type")
					return nil
				}
			}
		}
		time.Sleep(bootPollInterval)
	}
}

func (b *bootCheck) reportNeverJoined(why string) {
	message := fmt.Sprintf("%s never joined: %s", cmp.Or(b.instanceID, "the node"), why)
	fix := fmt.Sprintf("read its console with aws ec2 get-console-output --output text --instance-id %s; "+
		"check that it can reach advertise_url and its package mirrors", cmp.Or(b.instanceID, "ID"))
	withdrawalFix := drivers.Named(b.config.Cloud.Driver).WithdrawalFix(b.config, why)
	b.report.add(cloud.Failed, "boot", message, cmp.Or(withdrawalFix, fix))
}

// terminateNode terminates the node, and waits until it is gone.
func (b *bootCheck) terminateNode(ctx context.Context, berth *client.Client) error {
	failures := 0
	for {
		nodes, decisions, err := b.poll(ctx, berth)
		if err != nil {
			return err
		}
		for _, d := range decisions {
			if d.Action == model.ActionTerminateFailed || d.Action == model.ActionListFailed {
				failures++
			}
			if failures >= maxTerminateFailures {
				return errors.New(d.Message)
			}
		}
		if len(nodes) == 0 {
			break
		}
		for _, n := range nodes {
			// This is refused while the node is still launching. The next poll tries again.
			_ = berth.CommandNode(ctx, n.ID, "terminate")
		}
		time.Sleep(bootPollInterval)
	}

	if b.instanceID != "" {
		b.report.pass("terminate", b.instanceID+" is gone")
	}
	return nil
}
