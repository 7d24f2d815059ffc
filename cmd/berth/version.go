package main

import (
	"context"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: does(func(_ context.Context, out *output, _ []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			return show(out, map[string]string{"version": version(), "go": runtime.Version(), "platform": platform},
				func() { out.printf("berth %s %s %s\n", version(), runtime.Version(), platform) })
		}),
	}
}

func version() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		return build.Main.Version
	}
	return "(unknown)"
}
