// Package drivers maps the cloud.driver setting to what that driver declares.
//
// The server and the simulator both need these facts before any driver is
// opened. A new driver adds one case to [Named], and one to the code in package
// dispatcher that opens it.
package drivers

import (
	"cmp"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/ec2"
	"github.com/berth-dispatch/berth/cloud/local"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
)

// A Description is what can be known about a driver without calling its cloud.
type Description struct {
	cloud.Capabilities

	// Defaults returns the default settings for this driver.
	Defaults func() config.Config

	// SimulatedOfferings returns the offerings that the settings alone describe.
	SimulatedOfferings func(*config.Config) []cloud.Offering

	// Advisor returns what knows the driver's own fixes for faults, or nil if it has none.
	// region is the one that the driver found, or empty for the one in the settings.
	Advisor func(c *config.Config, region string) model.Advisor
	// WithdrawalFix returns the fix for an instance that the cloud terminated before it could boot.
	// message is that of the decision about its node. The fix is "" if the cloud was not the cause.
	WithdrawalFix func(c *config.Config, message string) string

	// Provider is the company to ask for higher quotas. It is empty if there is none.
	Provider string
	// QuotaCode returns the provider's code for the CPU quota of a family on one market, or "".
	QuotaCode func(family string, spot bool) string
}

// Named describes the driver with the given name. Package config refuses
// unknown names, so any other is taken to be the default, the local driver.
func Named(name string) Description {
	switch name {
	case config.DriverEC2:
		return Description{
			Capabilities:       ec2.Capabilities(),
			Defaults:           config.DefaultEC2,
			SimulatedOfferings: simulatedEC2Offerings,
			Advisor:            newEC2Advisor,
			WithdrawalFix:      ec2WithdrawalFix,
			Provider:           "AWS",
			QuotaCode:          ec2QuotaCode,
		}
	default:
		return Description{
			Capabilities:       local.Capabilities(),
			Defaults:           config.Default,
			SimulatedOfferings: simulatedLocalOfferings,
			Advisor:            func(*config.Config, string) model.Advisor { return nil },
			WithdrawalFix:      func(*config.Config, string) string { return "" },
			QuotaCode:          func(string, bool) string { return "" },
		}
	}
}

// simulatedLocalOfferings gives types that are named like EC2's, such as
// m6i.large, their EC2 quota family. A short scenario can then model quotas
// without configuring the EC2 driver.
func simulatedLocalOfferings(c *config.Config) []cloud.Offering {
	offerings := cloud.Offerings(c.InstanceTypes)
	for i := range offerings {
		o := &offerings[i]
		o.Arch = cmp.Or(o.Arch, c.Defaults.Arch)
		if strings.Contains(o.Type, ".") {
			o.Family = ec2.FamilyOf(o.Type)
		}
	}
	return offerings
}

// simulatedEC2Offerings puts each subnet in a zone of its own: the first in the
// region's zone a, the second in b, and so on. Only AWS knows the real ones.
func simulatedEC2Offerings(c *config.Config) []cloud.Offering {
	const letters = "abcdefghijklmnopqrstuvwxyz"
	settings := &c.Cloud.EC2
	offerings := ec2.Offerings(c)
	for i := range offerings {
		if n := slices.Index(settings.Subnets, offerings[i].Subnet); n >= 0 && settings.Region != "" {
			offerings[i].Zone = settings.Region + string(letters[n%len(letters)])
		}
	}
	return offerings
}
