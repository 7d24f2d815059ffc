package container

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/lib/document"
)

// This file checks the rules with which a request limits where it runs.

// CheckTypePatterns returns an error about the given field unless each entry is a
// well-formed name or pattern of instance types. There may be at most 256.
func CheckTypePatterns(field string, patterns []string) *document.Error {
	return checkEach(field, patterns, maxTypePatterns, checkTypePattern)
}

func checkTypePattern(pattern string) *document.Error {
	if problem := CheckName("", pattern); problem != nil {
		return problem
	}
	if strings.TrimSpace(pattern) == "" {
		return document.Errorf("", "must not be empty; write a name such as m6i.large, or a pattern such as r6i.*")
	}
	// Types joins patterns with commas, so a pattern cannot have one.
	if strings.Contains(pattern, ",") {
		return document.Errorf("", "%q has a comma; give each name or pattern as its own item of the list", pattern)
	}
	if _, err := path.Match(pattern, ""); err != nil {
		return document.Errorf("", "%q is not a pattern; close each [, or write one such as r6i.* or c[67]i.large", pattern)
	}
	return nil
}

// CheckMatches returns an error about the given field if any pattern of the set
// matches none of the configured instance types. Such a pattern is probably
// mistyped, so it is refused even if the others match.
func (t Types) CheckMatches(field string, configured []string) *document.Error {
	if t == "" {
		return nil
	}
	for pattern := range strings.SplitSeq(string(t), ",") {
		if !slices.ContainsFunc(configured, Types(pattern).matches) {
			return document.Errorf(field,
				"%q matches no configured instance type (the settings have %s); "+
					"correct it, or add such a type to the setting instance_types",
				pattern, listSome(configured))
		}
	}
	return nil
}

// listSome returns the first few names, and how many more there are.
func listSome(names []string) string {
	const maxListed = 8
	if len(names) <= maxListed {
		return cmp.Or(strings.Join(names, ", "), "none")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:maxListed], ", "), len(names)-maxListed)
}

func (r *Request) checkMarket() *document.Error {
	spotOnly := r.SpotOnly != nil && *r.SpotOnly
	spotForbidden := r.Spot != nil && !*r.Spot
	if spotOnly && spotForbidden {
		return document.Errorf("spot_only", "is true, but spot is false, so no node could run it; remove one or the other")
	}
	return nil
}

// RegionOf returns the region that a zone is in. It returns a region's own name unchanged.
//
// A region's name ends with its only number, and a zone's name adds to that. An
// Availability Zone adds a letter, as in us-east-1a. A Local Zone or a Wavelength
// Zone adds a location, as in us-west-2-lax-1a and us-east-1-wl1-bos-wlz-1.
func RegionOf(zone string) string {
	const digits = "0123456789"
	number := strings.IndexAny(zone, digits)
	if number < 0 {
		return zone
	}
	suffix := strings.TrimLeft(zone[number:], digits)
	return zone[:len(zone)-len(suffix)]
}
