package drivers

import (
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/config"
)

func TestAWithdrawnInstanceGetsTheFixForItsStateReason(t *testing.T) {
	c := config.DefaultEC2()
	c.Cloud.EC2.Volume.KMSKey = "alias/nodes"
	for stateReason, want := range map[string]string{
		"Client.InvalidKMSKey.InvalidState: The KMS key provided is in an incorrect state": "kms_key (alias/nodes)",

		"Client.InternalError: Client error on launch":                  "kms_key (alias/nodes)",
		"Client.VolumeLimitExceeded: Volume limit exceeded":             "quota of gp3 storage",
		"Server.InsufficientInstanceCapacity: No capacity":              "try again later",
		"Client.InstanceInitiatedShutdown: Instance initiated shutdown": "",
	} {
		fix := Named(config.DriverEC2).WithdrawalFix(&c, "its instance ended unexpectedly: "+stateReason)
		if !strings.Contains(fix, want) || (want == "" && fix != "") {
			t.Errorf("%s: got %q, want %q", stateReason, fix, want)
		}
	}
}
