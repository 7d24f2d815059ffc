package host

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/docker/cli/cli/config"
	"github.com/docker/cli/cli/context/docker"
	"github.com/docker/cli/cli/context/store"
	"github.com/moby/moby/client"
)

// Engine returns a client of the container engine that the docker command would
// use: DOCKER_HOST, or else DOCKER_CONTEXT, or else the current context of
// config.json, or else the usual socket. It does not connect yet.
func Engine() (*client.Client, error) {
	options, err := engineOptions()
	if err != nil {
		return nil, fmt.Errorf("finding the container engine: %w", err)
	}
	return client.New(options...)
}

func engineOptions() ([]client.Opt, error) {
	home, _ := os.UserHomeDir() // without one there is no configuration to find
	dir := cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(home, ".docker"))
	if host := os.Getenv(client.EnvOverrideHost); host != "" {
		return hostOptions(host, dir)
	}
	name := os.Getenv("DOCKER_CONTEXT")
	if settings, err := config.Load(dir); name == "" && err == nil { // docker, too, goes on without a broken file
		name = settings.CurrentContext
	}
	if name == "" || name == "default" {
		return hostOptions(client.DefaultDockerHost, dir)
	}
	return contextOptions(name, dir)
}

func hostOptions(host, configDir string) ([]client.Opt, error) {
	endpoint := docker.Endpoint{EndpointMeta: docker.EndpointMeta{Host: host}}
	options, err := endpoint.ClientOpts()
	if os.Getenv(client.EnvTLSVerify) != "" {
		certs := cmp.Or(os.Getenv(client.EnvOverrideCertPath), configDir)
		options = append([]client.Opt{client.WithTLSClientConfig(
			filepath.Join(certs, "ca.pem"), filepath.Join(certs, "cert.pem"), filepath.Join(certs, "key.pem"))}, options...)
	}
	return options, err
}

func contextOptions(name, configDir string) ([]client.Opt, error) {
	contexts := store.New(filepath.Join(configDir, "contexts"), store.NewConfig(nil,
		store.EndpointTypeGetter(docker.DockerEndpoint, func() any { return &docker.EndpointMeta{} })))
	metadata, err := contexts.GetMetadata(name)
	if err != nil {
		return nil, err
	}
	meta, err := docker.EndpointFromContext(metadata)
	if err != nil {
		return nil, err
	}
	endpoint, err := docker.WithTLSData(contexts, name, meta)
	if err != nil {
		return nil, err
	}
	return endpoint.ClientOpts()
}
