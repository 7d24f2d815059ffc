package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
)

// The exit statuses of run when the container has none of its own, as timeout, docker and shells give them.
const (
	statusTimedOut  = 124
	statusNotRun    = 125
	statusCancelled = 130
	statusNoMemory  = 137
)

// quietWait is how long a container may wait before run says why.
const quietWait = 2 * time.Second

func runCommand() *cobra.Command {
	var request container.Request
	command := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run one container, stream its output, and exit with its status",
		Long: "Run one container, stream its output, and exit with its status. An interrupt cancels it.\n" +
			"The status is 124 after its timeout, 125 if it could not be run, 130 if it was cancelled and 137 if it ran out of memory.\n" +
			"With --json the output goes to standard error, and the ended container to standard output.",
		Example: "  berth run -- echo hello\n  berth run --image ubuntu:24.04 --cpus 2 --memory 4GiB -- sh -c 'nproc; free -h'",
		Args:    cobra.MinimumNArgs(1),
		RunE: asks(func(ctx context.Context, berth *client.Client, out *output, args []string) error {
			request.Command = args
			return exitWith(statusNotRun, run(ctx, berth, out, request))
		}),
	}
	command.Flags().SetInterspersed(false)
	addRequestFlags(command.Flags(), &request)
	return command
}

func addRequestFlags(flags *pflag.FlagSet, r *container.Request) {
	flags.StringVar(&r.Image, "image", "", "the `IMAGE` to run in")
	flags.StringVar(&r.Name, "name", "", "a `NAME` to know it by")
	flags.Var(positiveFlag(&r.Resources.CPUs, "N"), "cpus", "CPUs to reserve; may be a fraction")
	flags.Var(positiveFlag(&r.Resources.Memory, "SIZE"), "memory", "memory to reserve, such as 4GiB")
	flags.Var(textFlag(&r.Resources.Disk, "SIZE"), "disk", "disk to reserve")
	flags.IntVar(&r.Resources.GPUs, "gpus", 0, "`N` GPUs to reserve")
	flags.StringVar((*string)(&r.Arch), "arch", "", "the `ARCH`: amd64 or arm64")
	flags.VarP(pairsFlag(&r.Env), "env", "e", "an environment variable (repeatable)")
	flags.VarP(pairsFlag(&r.Labels), "label", "l", "a label (repeatable)")
	flags.StringVarP(&r.Workdir, "workdir", "w", "", "the `DIR` to run in")
	flags.IntVar(&r.Priority, "priority", 0, "a higher `N` goes first")
	flags.Var(positiveFlag(&r.Timeout, "DURATION"), "timeout", "stop it this long after its start")
	flags.Var(funcFlag{"N", func(text string) (err error) {
		if r.MaxAttempts, err = strconv.Atoi(text); err != nil || r.MaxAttempts < 1 {
			return errors.New("write a whole number from 1")
		}
		return nil
	}}, "max-attempts", "give up after so many attempts are lost to faults of nodes")
	flags.StringSliceVar(&r.After, "after", nil, "start once these containers or groups, by `ID`, are complete")
	flags.StringArrayVar(&r.WaitFor, "wait-for", nil, "start once this file or S3 object, by `URL`, exists (repeatable)")
	flags.StringVar(&r.Gate, "gate", "", "start once the gate of this `NAME` lets it")
	flags.StringVar(&r.EventLog, "event-log", "", "append its changes of state to this `FILE` on the dispatcher's machine")
	flags.Var(mappingFlag("URL=PATH", strings.LastIndex, func(url, path string) { r.Inputs = append(r.Inputs, container.Input{URL: url, Path: path}) }),
		"input", "fetch a file or a folder to this path first (repeatable)")
	flags.Var(mappingFlag("PATH=URL", strings.Index, func(path, url string) { r.Outputs = append(r.Outputs, container.Output{Path: path, URL: url}) }),
		"output", "store a file or a folder afterwards (repeatable)")
	flags.StringVar(&r.Owner, "owner", "", "submit as this `OWNER` (admins only)")
	flags.VarPF(funcFlag{"bool", func(text string) error {
		spot, err := strconv.ParseBool(text)
		r.Spot = &spot
		return err
	}}, "spot", "", "it may run on a spot node").NoOptDefVal = "true"
}

// mappingFlag takes two things with "=" between. A URL may have that too, so find looks from the path's end.
func mappingFlag(form string, find func(text, mark string) int, add func(from, to string)) funcFlag {
	return funcFlag{form, func(text string) error {
		i := find(text, "=")
		if i < 0 {
			return errors.New("write " + form)
		}
		add(text[:i], text[i+1:])
		return nil
	}}
}

func run(ctx context.Context, berth *client.Client, out *output, request container.Request) error {
	ctx, release := untilHangUp(ctx)
	defer release()
	survive(syscall.SIGPIPE)
	// An interrupt must not leave a container that nobody knows the id of.
	lasting, giveUp := context.WithCancelCause(context.WithoutCancel(ctx))
	defer giveUp(nil)
	submitted, err := berth.Submit(lasting, request)
	if err != nil {
		return err
	}
	id := submitted.IDs[0]
	cancel := func() {
		if _, err := berth.Cancel(lasting, api.Change{IDs: []container.ID{id}}); err != nil {
			giveUp(fmt.Errorf("%s may still be running, so run berth cancel %[1]s later: %w", id, err))
		}
	}
	defer context.AfterFunc(ctx, func() { out.notef("cancelling %s", id); cancel() })()

	ended, err := attend(lasting, berth, out, id)
	if errors.Is(err, syscall.EPIPE) {
		cancel()
		return &exitError{statusCancelled, context.Cause(lasting)}
	}
	if lasting.Err() != nil {
		return &exitError{statusNotRun, context.Cause(lasting)}
	}
	if err != nil {
		return fmt.Errorf("%s may still be running: %w", id, err)
	}
	return cmp.Or(show(out, ended, func() {}), exitAs(ended))
}

// attend streams a container's output, says why it waits if it waits long, and returns it ended.
func attend(ctx context.Context, berth *client.Client, out *output, id container.ID) (api.Container, error) {
	watching, stop := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop()
	watcher.Go(func() {
		var told container.Reason
		_, _ = berth.Wait(watching, id, func(c api.Container) { // Follow meets the same errors
			if c.Reason.Code != "" && c.Reason != told && time.Since(c.SubmittedAt) > quietWait {
				told = c.Reason
				out.notef("%s waits (%s): %s", id, told.Code, told.Message)
			}
		})
	})
	text := &api.OutputWriter{Text: out.stdout, Notes: out.stderr, Attempt: 1}
	if out.json {
		text.Text = out.stderr
	}
	if err := berth.Follow(ctx, id, text); err != nil {
		return api.Container{}, err
	}
	return berth.Wait(ctx, id, nil)
}

// exitAs returns the error that gives this program the status of an ended container.
func exitAs(c api.Container) error {
	status := statusNotRun
	switch c.Outcome.Code {
	case container.OutcomeExit:
		if c.State == container.Complete {
			return nil
		}
		return &exitError{status: *cmp.Or(c.ExitCode, &status)}
	case container.OutcomeTimeout:
		status = statusTimedOut
	case container.OutcomeCancelled:
		status = statusCancelled
	case container.OutcomeOutOfMemory:
		status = statusNoMemory
	default:
	}
	return &exitError{status, fmt.Errorf("%s %s (%s): %s", c.ID, c.State, c.Outcome.Code, plain(c.Outcome.Message))}
}
