package drivers

// This file says what to do when EC2 accepts a launch, and then terminates the
// instance before it boots. Such an instance has no console output, and its
// network is not at fault.

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/berth-dispatch/berth/config"
)

// stateReasonCode matches the code of an instance's state reason, such as "Client.InvalidKMSKey.InvalidState".
var stateReasonCode = regexp.MustCompile(`\b(?:Client|Server)(?:\.[A-Za-z]+)+`)

// ec2WithdrawalFix implements [Description.WithdrawalFix].
func ec2WithdrawalFix(c *config.Config, message string) string {
	a := &ec2Advisor{config: c, region: c.Cloud.EC2.Region}
	return a.withdrawalFix(message)
}

// withdrawalFix returns "" unless the message about a failed node says that EC2 terminated its instance.
// berth keeps the state reason only as part of that message, so the code is taken from there.
func (a *ec2Advisor) withdrawalFix(message string) string {
	code := stateReasonCode.FindString(message)
	switch {
	case isVolumeKeyCode(code):
		return a.volumeKeyFix()
	case code == "Client.VolumeLimitExceeded":
		return fmt.Sprintf("delete unused EBS volumes in %s, or ask AWS for a higher quota of %s storage",
			a.regionName(), a.config.Cloud.EC2.Volume.Type)
	case code == "Server.InsufficientInstanceCapacity":
		return "try again later, or with another instance type, because AWS has no capacity for this one"
	default:
		return ""
	}
}

// isVolumeKeyCode reports whether an error code points to the KMS key of the root volume.
// EC2 reports a missing permission as InvalidKMSKey.InvalidState, or as Client.InternalError.
func isVolumeKeyCode(code string) bool {
	return code == "Client.InternalError" || strings.HasPrefix(strings.TrimPrefix(code, "Client."), "InvalidKMSKey.")
}

func (a *ec2Advisor) volumeKeyFix() string {
	key := "the account's default key for EBS, which " + a.command("ec2 get-ebs-default-kms-key-id") + " shows"
	if id := a.config.Cloud.EC2.Volume.KMSKey; id != "" {
		key = setting("cloud.ec2.volume.kms_key", id)
	}
	return fmt.Sprintf("let the dispatcher use the KMS key that encrypts the nodes' volumes, and check that the key is enabled; "+
		"it is %s; add the key's ARN to the CloudFormation stack's parameter VolumeKeys, or allow the dispatcher "+
		"kms:CreateGrant, kms:Decrypt, kms:DescribeKey, kms:GenerateDataKeyWithoutPlaintext and kms:ReEncrypt* on it; "+
		"the key's own policy must allow that too; the key of an encrypted AMI needs the same, "+
		"and on spot also a grant for the role AWSServiceRoleForEC2Spot", key)
}
