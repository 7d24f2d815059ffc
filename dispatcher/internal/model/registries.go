package model

import (
	"slices"
	"time"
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
