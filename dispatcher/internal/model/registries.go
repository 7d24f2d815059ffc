package model

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/config"
)

// A KnownRegistry is a host from which some node has pulled, so that its name cannot be a typing error.
type KnownRegistry struct {
	Host    string
	Reached time.Time // it may be up to a day behind
}

// A Culprit is what berth blames when a node cannot reach an image's registry.
type Culprit int

const (
	// BlameImage means that nothing shows that the registry exists. Its name is probably mistyped.
	BlameImage Culprit = iota
	// BlameNode means that another node can reach the registry, or that one is worth trying.
	BlameNode
	// BlameRegistry means that other nodes have done no better.
	BlameRegistry
)

// IsPublicRegistry reports whether a host is one of the well-known public registries.
func IsPublicRegistry(host string) bool {
	hosts := []string{
		"docker.io", "registry-1.docker.io", "registry.hub.docker.com", "ghcr.io", "quay.io", "public.ecr.aws",
		"gcr.io", "mirror.gcr.io", "registry.k8s.io", "mcr.microsoft.com", "nvcr.io", "registry.gitlab.com",
	}
	return slices.Contains(hosts, host)
}

// RegistryHost returns a registry's host as it appears in the names of images. Docker Hub has three names.
func RegistryHost(name string) string {
	name = strings.ToLower(name)
	if name == "index.docker.io" || name == "registry-1.docker.io" {
		return "docker.io"
	}
	return name
}

// Mirrors returns the mirrors in the settings, by the host that each stands in for.
func Mirrors(configured map[string]config.Registry) map[string]string {
	mirrors := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(configured)) {
		registry := configured[name]
		if registry.Mirror != "" {
			mirrors[RegistryHost(name)] = registry.Mirror
		}
	}
	return mirrors
}

// IsConfiguredRegistry reports whether the settings name a host, as a registry or as a mirror.
func IsConfiguredRegistry(configured map[string]config.Registry, host string) bool {
	for _, name := range slices.Sorted(maps.Keys(configured)) {
		registry := configured[name]
		mirrorHost, _, _ := strings.Cut(registry.Mirror, "/")
		if name == host || (mirrorHost != "" && strings.EqualFold(mirrorHost, host)) {
			return true
		}
	}
	return false
}
