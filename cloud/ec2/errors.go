package ec2

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/berth-dispatch/berth/cloud"
)

// classify turns a refusal by AWS into a [*cloud.Error]. Any other error leaves the outcome unknown.
func classify(err error) error {
	refusal, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return withoutRequestID(err)
	}
	status := 0
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		status = response.HTTPStatusCode()
	}
	classed := classOf(refusal.ErrorCode(), status)
	// What follows this is a kilobyte of cipher that differs each time.
	message, _, _ := strings.Cut(refusal.ErrorMessage(), " Encoded authorization failure message")
	classed.Code, classed.Message = refusal.ErrorCode(), message
	if classed.Scope == cloud.ScopeAll && (strings.Contains(message, "Not authorized for images") || strings.Contains(message, "Marketplace")) {
		classed.Scope = cloud.ScopeImage // the codes are those for wrong credentials
	}
	return &classed
}

// lateRefusal returns the want of quota or of capacity that a state reason
// such as "Client.VolumeLimitExceeded: ..." tells of, or nil.
func lateRefusal(reason string) *cloud.Error {
	code, message, _ := strings.Cut(reason, ": ")
	_, name, _ := strings.Cut(code, ".")
	classed := classOf(name, 0)
	if classed.Class != cloud.Quota && classed.Class != cloud.NoCapacity {
		return nil
	}
	classed.Code, classed.Message = code, message
	return &classed
}

// withoutRequestID drops the SDK's wrapping, so that one fault reads the same each time.
func withoutRequestID(err error) error {
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		return response.Err
	}
	return err
}

// classOf matches whole codes: "LimitExceeded" is part of both throttle and quota codes.
func classOf(code string, status int) cloud.Error {
	misconfigured := func(scope cloud.Scope) cloud.Error { return cloud.Error{Class: cloud.Misconfigured, Scope: scope} }
	switch code {
	case "RequestLimitExceeded", "RequestResourceCountExceeded", "Throttling", "ThrottlingException", "EC2ThrottledException":
		return cloud.Error{Class: cloud.Throttled}
	case "VcpuLimitExceeded", "InstanceLimitExceeded", "MaxSpotInstanceCountExceeded":
		return cloud.Error{Class: cloud.Quota, Scope: cloud.ScopeFamily}
	case "VolumeLimitExceeded", "MaxIOPSLimitExceeded", "NetworkInterfaceLimitExceeded":
		return cloud.Error{Class: cloud.Quota, Scope: cloud.ScopeAll}
	case "InsufficientInstanceCapacity", "InsufficientCapacity", "InsufficientHostCapacity", "InsufficientVolumeCapacity",
		"UnfulfillableCapacity", "SpotMaxPriceTooLow":
		return cloud.Error{Class: cloud.NoCapacity, Scope: cloud.ScopeTypeInZoneAndMarket}
	case "InsufficientFreeAddressesInSubnet":
		return cloud.Error{Class: cloud.NoCapacity, Scope: cloud.ScopeSubnet}
	case "Unsupported":
		return cloud.Error{Class: cloud.Misconfigured, Scope: cloud.ScopeTypeInZone, Lasting: true}
	case "AuthFailure", "UnauthorizedOperation", "InvalidClientTokenId", "SignatureDoesNotMatch", "RequestExpired", "ExpiredToken",
		"OptInRequired", "Blocked", "PendingVerification":
		return misconfigured(cloud.ScopeAll)
	case "AuthFailure.ServiceLinkedRoleCreationNotPermitted":
		return misconfigured(cloud.ScopeMarket)
	case "InvalidSubnetID.NotFound", "InvalidSubnetID.Malformed", "InvalidSubnet", "InvalidGroup.NotFound": // a group belongs to one VPC
		return misconfigured(cloud.ScopeSubnet)
	case "InternalError", "InternalFailure", "ServiceUnavailable", "Unavailable",
		"IdempotentParameterMismatch", "IdempotentInstanceTerminated": // an earlier call did launch, and a listing tells what
		return cloud.Error{Class: cloud.OutcomeUnknown}
	}
	switch {
	case strings.HasPrefix(code, "InvalidAMIID."):
		return misconfigured(cloud.ScopeImage)
	case status == http.StatusTooManyRequests:
		return cloud.Error{Class: cloud.Throttled}
	case status >= http.StatusInternalServerError:
		return cloud.Error{Class: cloud.OutcomeUnknown}
	default:
		return misconfigured(cloud.ScopeOffering)
	}
}

// blame finds the instances that the refusal of a termination names.
func blame(refusal *cloud.Error, ids []string) {
	words := strings.FieldsFunc(refusal.Message, func(r rune) bool { return r != '-' && !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	refusal.Culprits = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !slices.Contains(words, id) })
	if len(refusal.Culprits) > 0 { // a policy, too, can spare some instances and not others
		refusal.Scope = cloud.ScopeOffering
	}
}
