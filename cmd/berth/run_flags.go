package main

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/berth-dispatch/berth/lib/container"
)

// addRequestFlags defines the flags of berth run, each of which sets a field of request.
func addRequestFlags(flags *pflag.FlagSet, request *container.Request) {
	// These flags say what to run.
	flags.StringVar(&request.Image, "image", "", "run the command in this container `IMAGE`")
	flags.VarP(envFlag(&request.Env), "env", "e",
		"set an environment variable, or copy NAME from your own environment; the value is stored in the clear (repeatable)")
	flags.Var(secretFlag(&request.Secrets), "secret",
		"set the variable VAR to the value of the secret NAME; a NAME alone is also the variable's name (repeatable)")
	flags.StringVarP(&request.Workdir, "workdir", "w", "", "run the command in this `DIR`")
	flags.Var(indexesFlag(&request.Indexes), "indexes",
		"run one container for each of these indexes, such as 3,17,240-249; it finds its own in BERTH_INDEX")

	// These say how a container engine runs it.
	flags.StringVarP(&request.User, "user", "u", "",
		"run the command as this `USER` of the image: a name or a number, with an optional group, as in 1000:1000")
	flags.Var(positiveFlag(&request.ShmSize, "SIZE"), "shm-size",
		"give /dev/shm this size; its files count towards --memory (default as much as --memory)")
	flags.Var(countFlag(&request.MaxProcesses), "max-processes",
		"allow this many processes and threads at once (default 4 for each MiB of memory, and at least 8192)")
	flags.Var(countFlag(&request.MaxOpenFiles), "max-open-files",
		"allow each process this many open files (default the container engine's hard limit, up to 1048576)")

	// These identify the container.
	flags.StringVar(&request.Name, "name", "", "give the container this `NAME`")
	flags.StringVar(&request.Kind, "kind", "", "say what `KIND` of work it is, so that berth learns how long such work runs")
	flags.VarP(keyValueFlag(&request.Labels), "label", "l", "add a label (repeatable)")
	flags.StringVar(&request.Owner, "owner", "", "submit on behalf of this `OWNER` (admins only)")

	// These say what it needs from a node.
	resources := &request.Resources
	flags.Var(positiveFlag(&resources.CPUs, "N"), "cpus", "reserve this many CPUs, such as 2 or 0.5")
	flags.Var(positiveFlag(&resources.Memory, "SIZE"), "memory", "reserve this much memory, such as 4GiB")
	flags.Var(textFlag(&resources.Disk, "SIZE"), "disk", "reserve this much disk space, such as 20GiB")
	flags.IntVar(&resources.GPUs, "gpus", 0, "reserve `N` GPUs")
	flags.StringVar((*string)(&request.Arch), "arch", "", "run only on this `ARCH`: amd64 or arm64")
	spot := flags.VarPF(optionalBoolFlag(&request.Spot), "spot", "", "allow it to run on a spot instance")
	spot.NoOptDefVal = "true"
	spotOnly := flags.VarPF(optionalBoolFlag(&request.SpotOnly), "spot-only", "",
		"wait for a spot instance, and never run on demand")
	spotOnly.NoOptDefVal = "true"
	flags.StringSliceVar(&request.InstanceTypes, "instance-type", nil,
		"run only on this instance `TYPE`, or on types that match a pattern such as 'r6i.*' (repeatable)")

	// These say when it starts and when berth gives up on it.
	flags.IntVar(&request.Priority, "priority", 0, "set the priority to `N`; among your containers, a higher one starts first")
	flags.StringSliceVar(&request.After, "after", nil,
		"start once the container or group with this `ID` is complete (repeatable)")
	flags.StringSliceVar(&request.AfterEnded, "after-ended", nil,
		"start once the container or group with this `ID` has ended, even if it failed or was cancelled (repeatable)")
	flags.StringArrayVar(&request.WaitFor, "wait-for", nil,
		"start once the file or S3 object at this `URL` exists (repeatable)")
	flags.StringVar(&request.Gate, "gate", "",
		"start once the gate with this `NAME`, a script in the settings, allows it")
	flags.Var(positiveFlag(&request.Timeout, "DURATION"), "timeout", "stop it once it has run for this long")
	flags.Var(countFlag(&request.MaxAttempts), "max-attempts",
		"give up after this many attempts are lost to node faults; to retry a command that fails, use --retry")
	addRetryPolicyFlags(flags, request)

	// These name files.
	flags.Var(inputFlag(&request.Inputs), "input",
		"copy a file or directory to PATH before it starts; with :ro, mount the node's one copy read-only (repeatable)")
	flags.Var(outputFlag(&request.Outputs), "output", "copy a file or directory to URL after it ends (repeatable)")
	flags.Var(mountFlag(&request.Mounts), "mount",
		"mount the node's folder that the settings offer under this NAME, at PATH or else at its own path (repeatable)")
	flags.StringVar(&request.EventLog, "event-log", "",
		"append its state changes to this `FILE` on the dispatcher's machine")
}

