package ec2

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	dryRunPassed = "DryRunOperation"
	// noInstance has the form of an id, for a dry run when there is no instance to name.
	noInstance = "i-0123456789abcdef0"
	policyFix  = "give the dispatcher the policy in config/deploy/iam-policy.json"
)

// A Payer makes one call when there is a token for it, under a deadline.
type Payer func(op cloud.Op, call func(context.Context) error) error

// OnLoopback reports whether the driver has been pointed at something on this machine, and so not at AWS.
func (d *Driver) OnLoopback() bool {
	endpoint, err := url.Parse(aws.ToString(d.ec2.Options().BaseEndpoint))
	return err == nil && config.IsLoopback(endpoint.Hostname())
}

type check struct {
	*Driver
	pay      Payer
	findings []cloud.Finding
}

func (c *check) note(verdict cloud.Verdict, subject, message, fix string) {
	c.findings = append(c.findings, cloud.Finding{Verdict: verdict, Subject: subject, Message: message, Fix: fix})
}

// Check tries the credentials, the permissions, the types, the images and the
// subnets. It launches nothing, and must be the only user of the driver.
func (d *Driver) Check(pay Payer) ([]cloud.Finding, cloud.Catalog) {
	c := &check{Driver: d, pay: pay}
	var listed cloud.Page
	err := pay(cloud.OpList, func(ctx context.Context) (err error) {
		listed, err = d.List(ctx, cloud.ListRequest{Cluster: d.config.Cluster})
		return err
	})
	if err != nil {
		c.note(cloud.Failed, "credentials", "listing instances: "+err.Error(), fixFor(err))
		return c.findings, d.Provisional()
	}
	c.note(cloud.Passed, "credentials", fmt.Sprintf("EC2 in %s accepts them, and lists instances", d.aws.Region), "")
	d.survey.ended = true // nothing waits for this round, so its requests get their whole time
	catalog := c.lookUpAll()
	c.checkTypes(catalog)
	c.checkSubnets()
	c.tryLaunches(catalog.Offerings)
	c.tryTermination(listed.Instances)
	return c.findings, catalog
}

func (c *check) lookUpAll() cloud.Catalog {
	for {
		var catalog *cloud.Catalog
		err := c.pay(cloud.OpList, func(ctx context.Context) (err error) {
			catalog, err = c.LookUp(ctx)
			return err
		})
		switch round := c.survey.round; {
		case err == nil, len(round) > 0 && strings.HasPrefix(err.Error(), "looking up "+round[0].about+":"): // it is asked again
		case strings.Contains(err.Error(), aboutSpot):
			c.note(cloud.Warning, "spot", err.Error()+"; types with no spot_price are offered on demand only", fixFor(err))
		default:
			c.note(cloud.Failed, "look-up", err.Error(), fixFor(err))
		}
		if catalog != nil {
			return *catalog
		}
	}
}

func (c *check) checkTypes(catalog cloud.Catalog) {
	for _, gap := range catalog.Gaps {
		c.note(cloud.Failed, gap.Type, gap.Problem, "")
	}
	for _, t := range c.config.InstanceTypes {
		i := slices.IndexFunc(catalog.Offerings, func(o cloud.Offering) bool { return o.Type == t.Name })
		if i < 0 {
			continue
		}
		o := catalog.Offerings[i]
		c.note(cloud.Passed, t.Name, fmt.Sprintf("%s, %s; %.4g an hour on demand, with its %s volume", o.Arch, o.Size, o.Price, o.Volume.Size), "")
		if image, known := c.survey.images[o.Image.ID]; known {
			c.checkImage(t, o, image)
		}
	}
}

func (c *check) checkImage(t config.InstanceType, o cloud.Offering, image types.Image) {
	arch := container.AMD64
	if image.Architecture == types.ArchitectureValuesArm64 {
		arch = container.ARM64
	}
	switch id := o.Image.ID; {
	case arch != o.Arch:
		c.note(cloud.Failed, t.Name, fmt.Sprintf("it is %s, and its image %s is %s", o.Arch, id, arch), "give the type an image_id of its own")
	case image.State != "" && image.State != types.ImageStateAvailable:
		c.note(cloud.Failed, t.Name, fmt.Sprintf("its image %s is %s", id, image.State), "wait until it is available, or name another")
	case image.Platform != "":
		c.note(cloud.Failed, t.Name, fmt.Sprintf("its image %s is for %s", id, image.Platform), "name an Amazon Linux or Ubuntu image")
	case o.Size.GPUs > 0 && t.ImageID == "":
		c.note(cloud.Warning, t.Name, fmt.Sprintf("it has GPUs, and is never ready unless %s has their drivers", id),
			"give the type an image_id with NVIDIA's drivers and container toolkit")
	}
}

