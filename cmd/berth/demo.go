package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	demoSettings = `
listen: 127.0.0.1:0
runtime: process
stall_after: 1s
pool: {max_nodes: 3, idle_timeout: 3s}
instance_types:
  - {name: small, cpus: 2, memory: 4GiB, price: 0.10}
  - {name: large, cpus: 4, memory: 8GiB, price: 0.19}
`
	// demoWork counts the primes in the stretch of numbers that its index names, then rests for a watcher's sake.
	demoWork = `BEGIN {
	from = ENVIRON["BERTH_INDEX"] * 12000
	for (n = from; n < from + 12000; n++) {
		for (d = 2; d * d <= n && n % d; d++);
		if (n > 1 && d * d > n) primes++
	}
	print primes " primes from " from " to " n - 1
	if (rest) system("sleep " rest)
}`
	demoPause = 50 * time.Millisecond
	demoBeat  = 4 * time.Second
)

func demoCommand() *cobra.Command {
	var keep bool
	command := &cobra.Command{
		Use:   "demo",
		Short: "Watch a pool of local nodes grow, shrink, stall and recover",
		Long: "Run real work on local nodes, in a scratch folder, play a quota stall and its recovery, and clean up.\n" +
			"It prints a link to the dashboard, and on a terminal takes about a minute. It needs no container engine.",
		Example: "  berth demo\n  berth demo --keep",
		Args:    cobra.NoArgs,
		RunE: does(func(ctx context.Context, out *output, _ []string) error {
			ctx, release := untilHangUp(ctx)
			defer release()
			survive(os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE) // however often it is stopped, it cleans up
			d := demo{out: out, keep: keep, began: time.Now()}
			if out.json {
				d.out = &output{stdout: out.stderr}
			}
			if isTerminal(d.out.stdout) {
				d.beat = demoBeat
			}
			if err := d.stage(ctx); err != nil {
				return err
			}
			return show(out, d.tally, func() {})
		}),
	}
	command.Flags().BoolVar(&keep, "keep", false, "go on serving afterwards, until interrupted")
	return command
}

type demo struct {
	out   *output
	keep  bool
	beat  time.Duration // the unit of the pauses that let a person follow; 0 if nobody watches
	quota demoQuota
	berth *client.Client
	began time.Time
	shown string
	tally struct {
		Completed     int `json:"completed"`
		NodesLaunched int `json:"nodes_launched"`
	}
}

// A demoQuota is a driver whose account's quota can be used up.
type demoQuota struct {
	cloud.Driver
	usedUp   atomic.Bool
	launched atomic.Int64 // the instances that it has allowed
}

func (q *demoQuota) wrap(driver cloud.Driver) cloud.Driver {
	q.Driver = driver
	return q
}

func (q *demoQuota) Launch(ctx context.Context, req cloud.LaunchRequest) ([]cloud.Instance, error) {
	if q.usedUp.Load() {
		return nil, &cloud.Error{Class: cloud.Quota, Scope: cloud.ScopeAll, Code: "VcpuLimitExceeded", Message: "the demo allows no more vCPUs"}
	}
	instances, err := q.Driver.Launch(ctx, req)
	q.launched.Add(int64(len(instances)))
	return instances, err
}

// stage runs the demo against a dispatcher of its own, and leaves nothing behind however it ends.
func (d *demo) stage(ctx context.Context) (err error) {
	settings, parseErr := config.Parse([]byte(demoSettings))
	executable, err := os.Executable()
	if err := errors.Join(parseErr, err); err != nil {
		return err
	}
	if settings.StateDir, err = os.MkdirTemp("", "berth-demo-"); err != nil {
		return err
	}
	ready := make(chan string, 1)
	options := dispatcher.Options{Executable: executable, AdminToken: rand.Text(), WrapDriver: d.quota.wrap,
		Ready: func(url string) { ready <- url }}
	tasks, alive := errgroup.WithContext(context.WithoutCancel(ctx))
	serving, stop := context.WithCancel(alive)
	tasks.Go(func() error { return dispatcher.Serve(serving, settings, options) })
	select {
	case url := <-ready:
		d.berth = client.New(url, options.AdminToken)
		d.out.printf("The dashboard, signed in: %s/#token=%s&range=10m\n\n", url, options.AdminToken)
		err = errors.Join(d.perform(ctx), d.clear(alive))
	case <-alive.Done():
	}
	stop()
	if err := errors.Join(err, tasks.Wait(), os.RemoveAll(settings.StateDir)); err != nil {
		return err
	}
	d.out.printf("\nDone: %d containers ran on %d nodes. No process or file is left.\n", d.tally.Completed, d.tally.NodesLaunched)
	return nil
}

func (d *demo) perform(ctx context.Context) error {
	for _, act := range []func(context.Context) error{d.invite, d.grow, d.reuse, d.shrink, d.stallAndRecover, d.finish} {
		if err := act(ctx); err != nil {
			return err
		}
	}
	return nil
}

// linger gives a person so many beats to look.
func (d *demo) linger(ctx context.Context, beats time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(beats * d.beat):
	}
	return ctx.Err()
}

func (d *demo) invite(ctx context.Context) error {
	if d.beat > 0 {
		d.out.printf("The work begins in %s.\n\n", 3*d.beat)
	}
	return d.linger(ctx, 3)
}

func (d *demo) grow(ctx context.Context) error {
	d.out.printf("1. A burst of 24 containers finds an empty pool. Nodes boot, up to pool.max_nodes (3).\n")
	return d.burst(ctx, 24, nil)
}