// envFlag parses NAME=VALUE, or a NAME alone, whose value comes from this program's
// environment. As with docker run, a name that is not set there is left out.
func envFlag(env *map[string]string) pflag.Value {
	pairs := keyValueFlag(env)
	set := func(text string) error {
		if text == "" {
			return errors.New("write NAME=VALUE, or NAME to copy it from your own environment")
		}
		if strings.Contains(text, "=") {
			return pairs.Set(text)
		}
		value, isSet := os.LookupEnv(text)
		if !isSet {
			delete(*env, text) // The last flag for a name decides.
			return nil
		}
		return pairs.Set(text + "=" + value)
	}
	return funcFlag{placeholder: "NAME[=VALUE]", set: set}
}

// optionalBoolFlag leaves target nil unless the flag is given, so that the
// dispatcher can tell "false" from "use the default".
func optionalBoolFlag(target **bool) pflag.Value {
	set := func(text string) error {
		value, err := strconv.ParseBool(text)
		if err != nil {
			return err
		}
		*target = &value
		return nil
	}
	return funcFlag{placeholder: "bool", set: set}
}

// countFlag parses a whole number that is 1 or more.
func countFlag(target *int) pflag.Value {
	set := func(text string) error {
		count, err := strconv.Atoi(text)
		if err != nil || count < 1 {
			return errors.New("write a whole number that is 1 or more")
		}
		*target = count
		return nil
	}
	return funcFlag{placeholder: "N", set: set}
}

// inputFlag parses URL=PATH, which may end in :ro or :rw, as a volume of docker run
// does. It splits at the last "=", because a URL may contain one.
func inputFlag(inputs *[]container.Input) pflag.Value {
	set := func(text string) error {
		i := strings.LastIndex(text, "=")
		if i < 0 {
			return errors.New("write URL=PATH, or URL=PATH:ro for a read-only input")
		}
		input := container.Input{URL: text[:i], Path: text[i+1:]}
		if path, found := strings.CutSuffix(input.Path, ":ro"); found {
			input.Path = path
			input.ReadOnly = new(true)
		} else if path, found := strings.CutSuffix(input.Path, ":rw"); found {
			input.Path = path
			input.ReadOnly = new(false)
		}
		*inputs = append(*inputs, input)
		return nil
	}
	return funcFlag{placeholder: "URL=PATH[:ro]", set: set}
}

// mountFlag parses NAME[:PATH]. An empty value asks for no mounts, in place of the default ones.
func mountFlag(mounts *[]container.Mount) pflag.Value {
	set := func(text string) error {
		if text == "" {
			*mounts = []container.Mount{}
			return nil
		}
		*mounts = append(*mounts, container.ParseMount(text))
		return nil
	}
	return funcFlag{placeholder: "NAME[:PATH]", set: set}
}

// outputFlag parses PATH=URL. It splits at the first "=", because a URL may contain one.
func outputFlag(outputs *[]container.Output) pflag.Value {
	set := func(text string) error {
		path, url, ok := strings.Cut(text, "=")
		if !ok {
			return errors.New("write PATH=URL")
		}
		*outputs = append(*outputs, container.Output{Path: path, URL: url})
		return nil
	}
	return funcFlag{placeholder: "PATH=URL", set: set}
}
