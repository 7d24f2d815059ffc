package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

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
pool: {max_nodes: 3, idle_timeout: 3s}
instance_types:
  - {name: small, cpus: 2, memory: 4GiB, price: 0.10}
  - {name: large, cpus: 4, memory: 8GiB, price: 0.19}
`
	// demoWork counts the primes in the stretch of numbers that its index names.
	demoWork = `BEGIN {
	from = ENVIRON["BERTH_INDEX"] * 12000
	for (n = from; n < from + 12000; n++) {
		for (d = 2; d * d <= n && n % d; d++);
		if (n > 1 && d * d > n) primes++
	}
	print primes " primes from " from " to " n - 1
}`
	demoPause = 50 * time.Millisecond
)

func demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Watch a pool of local nodes grow, be reused and shrink",
		Long:  "Run two bursts of real work on local nodes, in a scratch folder, and clean up. It needs no container engine.",
		Args:  cobra.NoArgs,
		RunE: does(func(ctx context.Context, out *output, _ []string) error {
			ctx, release := untilHangUp(ctx)
			defer release()
			survive(os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE) // however often it is stopped, it cleans up
			d := demo{out: out, began: time.Now()}
			if out.json {
				d.out = &output{stdout: out.stderr}
			}
			if err := d.stage(ctx); err != nil {
				return err
			}
			return show(out, d.tally, func() {})
		}),
	}
}

type demo struct {
	out   *output
	berth *client.Client
	began time.Time
	shown string
	tally struct {
		Completed     int `json:"completed"`
		NodesLaunched int `json:"nodes_launched"`
	}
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
	options := dispatcher.Options{Executable: executable, AdminToken: rand.Text(), Ready: func(url string) { ready <- url }}
	tasks, alive := errgroup.WithContext(context.WithoutCancel(ctx))
	serving, stop := context.WithCancel(alive)
	tasks.Go(func() error { return dispatcher.Serve(serving, settings, options) })
	select {
	case url := <-ready:
		d.berth = client.New(url, options.AdminToken)
		if err = d.perform(ctx); err != nil {
			err = errors.Join(err, d.clear(alive))
		}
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
	d.out.printf("1. A burst of 24 containers finds an empty pool. Nodes boot, up to pool.max_nodes (3).\n")
	if err := d.burst(ctx, 0, 24); err != nil {
		return err
	}
	d.out.printf("\n2. A second burst of 12 reuses the idle nodes.\n")
	if err := d.burst(ctx, 24, 12); err != nil {
		return err
	}
	d.out.printf("\n3. After pool.idle_timeout (3s) the pool shrinks.\n")
	since := time.Now()
	if err := d.watch(ctx, poolIsEmpty); err != nil {
		return err
	}
	_, err := d.recount(ctx, since)
	return err
}

func poolIsEmpty(status api.Status) bool { return nodeCounts(status) == noneCounted }

func (d *demo) burst(ctx context.Context, firstIndex, count int) error {
	since := time.Now()
	submitted, err := d.berth.Submit(ctx, container.Request{Name: "primes", Command: []string{"awk", demoWork}, FirstIndex: firstIndex, Count: count})
	if err != nil {
		return err
	}
	err = d.watch(ctx, func(status api.Status) bool {
		d.tally.Completed = status.Containers[container.Complete]
		return d.tally.Completed == firstIndex+count || status.Containers[container.Failed] > 0
	})
	if err != nil {
		return err
	}
	var said strings.Builder
	last := submitted.IDs[count-1]
	if err := d.berth.Follow(ctx, last, &api.OutputWriter{Text: &said, Notes: &said}); err != nil {
		return err
	}
	if d.tally.Completed != firstIndex+count {
		return fmt.Errorf("a container failed; the last one said %q", &said)
	}
	launched, err := d.recount(ctx, since)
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

// recount prints the decisions that changed the pool's size, and returns how many nodes they launched.
func (d *demo) recount(ctx context.Context, since time.Time) (launched int, err error) {
	log, err := d.berth.Decisions(ctx, since, time.Time{}, api.Paging{Limit: pageSize})
	for _, decision := range log.Decisions {
		switch decision.Action {
		case "launch":
			launched += decision.Count
			d.out.printf("   decided: launch %s\n", decision.Message)
		case "terminate":
			d.out.printf("   decided: end %s, as %s\n", decision.Node, decision.Message)
		}
	}
	return launched, err
}

// clear ends the work and the nodes of a demo that was cut short.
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
