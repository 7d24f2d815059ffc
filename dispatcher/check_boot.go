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
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/ec2"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
)

const (
	bootPoll = 100 * time.Millisecond
	// endPatience is how long a node may take to be gone.
	endPatience = 10 * time.Minute
)

// CheckBoot launches one node of a type, by default the first, waits for its
// agent to join, and ends it. Even if ctx ends, it returns only once the node
// is gone, or says what is left.
//
// It runs a dispatcher of its own, on a scratch database, at the configured
// address; so no other may be running there, and no other's nodes are touched.
func CheckBoot(ctx context.Context, settings config.Config, typeName string, options Options) (*CloudReport, error) {
	c, err := Resolve(ctx, settings)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(c.InstanceTypes, func(t config.InstanceType) bool { return t.Name == typeName || typeName == "" })
	if i < 0 {
		return nil, fmt.Errorf("instance_types has no %q", typeName)
	}
	if c.StateDir, err = os.MkdirTemp("", "berth-check-"); err != nil {
		return nil, err
	}
	t := c.InstanceTypes[i]
	c.Database, c.InstanceTypes = "", []config.InstanceType{t}
	c.Pool.MaxNodes, c.Pool.MinIdle, c.Pool.MaxCPUs, c.Pool.MaxCostPerHour = 1, 1, 0, 0
	c.Defaults = config.Defaults{CPUs: 1, Memory: 1, Arch: cmp.Or(t.Arch, ec2.ArchOf(t.Name))}
	options.AdminToken = rand.Text()

	trial := &bootTrial{report: &CloudReport{}, subnets: len(c.Cloud.EC2.Subnets)}
	booting, cancel := context.WithTimeout(ctx, time.Duration(c.Pool.BootTimeout)+endPatience)
	defer cancel()
	served, err := whileServing(booting, c, options, trial.awaitBoot)
	switch {
	case !served:
		return nil, errors.Join(err, os.RemoveAll(c.StateDir))
	case err != nil:
		trial.report.note(cloud.Failed, "boot", "the node had not joined: "+err.Error(), "")
	}
	// A pool that may have no nodes launches none in place of the one that ends.
	c.Pool.MaxNodes, c.Pool.MinIdle = 0, 0
	ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), endPatience)
	defer cancel()
	if _, err := whileServing(ending, c, options, trial.awaitEnd); err != nil {
		trial.report.note(cloud.Failed, "terminate", fmt.Sprintf("%s may still be running: %v", cmp.Or(trial.instance, "an instance"), err),
			"terminate it by hand, and see that the dispatcher may call TerminateInstances")
	}
	return trial.report, os.RemoveAll(c.StateDir)
}

// whileServing runs a dispatcher for as long as act does, and reports whether it came to serve.
func whileServing(ctx context.Context, c config.Config, options Options, act func(context.Context, *client.Client) error) (served bool, err error) {
	serving, stop := context.WithCancel(ctx)
	defer stop()
	acted := make(chan error, 1)
	options.Ready = func(url string) {
		served = true
		go func() {
			defer stop()
			berth := client.New(url, options.AdminToken)
			berth.HTTP = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}} // it is this very process
			acted <- act(serving, berth)
		}()
	}
	if err = Serve(serving, c, options); served {
		stop()
		err = cmp.Or(err, <-acted)
	}
	return served, err
}

type bootTrial struct {
	report   *CloudReport
	subnets  int
	instance string
	since    time.Time // of the decisions not yet read
	refusals int
}

// follow shows each new decision to heed, until it or done says that the wait is over.
func (b *bootTrial) follow(ctx context.Context, berth *client.Client, heed func(api.Decision) (over bool, err error), done func([]api.Node) bool) error {
	for {
		pool, err := berth.Nodes(ctx)
		if err != nil {
			return cmp.Or(ctx.Err(), err)
		}
		if len(pool.Nodes) > 0 {
			b.instance = cmp.Or(pool.Nodes[0].InstanceID, b.instance)
		}
		page, err := berth.Decisions(ctx, api.DecisionFilter{Since: b.since}, api.Paging{})
		for _, d := range page.Decisions {
			b.since = d.At.Add(time.Nanosecond)
			if over, err := heed(d); over {
				return err
			}
		}
		if err != nil || done(pool.Nodes) {
			return cmp.Or(ctx.Err(), err)
		}
		time.Sleep(bootPoll)
	}
}

func (b *bootTrial) awaitBoot(ctx context.Context, berth *client.Client) error {
	began := time.Now()
	return b.follow(ctx, berth, func(d api.Decision) (bool, error) {
		switch d.Action {
		case "ready":
			b.report.note(cloud.Passed, "boot", fmt.Sprintf("a %s joined after %s: %s", d.Type, time.Since(began).Round(time.Second), d.Message), "")
		case "terminate":
			b.report.note(cloud.Failed, "boot", fmt.Sprintf("%s never joined: %s", cmp.Or(b.instance, "the node"), d.Message),
				"read what it printed, with aws ec2 get-console-output --output text --instance-id "+cmp.Or(b.instance, "ID")+
					"; see that it can reach advertise_url and its package mirrors")
		case "launch_failed":
			if b.refusals++; b.refusals <= b.subnets { // another subnet may serve
				return false, nil
			}
			b.report.note(cloud.Failed, "boot", d.Message, "raise the quota or correct the setting that the message names, or try another --type")
		default:
			return false, nil
		}
		return true, nil
	}, func([]api.Node) bool { return false })
}

func (b *bootTrial) awaitEnd(ctx context.Context, berth *client.Client) error {
	const mostRefusals = 5 // a new instance may be unknown at first
	b.refusals = 0
	err := b.follow(ctx, berth, func(d api.Decision) (bool, error) {
		if d.Action == "terminate_failed" || d.Action == "list_failed" {
			b.refusals++
		}
		return b.refusals >= mostRefusals, errors.New(d.Message)
	}, func(nodes []api.Node) bool {
		for _, n := range nodes {
			_ = berth.CommandNode(ctx, n.ID, "terminate") // one that is still launching is told the next time
		}
		return len(nodes) == 0
	})
	if err == nil && b.instance != "" {
		b.report.note(cloud.Passed, "terminate", b.instance+" is gone", "")
	}
	return err
}
