package local_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/cloudtest"
	"github.com/berth-dispatch/berth/cloud/local"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
)

var small = cloud.Offering{
	Type: "small",
	Size: container.Resources{CPUs: container.CPU, Memory: container.GiB, Disk: container.GiB},
}

func newDriver(t *testing.T, dir, program string) *local.Driver {
	driver := local.New(dir, program, slog.New(slog.NewTextHandler(t.Output(), nil)))
	t.Cleanup(driver.Close)
	return driver
}

func TestDriver(t *testing.T) {
	program := realpart.Program(t)
	cloudtest.Run(t, func(t *testing.T) cloudtest.Subject {
		dir := t.TempDir()
		return cloudtest.Subject{
			Open:     func() cloud.Driver { return newDriver(t, dir, program) },
			Offering: small,
			// No dispatcher listens on this port, so the agents stay alive and keep trying to connect.
			Join: wire.Join{URL: "http://127.0.0.1:" + realpart.FreePort(t)}.Encode(),
			Pass: time.Sleep,
		}
	})

	t.Run("an agent that exits is listed as terminated, with its error", func(t *testing.T) {
		driver := newDriver(t, t.TempDir(), program)
		req := cloud.LaunchRequest{Token: "t", Offering: small, Count: 1, Join: "nonsense"}
		if _, err := driver.Launch(t.Context(), req); err != nil {
			t.Fatal(err)
		}
		realpart.Eventually(t, func() error {
			page, err := driver.List(t.Context(), cloud.ListRequest{})
			if err != nil {
				return err
			}
			instance := page.Instances[0]
			if instance.State != cloud.Terminated || !strings.Contains(instance.Note, "BERTH_JOIN") {
				return fmt.Errorf("listed %+v, want it terminated with a note about BERTH_JOIN", instance)
			}
			return nil
		})
	})
}

func TestLaunchWithMissingProgramIsRefusedAndLeavesNothing(t *testing.T) {
	driver := newDriver(t, t.TempDir(), "/no/such/berth")
	_, err := driver.Launch(t.Context(), cloud.LaunchRequest{Token: "t", Offering: small, Count: 2})
	if err == nil || cloud.Classify(err).Class != cloud.Misconfigured {
		t.Errorf("got %v, want a Misconfigured error", err)
	}
	if page, err := driver.List(t.Context(), cloud.ListRequest{}); err != nil || len(page.Instances) > 0 {
		t.Errorf("listed %+v, %v", page, err)
	}
}
