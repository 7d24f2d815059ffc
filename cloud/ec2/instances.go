package ec2

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/berth-dispatch/berth/cloud"
)

// maxPageSize is the largest page that DescribeInstances allows.
const maxPageSize = 1000

// Terminate implements [cloud.Driver] with one TerminateInstances request.
func (d *Driver) Terminate(ctx context.Context, ids []string) error {
	_, err := call(ctx, d, d.ec2.TerminateInstances, &ec2.TerminateInstancesInput{InstanceIds: ids})
	if refusal, ok := errors.AsType[*cloud.Error](err); ok {
		recordCulprits(refusal, ids)
	}
	return err
}

// List implements [cloud.Driver] with one DescribeInstances request.
func (d *Driver) List(ctx context.Context, req cloud.ListRequest) (cloud.Page, error) {
	filters := []types.Filter{exactFilter("tag:"+clusterTag, req.Cluster)}
	if len(req.Only) > 0 {
		// With the InstanceIds parameter, one ID that EC2 does not list yet would fail the whole call.
		filters = append(filters, exactFilter("instance-id", req.Only...))
	}
	reply, err := call(ctx, d, d.ec2.DescribeInstances, &ec2.DescribeInstancesInput{
		Filters:    filters,
		MaxResults: aws.Int32(maxPageSize),
		NextToken:  nilIfZero(req.Page),
	})
	if err != nil {
		return cloud.Page{}, err
	}

	page := cloud.Page{Next: aws.ToString(reply.NextToken)}
	for _, reservation := range reply.Reservations {
		for _, described := range reservation.Instances {
			// berth may terminate what it lists, so it does not rely on the filter alone.
			instance := convertInstance(described)
			if instance.Tags.Cluster == req.Cluster {
				page.Instances = append(page.Instances, instance)
			}
		}
	}
	return page, nil
}

// convertInstance translates EC2's description of an instance into berth's.
func convertInstance(described types.Instance) cloud.Instance {
	instance := cloud.Instance{
		ID:    aws.ToString(described.InstanceId),
		Type:  string(described.InstanceType),
		State: convertState(described.State),
		Tags:  convertTags(described.Tags),
	}
	if described.StateReason != nil {
		instance.Note = formatStateReason(described.StateReason)
		instance.Refusal = classifyStateReason(instance.Note)
		instance.Note += volumeKeyHint(instance.Note)
	}
	if instance.State == cloud.Defunct {
		instance.Note = strings.TrimSuffix("it was stopped; "+instance.Note, "; ")
	}
	return instance
}

func convertState(state *types.InstanceState) cloud.InstanceState {
	if state == nil {
		return cloud.Alive
	}
	switch state.Name {
	case types.InstanceStateNameShuttingDown:
		return cloud.Ending
	case types.InstanceStateNameTerminated:
		return cloud.Terminated
	case types.InstanceStateNameStopping, types.InstanceStateNameStopped:
		// The volume of a stopped instance is still billed, so berth must terminate it.
		return cloud.Defunct
	default:
		return cloud.Alive
	}
}

func convertTags(ec2Tags []types.Tag) cloud.Tags {
	var tags cloud.Tags
	for _, tag := range ec2Tags {
		value := aws.ToString(tag.Value)
		switch aws.ToString(tag.Key) {
		case clusterTag:
			tags.Cluster = value
		case identityTag:
			tags.Identity = value
		case launchTag:
			// A value that is not a number gives 0, which matches no launch.
			tags.Launch, _ = strconv.ParseInt(value, 10, 64)
		}
	}
	return tags
}

// formatStateReason returns "Code: message". EC2 usually puts the code in the message already.
func formatStateReason(reason *types.StateReason) string {
	code := aws.ToString(reason.Code)
	message := aws.ToString(reason.Message)
	if strings.HasPrefix(message, code) {
		return message
	}
	return strings.TrimSuffix(code+": "+message, ": ")
}

// volumeKeyHint returns what to add to a state reason that points to the root volume's KMS key, or "".
// EC2's own words mislead, because they do not mention the usual cause, a missing permission.
//
// Such a failure is not a refusal. It may affect only one encrypted image, or only
// spot instances, and the diagnosis of failed boots finds out which.
func volumeKeyHint(stateReason string) string {
	if strings.HasPrefix(stateReason, "Client.InvalidKMSKey.") || strings.HasPrefix(stateReason, "Client.InternalError") {
		return "; this usually means that the dispatcher may not use the KMS key of the EBS volume, or that the key is disabled"
	}
	return ""
}