func (d *demo) reuse(ctx context.Context) error {
	d.out.printf("\n2. A second burst of 12 reuses the idle nodes.\n")
	return d.burst(ctx, 12, nil)
}

func (d *demo) shrink(ctx context.Context) error {
	d.out.printf("\n3. After pool.idle_timeout (3s) the pool shrinks.\n")
	since := time.Now()
	if err := d.watch(ctx, poolIsEmpty); err != nil {
		return err
	}
	return d.recount(ctx, since)
}

// stallAndRecover needs an empty pool: a quota is no stall while nodes are at work.
func (d *demo) stallAndRecover(ctx context.Context) error {
	d.out.printf("\n4. The account's quota is used up, and 12 more arrive. After stall_after (1s) berth names the cause.\n")
	d.quota.usedUp.Store(true)
	return d.burst(ctx, 12, func() error {
		var stalls []api.Stall
		if err := d.watch(ctx, func(status api.Status) bool { stalls = status.Stalls; return len(stalls) > 0 }); err != nil {
			return err
		}
		d.out.printf("   stalled (%s): %s.\n   To mend it, %s.\n", stalls[0].Code, stalls[0].Message, stalls[0].Fix)
		if err := d.linger(ctx, 4); err != nil {
			return err
		}
		d.out.printf("\n5. The quota is raised. Berth finds that out at its next try, unaided.\n")
		d.quota.usedUp.Store(false)
		if err := d.watch(ctx, func(status api.Status) bool { return len(status.Stalls) == 0 }); err != nil {
			return err
		}
		d.out.printf("   The stall is over.\n")
		return nil
	})
}

func (d *demo) finish(ctx context.Context) error {
	if d.keep {
		d.out.printf("\nThe dashboard stays open. Interrupt the demo to clean up.\n")
		<-ctx.Done()
		return nil
	}
	return d.linger(ctx, 1)
}

func poolIsEmpty(status api.Status) bool { return nodeCounts(status) == noneCounted }

// burst submits so many containers, calls meanwhile if it is set, and sees them to their end.
func (d *demo) burst(ctx context.Context, count int, meanwhile func() error) error {
	since, firstIndex := time.Now(), d.tally.Completed
	submitted, err := d.berth.Submit(ctx, container.Request{Name: "primes", FirstIndex: firstIndex, Count: count,
		Command: []string{"awk", "-v", fmt.Sprint("rest=", d.beat.Seconds()), demoWork}})
	if err == nil && meanwhile != nil {
		err = meanwhile()
	}
	if err != nil {
		return err
	}
	err = d.watch(ctx, func(status api.Status) bool {
		d.tally.Completed = status.Containers[container.Complete]
		return d.tally.Completed >= firstIndex+count || status.Containers[container.Failed]+status.Containers[container.Cancelled] > 0
	})
	if err != nil {
		return err
	}
	var said strings.Builder
	last := submitted.IDs[count-1]
	if err := d.berth.Follow(ctx, last, &api.OutputWriter{Text: &said, Notes: &said}); err != nil {
		return err
	}
	if d.tally.Completed < firstIndex+count {
		return fmt.Errorf("a container failed or was cancelled; the last one said %q", &said)
	}
	err = d.recount(ctx, since)
	launched := int(d.quota.launched.Swap(0))
	d.tally.NodesLaunched += launched
	d.out.printf("   %s launched. %s said: %s", plural(launched, "node"), last, &said)
	return err
}

// watch prints queue against nodes whenever it changes, until done is satisfied.
func (d *demo) watch(ctx context.Context, done func(api.Status) bool) error {
	for printed := (time.Time{}); ; time.Sleep(demoPause / 10) {
		status, err := d.berth.Status(ctx)
		if err != nil {
			return err
		}
		nodes, over := nodeCounts(status), done(status)
		line := fmt.Sprintf("nodes: %-24s containers: %s", nodes, containerCounts(status))
		if line != d.shown && (over || !strings.Contains(d.shown, nodes) || time.Since(printed) > 10*demoPause) {
			d.out.printf("   %5.2fs  %s\n", time.Since(d.began).Seconds(), line)
			d.shown, printed = line, time.Now()
		}
		if over {
			return nil
		}
	}
}

// recount prints the decisions about the pool's size.
func (d *demo) recount(ctx context.Context, since time.Time) error {
	log, err := d.berth.Decisions(ctx, api.DecisionFilter{Since: since}, api.Paging{Limit: pageSize})
	for _, decision := range log.Decisions {
		switch decision.Action {
		case "launch":
			d.out.printf("   decided: launch %s\n", decision.Message)
		case "launch_failed":
			d.out.printf("   refused: %s\n", decision.Message)
		case "terminate":
			d.out.printf("   decided: end %s, as %s\n", decision.Node, decision.Message)
		}
	}
	return err
}

// clear ends whatever work and nodes are left.
func (d *demo) clear(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if _, err := d.berth.Cancel(ctx, api.Change{All: true}); err != nil {
		return err
	}
	for ; ; time.Sleep(demoPause) {
		pool, err := d.berth.Nodes(ctx)
		if err != nil || len(pool.Nodes) == 0 {
			return err
		}
		for _, n := range pool.Nodes {
			_ = d.berth.CommandNode(ctx, n.ID, "terminate") // one that is still launching is met again
		}
	}
}
