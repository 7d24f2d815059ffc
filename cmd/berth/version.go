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
			version, platform := "(unknown)", runtime.GOOS+"/"+runtime.GOARCH
			if build, ok := debug.ReadBuildInfo(); ok {
				version = build.Main.Version
			}
			return show(out, map[string]string{"version": version, "go": runtime.Version(), "platform": platform},
				func() { out.printf("berth %s %s %s\n", version, runtime.Version(), platform) })
		}),
	}
}
