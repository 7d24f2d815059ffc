package drivers

import (
	"fmt"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
)

// FixCall implements [model.Advisor].
func (a *ec2Advisor) FixCall(call *model.FailingCall) string {
	fault := &model.Fault{Err: cloud.Classify(call.Err)}
	switch fault.Err.Class {
	case cloud.Throttled:
		return "lower cloud.rate_limits to what the account allows" + explain.ThenReload +
			"; or ask AWS for higher API rate limits"
	case cloud.OutcomeUnknown:
		return a.Fix(fault, 0)
	default:
		return a.refusedCallFix(call.Kind, fault)
	}
}

func (a *ec2Advisor) refusedCallFix(kind model.CallKind, fault *model.Fault) string {
	switch ec2ErrorCode(fault) {
	case "UnauthorizedOperation", "AccessDeniedException":
		return "allow the dispatcher's IAM role or user " + a.actionsFor(kind)
	case "OperationNotPermitted":
		return "turn off the instance's termination protection, with " +
			a.command("ec2 modify-instance-attribute --no-disable-api-termination --instance-id INSTANCE")
	case "NoCredentials", "AuthFailure", "InvalidClientTokenId", "SignatureDoesNotMatch", "ExpiredToken", "RequestExpired":
		return a.refusalFix(fault) // Bad credentials have the same fix for every call.
	default:
		return "run `berth cloud check`, and correct the setting or permission that AWS objects to"
	}
}

// actionsFor names the IAM actions that a kind of call needs.
func (a *ec2Advisor) actionsFor(kind model.CallKind) string {
	switch kind {
	case model.TerminateCall:
		return fmt.Sprintf("the action ec2:TerminateInstances, for instances with the tag berth:cluster=%s", a.config.Cluster)
	case model.ListCall:
		return "the action ec2:DescribeInstances"
	default:
		return "the action for the lookup that failed: ec2:DescribeImages, ec2:DescribeInstanceTypes, " +
			"ec2:DescribeInstanceTypeOfferings, " +
			"ec2:DescribeSubnets, ec2:DescribeSpotPriceHistory, ssm:GetParameters or pricing:GetProducts"
	}
}
