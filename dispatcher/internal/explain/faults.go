package explain

// This file describes berth's conclusions about failing launches and nodes.

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// CodeOfRefusal returns the reason code for an error from the cloud.
func CodeOfRefusal(err *cloud.Error) container.ReasonCode {
	return LaunchRefused(cloud.Offering{}, err).Code
}

// BootOverdue says what is wrong with a node that has not timed out yet.
func BootOverdue(usual time.Duration) string {
	return fmt.Sprintf("its agent has not connected, and a boot usually takes %s", max(time.Second, usual.Round(time.Second)))
}

// FaultReason describes a fault, whatever work it affects.
func FaultReason(f *model.Fault) container.Reason {
	switch {
	case f.Err == nil:
		verb := "launch but never connect"
		if f.Stage >= model.RunStage {
			verb = "connect but cannot start containers"
		}
		return reasonf(f.Code, "%s %s (for example %s, instance %s: %s)", failingNodes(f), verb, f.Node, f.Instance, f.Problem)
	case f.Code == container.CloudQuota:
		// A quota is for a whole region, so the subnet is left out.
		return reasonf(f.Code, "the account's quota has no room for %s (%v)", quotaSubject(f), f.Err)
	case f.In == model.AttributeOffering:
		return LaunchRefused(f.Example, f.Err)
	case f.Code == container.CloudCapacity:
		return reasonf(f.Code, "there is no room for nodes %s (%v)", having(f.In, &f.Example), f.Err)
	case f.In == model.AttributeAll:
		return reasonf(f.Code, "the cloud refuses every launch (%v)", f.Err)
	default:
		return reasonf(f.Code, "the cloud refuses to launch nodes %s (%v)", having(f.In, &f.Example), f.Err)
	}
}

// DiagnosedReason describes the faults that keep some work from a node.
func DiagnosedReason(d *model.Diagnosis) container.Reason {
	reason := FaultReason(&d.Fault)
	soldOut := d.Code == container.CloudCapacity && d.In == model.AttributeOffering
	if soldOut && d.NoAlternative && len(d.Others) == 0 && d.Types*d.Zones > 1 {
		reason.Message = fmt.Sprintf("%s sold out %s (%v)", typesThatFit(d.Types), inZones(d.Zones), d.Err)
	}
	if d.In == model.AttributeAll && d.InOneSubnet && d.Zones > 1 && d.Example.Subnet != "" {
		reason.Message += "; so far, every node that failed was in " + d.Example.Subnet
	}
	if !d.NoAlternative {
		reason.Message += "; berth is trying other offerings"
	}
	for _, other := range d.Others {
		reason.Message += "; " + otherFault(other)
	}
	return reason
}

func typesThatFit(count int) string {
	if count == 1 {
		return "the only type that fits is"
	}
	return fmt.Sprintf("all %d types that fit are", count)
}

func inZones(count int) string {
	if count == 1 {
		return "wherever berth may launch"
	}
	return fmt.Sprintf("in all %d zones", count)
}

func otherFault(code container.ReasonCode) string {
	switch code {
	case container.CloudCapacity:
		return "other offerings are sold out"
	case container.CloudQuota:
		return "other offerings are over a quota"
	case container.BootFailing:
		return "nodes of other offerings fail after launch"
	default:
		return "the cloud refuses other offerings"
	}
}

func failingNodes(f *model.Fault) string {
	if f.In == model.AttributeAll {
		return "nodes"
	}
	subjects := []string{having(f.In, &f.Example)}
	for _, attribute := range f.OrIn {
		subjects = append(subjects, having(attribute, &f.Example))
	}
	if len(subjects) == 1 {
		return "nodes " + subjects[0]
	}
	return fmt.Sprintf("nodes %s (or perhaps those %s)", subjects[0], strings.Join(subjects[1:], ", or "))
}

func quotaSubject(f *model.Fault) string {
	if f.In != model.AttributeFamily || f.Example.Family == "" {
		return "a node of type " + f.Example.Type
	}
	return fmt.Sprintf("more %s nodes of the %s family", marketOf(&f.Example), f.Example.Family)
}

// having describes the nodes that share an attribute with an offering, as in "in subnet-a".
func having(attribute model.Attribute, o *cloud.Offering) string {
	switch attribute {
	case model.AttributeSubnet:
		return "in " + o.Subnet
	case model.AttributeZone:
		return "in " + cmp.Or(o.Zone, o.Subnet)
	case model.AttributeImage:
		return "with the image " + o.Image.ID
	case model.AttributeMarket:
		return "on the " + marketOf(o) + " market"
	case model.AttributeFamily:
		return fmt.Sprintf("of the %s family on the %s market", o.Family, marketOf(o))
	case model.AttributeAll:
		return "of any type"
	default:
		return "of type " + o.Type
	}
}

func marketOf(o *cloud.Offering) string {
	if o.Spot {
		return "spot"
	}
	return "on-demand"
}
