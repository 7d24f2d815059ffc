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

const (
	// codeNoCredentials is berth's own code for a request that could not be signed.
	codeNoCredentials = "NoCredentials"
	// codeDryRunPassed is the "error" with which EC2 says that a dry run would have succeeded.
	codeDryRunPassed = "DryRunOperation"
	// codeUnauthorized means that the credentials are valid, but their IAM policy does not allow the request.
	codeUnauthorized = "UnauthorizedOperation"
	// codeNoSpotRole means that the account lacks the IAM role that spot instances need.
	codeNoSpotRole = "AuthFailure.ServiceLinkedRoleCreationNotPermitted"
)

// classify turns an error reply from AWS into a [*cloud.Error]. Other errors,
// such as timeouts, stay unclassified, which means that the outcome is unknown.
func classify(err error) error {
	response, hasResponse := errors.AsType[*smithyhttp.ResponseError](err)
	apiError, isAPIError := errors.AsType[smithy.APIError](err)
	if !isAPIError {
		if hasResponse {
			// The SDK's wrapper adds a request ID, which would make each occurrence
			// of the same fault read like a new one.
			return response.Err
		}
		return err
	}

	status := 0
	if hasResponse {
		status = response.HTTPStatusCode()
	}
	refusal := classifyCode(apiError.ErrorCode(), status)
	refusal.Code = apiError.ErrorCode()
	refusal.Message, refusal.Scope = interpretMessage(apiError.ErrorMessage(), refusal.Scope)
	return &refusal
}

// classifyCode returns the class and scope of an AWS error code. The HTTP status
// decides for codes that are not listed.
//
// Codes are compared whole, because their parts mislead: "LimitExceeded" ends
// both throttling codes and quota codes, which need different responses.
func classifyCode(code string, status int) cloud.Error {
	switch code {
	case "RequestLimitExceeded", "RequestResourceCountExceeded",
		"Throttling", "ThrottlingException", "EC2ThrottledException", "TooManyRequestsException":
		return cloud.Error{Class: cloud.Throttled}

	case "VcpuLimitExceeded", "InstanceLimitExceeded", "MaxSpotInstanceCountExceeded":
		return cloud.Error{Class: cloud.Quota, Scope: cloud.ScopeFamily}
	case "VolumeLimitExceeded", "MaxIOPSLimitExceeded", "NetworkInterfaceLimitExceeded":
		return cloud.Error{Class: cloud.Quota, Scope: cloud.ScopeAll}

	case "InsufficientInstanceCapacity", "InsufficientCapacity", "InsufficientHostCapacity",
		"InsufficientVolumeCapacity", "UnfulfillableCapacity", "SpotMaxPriceTooLow":
		return cloud.Error{Class: cloud.NoCapacity, Scope: cloud.ScopeTypeInZoneAndMarket}
	case "InsufficientFreeAddressesInSubnet":
		return cloud.Error{Class: cloud.NoCapacity, Scope: cloud.ScopeSubnet}

	case "Unsupported":
		// The zone does not have this instance type at all.
		return cloud.Error{Class: cloud.Misconfigured, Scope: cloud.ScopeTypeInZone, Lasting: true}
	case "AuthFailure", codeUnauthorized, "InvalidClientTokenId", "SignatureDoesNotMatch",
		"RequestExpired", "ExpiredToken", "OptInRequired", "Blocked", "PendingVerification":
		return cloud.Error{Class: cloud.Misconfigured, Scope: cloud.ScopeAll}
	case codeNoSpotRole:
		return cloud.Error{Class: cloud.Misconfigured, Scope: cloud.ScopeMarket}
	case "InvalidSubnetID.NotFound", "InvalidSubnetID.Malformed", "InvalidSubnet", "InvalidGroup.NotFound":
		// A security group belongs to one VPC, so it may still be found from another subnet.
		return cloud.Error{Class: cloud.Misconfigured, Scope: cloud.ScopeSubnet}

	case "InternalError", "InternalFailure", "ServiceUnavailable", "Unavailable":
		return cloud.Error{Class: cloud.OutcomeUnknown}
	case "IdempotentParameterMismatch", "IdempotentInstanceTerminated":
		// An earlier call with this token launched instances. Only a listing can tell which.
		return cloud.Error{Class: cloud.OutcomeUnknown}
	}

	switch {
	case strings.HasPrefix(code, "InvalidAMIID."):
		return cloud.Error{Class: cloud.Misconfigured, Scope: cloud.ScopeImage}
	case status == http.StatusTooManyRequests:
		return cloud.Error{Class: cloud.Throttled}
	case status >= http.StatusInternalServerError:
		return cloud.Error{Class: cloud.OutcomeUnknown}
	default:
		return cloud.Error{Class: cloud.Misconfigured, Scope: cloud.ScopeOffering}
	}
}

// interpretMessage is the only function that depends on the wording of EC2's
// messages. It returns the message to show, and narrows the scope that the error
// code implied if the message says more than the code.
func interpretMessage(message string, scope cloud.Scope) (string, cloud.Scope) {
	// What follows this phrase is a kilobyte of ciphertext that differs every time.
	message, _, _ = strings.Cut(message, " Encoded authorization failure message")

	// EC2 uses the same codes for a forbidden image as for bad credentials.
	aboutImage := strings.Contains(message, "Not authorized for images") || strings.Contains(message, "Marketplace")
	if scope == cloud.ScopeAll && aboutImage {
		return message, cloud.ScopeImage
	}
	return message, scope
}

// classifyStateReason handles a launch that EC2 accepts and then fails. The error
// code is then in the instance's state reason, as in "Client.VolumeLimitExceeded: ...".
// It returns nil unless the reason is a lack of quota or capacity.
func classifyStateReason(reason string) *cloud.Error {
	qualifiedCode, message, _ := strings.Cut(reason, ": ")
	_, code, _ := strings.Cut(qualifiedCode, ".") // The prefix is "Client" or "Server".

	refusal := classifyCode(code, 0)
	if refusal.Class != cloud.Quota && refusal.Class != cloud.NoCapacity {
		return nil
	}
	refusal.Code = qualifiedCode
	refusal.Message = message
	return &refusal
}

// recordCulprits sets the Culprits of a refused termination to those of ids that
// appear in its message. EC2 has no field for them.
func recordCulprits(refusal *cloud.Error, ids []string) {
	// Whole words are compared, because one ID may be a prefix of another.
	words := strings.FieldsFunc(refusal.Message, func(r rune) bool {
		return r != '-' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
	refusal.Culprits = slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		return !slices.Contains(words, id)
	})

	// Even a permission error may apply only to the instances that it names, since
	// an IAM policy can protect some instances and not others.
	if len(refusal.Culprits) > 0 {
		refusal.Scope = cloud.ScopeOffering
	}
}

// isTransient reports whether repeating a failed request might succeed.
func isTransient(err error) bool {
	class := cloud.Classify(err).Class
	return class == cloud.Throttled || class == cloud.OutcomeUnknown
}
