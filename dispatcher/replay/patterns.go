package replay

import (
	"fmt"
	"slices"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/document"
)

// expandPatterns replaces each pattern with the types that it matches in the
// dispatcher's catalogue. whyNotListed ends the message if there are none.
func (s *Scenario) expandPatterns(entries []config.InstanceType, whyNotListed string) (
	[]config.InstanceType, *document.Error,
) {
	var offerings []api.Offering
	if s.catalog != nil {
		offerings = s.catalog.Offerings
	}
	taken := map[string]bool{}
	for _, entry := range entries {
		taken[entry.Name] = true
	}

	var expanded []config.InstanceType
	for i, entry := range entries {
		if !entry.IsPattern() {
			expanded = append(expanded, entry)
			continue
		}
		matched := false
		for _, o := range offerings {
			if !entry.Selects(config.InstanceType{Name: o.Type, Arch: o.Arch, CPUs: o.Size.CPUs}) {
				continue
			}
			matched = true
			if !taken[o.Type] {
				taken[o.Type] = true
				expanded = append(expanded, config.InstanceType{Name: o.Type, Disk: entry.Disk, ImageID: entry.ImageID})
			}
		}
		if !matched {
			return nil, document.Errorf(fmt.Sprintf("instance_types[%d]", i),
				"a simulation asks AWS nothing, so in place of %q name each type with its cpus, memory and price%s",
				entry.Name, whyNotListed)
		}
	}
	return expanded, nil
}

// withoutUnofferedMatches drops a matched type from each subnet in which the dispatcher has others, but not that one.
func withoutUnofferedMatches(
	offerings []cloud.Offering, entries []config.InstanceType, listed map[string][]api.Offering,
) []cloud.Offering {
	usesSubnet := map[string]bool{}
	for _, ofType := range listed {
		for _, o := range ofType {
			usesSubnet[o.Subnet] = true
		}
	}
	return slices.DeleteFunc(offerings, func(o cloud.Offering) bool {
		named := slices.ContainsFunc(entries, func(t config.InstanceType) bool { return t.Name == o.Type })
		offered := slices.ContainsFunc(listed[o.Type], func(l api.Offering) bool { return l.Subnet == o.Subnet })
		return !named && usesSubnet[o.Subnet] && !offered
	})
}
