package main

import (
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/cloud/fake/ec2face"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// EC2 accepts each launch, and terminates the instance when it finds that it may not use the key.
func TestAForbiddenVolumeKeyIsBlamedInsteadOfTheNetwork(t *testing.T) {
	t.Parallel()
	const stateReason = "Client.InvalidKMSKey.InvalidState: The KMS key provided is in an incorrect state"
	face := ec2face.Start(t, fake.Options{Now: time.Now})
	face.Change(func(account *ec2face.Account) {
		account.After = func(url.Values) {
			for _, machine := range face.Cloud.Machines() {
				face.Cloud.Kill(machine.ID, stateReason)
			}
		}
	})
	settings := strings.Replace(onEC2, "sync_interval: 1s", "sync_interval: 200ms", 1) + "stall_after: 200ms\n"
	s := startServer(t, settings, realpart.AWSEnv(face.URL)...)
	ids := s.submitShell(1, "true")

	must(t, os.WriteFile(s.path("check.yaml"), []byte(settings+"listen: 127.0.0.1:0\nstate_dir: ./check\n"), 0o600))
	check := s.command("cloud", "check", "--boot", "check.yaml")
	checked, err := check.CombinedOutput()
	if err == nil {
		t.Errorf("the check passed:\n%s", checked)
	}

	s.awaitReason(ids[0], container.BootFailing, "may not use the KMS key")
	var status string
	realpart.Eventually(t, func() error {
		status = s.mustRun("status")
		if !strings.Contains(status, "Fix: ") {
			return fmt.Errorf("there is no stall:\n%s", status)
		}
		return nil
	})

	for _, output := range []string{string(checked), status} {
		t.Log(output)
		assertContains(t, output, stateReason, "aws ec2 get-ebs-default-kms-key-id", "VolumeKeys", "kms:CreateGrant")
		if strings.Contains(output, "reach advertise_url") {
			t.Errorf("the network is blamed:\n%s", output)
		}
	}
}
