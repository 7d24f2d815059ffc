package drivers

import (
	"fmt"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// ec2QuotaCode returns the code that Service Quotas uses for the vCPU quota of
// a family, as ec2.FamilyOf names it. It returns "" if berth knows no code.
func ec2QuotaCode(family string, spot bool) string {
	type codes struct{ onDemand, spot string }
	byFamily := map[string]codes{
		"Standard":    {onDemand: "L-1216C47A", spot: "L-34B43A08"},
		"G and VT":    {onDemand: "L-DB2E81BA", spot: "L-3819A6DF"},
		"P":           {onDemand: "L-417A185B", spot: "L-7212CCBC"},
		"DL":          {onDemand: "L-6E869C2A", spot: "L-85EED4F7"},
		"F":           {onDemand: "L-74FC7D96", spot: "L-88CF9481"},
		"Inf":         {onDemand: "L-1945791B", spot: "L-B5D1601B"},
		"Trn":         {onDemand: "L-2C3B7624", spot: "L-6B0D517C"},
		"X":           {onDemand: "L-7295265B", spot: "L-E3A00192"},
		"HPC":         {onDemand: "L-F7808C92"},
		"High Memory": {onDemand: "L-43DA4232"},
	}
	if spot {
		return byFamily[family].spot
	}
	return byFamily[family].onDemand
}

// EC2QuotaName returns the name that the AWS console shows for a vCPU quota.
func EC2QuotaName(family string, spot bool) string {
	if family == "Standard" {
		family += " (A, C, D, H, I, M, R, T, Z)"
	}
	if spot {
		return "All " + family + " Spot Instance Requests"
	}
	return "Running On-Demand " + family + " instances"
}

// vCPUQuotaFix gives the command that asks for a quota with room for the waiting work.
func (a *ec2Advisor) vCPUQuotaFix(fault *model.Fault, waiting container.CPUs) string {
	o := &fault.Example
	code := ec2QuotaCode(o.Family, o.Spot)
	quota := fmt.Sprintf("AWS's quota %q", EC2QuotaName(o.Family, o.Spot))
	if code == "" {
		code = "CODE"
		quota += fmt.Sprintf(" (%s lists its CODE)", a.command("service-quotas list-service-quotas --service-code ec2"))
	} else {
		quota += " (" + code + ")"
	}

	need := "a node of type " + o.Type + " needs " + o.Size.CPUs.String()
	if waiting > 0 {
		need = "the waiting work needs " + waiting.String()
	}
	request := a.command(fmt.Sprintf(
		"service-quotas request-service-quota-increase --service-code ec2 --quota-code %s --desired-value %d",
		code, a.desiredVCPUs(fault, waiting)))
	return fmt.Sprintf("raise %s, because %s more vCPUs: run %s, "+
		"with a higher value if the account runs other instances of that family", quota, need, request)
}

// desiredVCPUs returns a quota that holds the pool as it was, and whole nodes for the waiting work.
func (a *ec2Advisor) desiredVCPUs(fault *model.Fault, waiting container.CPUs) int {
	node := max(fault.Example.Size.CPUs, container.CPU)
	nodes := (waiting + node - 1) / node
	desired := fault.QuotaCPUs + nodes*node
	if limit := a.config.Pool.MaxCPUs; limit > 0 {
		desired = min(desired, limit) // The pool would never use more.
	}
	desired = max(desired, fault.QuotaCPUs+node)
	return int((desired + container.CPU - 1) / container.CPU)
}

// quotaFix covers every quota that can refuse a launch.
func (a *ec2Advisor) quotaFix(fault *model.Fault, waiting container.CPUs) string {
	list := func(service string) string {
		return a.command("service-quotas list-service-quotas --service-code " + service)
	}
	volume := &a.config.Cloud.EC2.Volume
	switch ec2ErrorCode(fault) {
	case "VolumeLimitExceeded":
		return fmt.Sprintf("raise AWS's quota of %s storage, which %s lists, or lower cloud.ec2.volume.size (%s)",
			volume.Type, list("ebs"), volume.Size)
	case "MaxIOPSLimitExceeded":
		return fmt.Sprintf("raise AWS's quota of %s IOPS, which %s lists, or lower cloud.ec2.volume.iops (%d)",
			volume.Type, list("ebs"), volume.IOPS)
	case "NetworkInterfaceLimitExceeded":
		return fmt.Sprintf("raise AWS's quota of network interfaces, which %s lists, or delete unused ones", list("vpc"))
	}
	if fault.Example.Family == "" {
		return ""
	}
	return a.vCPUQuotaFix(fault, waiting)
}
