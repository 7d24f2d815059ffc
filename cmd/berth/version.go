package main

import (
	"context"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/lib/host"
)

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version of berth",
		Example: examples("berth version"),
		Args:    cobra.NoArgs,
		RunE:    withOutput(printVersion),
	}
}

func printVersion(_ context.Context, out *output, _ []string) error {
	platform := runtime.GOOS + "/" + runtime.GOARCH
	result := map[string]string{
		"version":  host.Version(),
		"go":       runtime.Version(),
		"platform": platform,
	}
	return printResult(out, result, func() {
		out.printf("berth %s %s %s\n", host.Version(), runtime.Version(), platform)
	})
}
