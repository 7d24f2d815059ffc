package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/berth-dispatch/berth/lib/container"
)

// addRetryPolicyFlags defines the flags that set a request's retry field. The
// field stays nil unless one of them is given, so that the owner's default applies.
func addRetryPolicyFlags(flags *pflag.FlagSet, request *container.Request) {
	define := func(name, placeholder string, set func(*container.Retry, string) error, usage string) {
		setField := func(text string) error {
			if request.Retry == nil {
				request.Retry = &container.Retry{}
			}
			return set(request.Retry, text)
		}
		flags.Var(funcFlag{placeholder: placeholder, set: setField}, name, usage)
	}
	define("retry", "N", setRetryMax,
		"run it up to N more times if it fails (default 1 with one of the other retry flags)")
	define("retry-exit-codes", "LIST", addRetryExitCodes,
		"retry only these exit statuses, such as 75,143")
	define("retry-memory-factor", "FACTOR", setRetryMemoryFactor,
		"retry it if it runs out of memory, with this many times as much, such as 2")
}

func setRetryMax(retry *container.Retry, text string) error {
	extraRuns, err := strconv.Atoi(text)
	if err != nil || extraRuns < 0 {
		return errors.New("write a whole number that is 0 or more")
	}
	retry.Max = &extraRuns
	return nil
}

func addRetryExitCodes(retry *container.Retry, text string) error {
	for item := range strings.SplitSeq(text, ",") {
		status, err := strconv.Atoi(strings.TrimSpace(item))
		if err != nil {
			return errors.New("write exit statuses with commas between them, such as 75,143")
		}
		retry.ExitCodes = append(retry.ExitCodes, status)
	}
	return nil
}

func setRetryMemoryFactor(retry *container.Retry, text string) error {
	factor, err := strconv.ParseFloat(text, 64)
	if err != nil || factor <= 1 {
		return errors.New("write a number above 1, such as 2 or 1.5")
	}
	retry.MemoryFactor = factor
	return nil
}
