package main

import (
	"context"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/lib/host"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  berth version",
		Args:    cobra.NoArgs,
		RunE: does(func(_ context.Context, out *output, _ []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			return show(out, map[string]string{"version": host.Version(), "go": runtime.Version(), "platform": platform},
				func() { out.printf("berth %s %s %s\n", host.Version(), runtime.Version(), platform) })
		}),
	}
}
