package ec2face

import (
	"context"
	"encoding/base64"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
)

// berth's tags, which are the only ones that the fake cloud stores.
const (
	clusterTag  = "berth:cluster"
	identityTag = "berth:identity"
	launchTag   = "berth:launch"
)

// maxTerminateIDs is EC2's limit on the instances in one TerminateInstances request.
const maxTerminateIDs = 1000

// terminateInstances is all or nothing, as on EC2: one unknown or protected
// instance makes the whole request fail.
func (f *Face) terminateInstances(ctx context.Context, request url.Values) error {
	if isDryRun(request) {
		return dryRunPassed()
	}
	ids := listValues(request, "InstanceId", "")
	if len(ids) == 0 || len(ids) > maxTerminateIDs {
		return Refusal("InvalidParameterCombination", "From 1 to %d instances must be specified", maxTerminateIDs)
	}

	machines := f.Cloud.Machines()
	unknown := slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		return slices.ContainsFunc(machines, func(m fake.Machine) bool { return m.ID == id })
	})
	if len(unknown) > 0 {
		return Refusal("InvalidInstanceID.NotFound", "The instance IDs '%s' do not exist", strings.Join(unknown, ", "))
	}

	for _, id := range ids {
		if slices.Contains(f.account.Protected, id) {
			return Refusal("OperationNotPermitted", "The instance '%s' may not be terminated. "+
				"Modify its 'disableApiTermination' instance attribute and try again.", id)
		}
	}
	return f.Cloud.Terminate(ctx, ids)
}

func (f *Face) describeInstances(ctx context.Context, request url.Values) (reply, error) {
	clusters := filterValues(request, "tag:"+clusterTag)
	if len(clusters) != 1 {
		return reply{}, Refusal("InvalidParameterValue", "This fake lists by one value of the tag %s", clusterTag)
	}
	page, err := f.Cloud.List(ctx, cloud.ListRequest{
		Cluster: clusters[0],
		Page:    request.Get("NextToken"),
		Only:    filterValues(request, "instance-id"),
	})
	if err != nil {
		return reply{}, err
	}

	body := reply{NextToken: page.Next}
	for _, instance := range page.Instances {
		body.Reservations = append(body.Reservations, reservationXML{Instances: []instanceXML{toXML(instance)}})
	}
	return body, nil
}

// getConsoleOutput returns the last 64 KB of the output, in base64.
func (f *Face) getConsoleOutput(ctx context.Context, request url.Values) (reply, error) {
	const maxBytes = 64 << 10
	output, err := f.Cloud.ReadConsole(ctx, cloud.ConsoleRequest{
		Instance: request.Get("InstanceId"),
		Latest:   request.Get("Latest") == "true",
	})
	output = output[max(0, len(output)-maxBytes):]
	return reply{Output: base64.StdEncoding.EncodeToString([]byte(output))}, err
}

func toXML(instance cloud.Instance) instanceXML {
	stateNames := map[cloud.InstanceState]string{
		cloud.Alive:      "running",
		cloud.Defunct:    "stopped",
		cloud.Ending:     "shutting-down",
		cloud.Terminated: "terminated",
	}
	return instanceXML{
		ID:     instance.ID,
		Type:   instance.Type,
		State:  stateNames[instance.State],
		Reason: instance.Note,
		Tags: []tagXML{
			{Key: clusterTag, Value: instance.Tags.Cluster},
			{Key: identityTag, Value: instance.Tags.Identity},
			{Key: launchTag, Value: strconv.FormatInt(instance.Tags.Launch, 10)},
		},
	}
}
