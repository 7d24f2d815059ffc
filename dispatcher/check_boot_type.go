package dispatcher

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
)

// bootType returns the one entry of instance_types for a boot check. It selects the
// named type, or if typeName is empty, the first in the settings.
func bootType(ctx context.Context, c *config.Config, typeName string, options Options) (config.InstanceType, error) {
	entries := c.TypeEntries()
	i := slices.IndexFunc(entries, func(t config.InstanceType) bool { return typeName == "" || t.Name == typeName })
	if i >= 0 && !entries[i].IsPattern() {
		return entries[i], nil
	}
	if !c.HasTypePatterns() {
		return config.InstanceType{}, fmt.Errorf("instance_types has no %q", typeName)
	}

	catalog, err := driverNamed(c.Cloud.Driver).check(ctx, c, options, &CloudReport{})
	if err != nil {
		return config.InstanceType{}, err
	}
	wanted := config.InstanceType{Name: cmp.Or(typeName, "*")}
	i = slices.IndexFunc(catalog.Offerings, func(o cloud.Offering) bool { return wanted.Covers(o.Type) })
	if i < 0 {
		return config.InstanceType{}, fmt.Errorf("instance_types has no usable type that matches %q", wanted.Name)
	}
	o := catalog.Offerings[i]
	entry := c.EntryFor(config.InstanceType{Name: o.Type, Arch: o.Arch, CPUs: o.Size.CPUs})
	entry.Arch = o.Arch
	if entry.IsPattern() {
		// It stays a pattern, though of one name, so that the type keeps its zones and any estimated price.
		entry.Name = "[" + o.Type[:1] + "]" + o.Type[1:]
	}
	return entry, nil
}
