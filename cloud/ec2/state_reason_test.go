package ec2_test

import (
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
)

func TestAStateReasonThatPointsToTheVolumeKeySaysSo(t *testing.T) {
	for stateReason, wantHint := range map[string]bool{
		"Client.InvalidKMSKey.InvalidState: The KMS key provided is in an incorrect state": true,

		"Client.InternalError: Client error on launch":                  true,
		"Server.InternalError: Internal error on launch":                false,
		"Client.InstanceInitiatedShutdown: Instance initiated shutdown": false,
	} {
		server := startFakeEC2(t, fake.Options{})
		d, req := prepareLaunch(t, oneTypeSettings)
		_, err := d.Launch(t.Context(), req)
		must(t, err)
		server.Cloud.Kill("fake-000001", stateReason)

		page, err := d.List(t.Context(), cloud.ListRequest{Cluster: req.Tags.Cluster})
		must(t, err)
		expectEqual(t, stateReason, strings.Contains(page.Instances[0].Note, "may not use the KMS key"), wantHint)
	}
}
