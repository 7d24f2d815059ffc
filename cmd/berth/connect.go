package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/host"
)

// A clientAction is what a command does that talks to a dispatcher.
type clientAction func(ctx context.Context, berth *client.Client, out *output, args []string) error

func asks(act clientAction) func(*cobra.Command, []string) error {
	return does(func(ctx context.Context, out *output, args []string) error { return act(ctx, connect(), out, args) })
}

// connect finds the dispatcher. The local admin token goes only to the local server.
func connect() *client.Client {
	local := cmp.Or(readState(host.URLFile), "http://"+config.Default().Listen)
	address := strings.TrimSuffix(cmp.Or(strings.TrimSpace(os.Getenv("BERTH_URL")), local), "/")
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	token := strings.TrimSpace(os.Getenv("BERTH_TOKEN"))
	if token == "" && strings.Replace(address, "//localhost:", "//127.0.0.1:", 1) == local {
		token = cmp.Or(strings.TrimSpace(os.Getenv(adminTokenVariable)), readState(host.TokenFile))
	}
	return client.New(address, token)
}

// readState returns a file of the default state folder, or nothing.
func readState(name string) string {
	dir, err := host.StateDir()
	if err != nil {
		return ""
	}
	text, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.TrimSpace(string(text))
}

// explain adds the fix to errors that come without one.
func explain(err error) error {
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted")
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("cannot reach the dispatcher (%w); start one with berth serve, or set BERTH_URL", failed.Err)
	}
	return err
}
