package drivers

import (
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

func testAdvisor() model.Advisor {
	c := config.DefaultEC2()
	c.AdvertiseURL = "https://10.0.0.5:9280"
	c.Cloud.EC2.ImageID = "ami-1"
	c.Cloud.EC2.Subnets = []string{"subnet-a", "subnet-b"}
	c.Cloud.EC2.SecurityGroups = []string{"sg-1"}
	c.Cloud.EC2.InstanceProfile = "nodes"
	c.InstanceTypes = []config.InstanceType{{Name: "m6i.xlarge"}, {Name: "g5.xlarge", ImageID: "ami-gpu"}}
	return Named(config.DriverEC2).Advisor(&c, "eu-west-1")
}

func TestEC2FixesNameWhatToChange(t *testing.T) {
	fourCPUs := container.Resources{CPUs: 4 * container.CPU}
	usual := cloud.Offering{Type: "m6i.xlarge", Family: "Standard", Subnet: "subnet-b", Size: fourCPUs}
	spotGPU := cloud.Offering{Type: "g5.xlarge", Family: "G and VT", Spot: true, Size: fourCPUs}
	noCode := cloud.Offering{Type: "hpc7a.xlarge", Family: "HPC", Spot: true, Size: fourCPUs}
	refused := func(o cloud.Offering, class cloud.Class, scope cloud.Scope, code string) model.Fault {
		return model.Fault{Example: o, Err: &cloud.Error{Class: class, Scope: scope, Code: code}, QuotaCPUs: 8 * container.CPU}
	}
	mistake := func(code string) model.Fault { return refused(usual, cloud.Misconfigured, cloud.ScopeAll, code) }
	badSubnet := refused(usual, cloud.Misconfigured, cloud.ScopeSubnet, "InvalidParameterValue")
	badSubnet.In = model.AttributeSubnet

	// The pool had 8 vCPUs, and 10 more take three nodes of 4.
	for want, fault := range map[string]model.Fault{
		"L-3819A6DF --desired-value 20 --region eu-west-1": refused(spotGPU, cloud.Quota, cloud.ScopeFamily, ""),
		"list-service-quotas --service-code ec2":           refused(noCode, cloud.Quota, cloud.ScopeFamily, ""),
		"cloud.ec2.volume.size (100GiB)":                   refused(usual, cloud.Quota, cloud.ScopeAll, "Client.VolumeLimitExceeded"),
		"IP addresses in subnet-b":                         refused(usual, cloud.NoCapacity, cloud.ScopeSubnet, ""),
		"cloud.ec2.image_id (ami-1)":                       refused(usual, cloud.Misconfigured, cloud.ScopeImage, ""),
		"of g5.xlarge in instance_types (ami-gpu)":         refused(spotGPU, cloud.Misconfigured, cloud.ScopeImage, ""),

		"iam:PassRole for the role of cloud.ec2.instance_profile (nodes)": mistake("UnauthorizedOperation"),
		"remove subnet-b in cloud.ec2.subnets (subnet-a, subnet-b)":       mistake("InvalidSubnetID.NotFound"),
		"correct cloud.ec2.security_groups (sg-1)":                        mistake("InvalidGroup.NotFound"),
		"cloud.ec2.instance_profile (nodes)":                              mistake("InvalidParameterValue"),

		"correct or remove subnet-b in cloud.ec2.subnets": badSubnet,

		"restart the dispatcher; `berth logs n-6` (for admins only)": {Stage: model.BootStage, In: model.AttributeAll, Node: 6},

		"advertise_url (https://10.0.0.5:9280) through": {Stage: model.BootStage, In: model.AttributeAll, Example: usual},
		"subnet-b let nodes reach the image registries": {Stage: model.PullStage, In: model.AttributeSubnet, Example: usual},
	} {
		if fix := testAdvisor().Fix(&fault, 10*container.CPU); !strings.Contains(fix, want) {
			t.Errorf("got %q, want it to contain %q", fix, want)
		}
	}
}

func TestAFixForAnImageNamesWhereItCameFrom(t *testing.T) {
	c := config.DefaultEC2()
	c.Cloud.EC2.Images.ARM64 = "resolve:ssm:/arm"
	advisor := Named(config.DriverEC2).Advisor(&c, "eu-west-1")
	for arch, want := range map[container.Arch]string{
		container.AMD64: "cloud.ec2.image_id (not set, so AWS's stock image ami-1 is used)",
		container.ARM64: "cloud.ec2.images.arm64 (resolve:ssm:/arm)",
	} {
		fault := model.Fault{
			Example: cloud.Offering{Arch: arch, Image: cloud.Image{ID: "ami-1"}},
			Err:     &cloud.Error{Class: cloud.Misconfigured, Scope: cloud.ScopeImage},
		}
		if fix := advisor.Fix(&fault, 0); !strings.Contains(fix, want) {
			t.Errorf("got %q, want it to contain %q", fix, want)
		}
	}
}