func (c *check) checkSubnets() {
	free := 0
	for _, id := range c.config.Cloud.EC2.Subnets {
		subnet, known := c.survey.subnets[id]
		if !known {
			continue
		}
		addresses := int(aws.ToInt32(subnet.AvailableIpAddressCount))
		message := fmt.Sprintf("it is in %s, with %d free addresses", aws.ToString(subnet.AvailabilityZone), addresses)
		switch free += addresses; {
		case subnet.AvailableIpAddressCount != nil && addresses == 0:
			c.note(cloud.Failed, id, message, "free some, or name another subnet")
		case !aws.ToBool(subnet.MapPublicIpOnLaunch):
			c.note(cloud.Passed, id, message+"; it gives no public ones, so nodes need a NAT gateway or a proxy to reach packages and images", "")
		default:
			c.note(cloud.Passed, id, message, "")
		}
	}
	if most := c.config.Pool.MaxNodes; free > 0 && free < most {
		c.note(cloud.Warning, "subnets", fmt.Sprintf("they have %d free addresses, and pool.max_nodes is %d", free, most), "add subnets")
	}
}

// tryLaunches makes as few dry runs as name each type, each subnet and each market.
func (c *check) tryLaunches(offerings []cloud.Offering) {
	tried, before := map[string]bool{}, len(c.findings)
	for _, o := range offerings {
		market := fmt.Sprint("spot: ", o.Spot)
		if tried[o.Type] && tried[o.Subnet] && tried[market] {
			continue
		}
		tried[o.Type], tried[o.Subnet], tried[market] = true, true, true
		input := c.runInput(cloud.LaunchRequest{Token: rand.Text(), Offering: o, Count: 1, Tags: cloud.Tags{Cluster: c.config.Cluster, Identity: "check"}})
		input.DryRun = aws.Bool(true)
		err := c.pay(cloud.OpLaunch, func(ctx context.Context) error {
			_, err := call(ctx, c.Driver, c.ec2.RunInstances, input)
			return err
		})
		if err != nil && cloud.Classify(err).Code != dryRunPassed {
			c.note(cloud.Failed, "launch", fmt.Sprintf("%s: %v", o, err), fixFor(err))
		}
	}
	if len(c.findings) == before && len(offerings) > 0 {
		c.note(cloud.Passed, "launch", "dry runs pass; they show nothing of quota or capacity", "")
	}
}

// tryTermination can prove little without an instance, since a good policy allows it only on those with berth's tag.
func (c *check) tryTermination(instances []cloud.Instance) {
	id, doubt := noInstance, cloud.Warning
	if i := slices.IndexFunc(instances, func(i cloud.Instance) bool { return i.State == cloud.Alive }); i >= 0 {
		id, doubt = instances[i].ID, cloud.Failed
	}
	err := c.pay(cloud.OpTerminate, func(ctx context.Context) error {
		_, err := call(ctx, c.Driver, c.ec2.TerminateInstances, &ec2.TerminateInstancesInput{InstanceIds: []string{id}, DryRun: aws.Bool(true)})
		return err
	})
	switch {
	case err == nil || cloud.Classify(err).Code == dryRunPassed:
		c.note(cloud.Passed, "terminate", "a dry run passes", "")
	case doubt == cloud.Failed:
		c.note(doubt, "terminate", fmt.Sprintf("TerminateInstances on %s: %v", id, err), fixFor(err))
	default:
		c.note(doubt, "terminate", fmt.Sprintf("TerminateInstances cannot be proven with no instance to name (%v)", err), "run this with --boot")
	}
}

func fixFor(err error) string {
	refusal := cloud.Classify(err)
	if refusal.Scope == cloud.ScopeImage {
		return "set image_id to an image of this region that this account may use"
	}
	switch refusal.Code {
	case noCredentials, "AuthFailure", "InvalidClientTokenId", "SignatureDoesNotMatch", "ExpiredToken", "UnrecognizedClientException":
		return "give berth valid credentials: an instance role, AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
	case "RequestExpired":
		return "renew the credentials, or set this machine's clock"
	case "UnauthorizedOperation", "AccessDeniedException":
		return policyFix
	case "AuthFailure.ServiceLinkedRoleCreationNotPermitted":
		return "run aws iam create-service-linked-role --aws-service-name spot.amazonaws.com"
	}
	return cmp.Or(fixForScope(refusal), "correct what the message names under cloud.ec2 or instance_types")
}

func fixForScope(refusal *cloud.Error) string {
	switch {
	case refusal.Class == cloud.OutcomeUnknown:
		return "check cloud.ec2.region, and that this machine can reach AWS"
	case refusal.Class == cloud.Throttled:
		return "try again; something else is using the account's API buckets"
	case refusal.Scope == cloud.ScopeSubnet:
		return "check cloud.ec2.subnets and security_groups, which must be of one VPC in this region"
	default:
		return ""
	}
}
