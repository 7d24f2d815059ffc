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

// Engine returns a client for the container engine that the docker command would use. That may
// be Docker or Podman. It takes the first of these that is set:
//
//  1. the address in DOCKER_HOST
//  2. the context that DOCKER_CONTEXT names
//  3. the current context in Docker's config.json
//  4. Docker's default socket
//
// Engine does not connect, so it succeeds even if no engine is running.
func Engine() (*client.Client, error) {
	options, err := engineOptions()
	if err != nil {
		return nil, fmt.Errorf("finding the container engine: %w", err)
	}
	return client.New(options...)
}

func engineOptions() ([]client.Opt, error) {
	home, _ := os.UserHomeDir() // With no home folder there is no configuration, and the defaults apply.
	configDir := cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(home, ".docker"))

	host := os.Getenv(client.EnvOverrideHost)
	if host != "" {
		return hostOptions(host, configDir)
	}

	name := cmp.Or(os.Getenv("DOCKER_CONTEXT"), currentContext(configDir))
	if name == "" || name == "default" {
		return hostOptions(client.DefaultDockerHost, configDir)
	}
	return contextOptions(name, configDir)
}

// currentContext returns the context that config.json selects, if any. Like the docker command, it
// ignores a file that cannot be read.
func currentContext(configDir string) string {
	settings, err := config.Load(configDir)
	if err != nil {
		return ""
	}
	return settings.CurrentContext
}

// hostOptions returns the options for an engine at an address, with TLS if DOCKER_TLS_VERIFY is set.
func hostOptions(host, configDir string) ([]client.Opt, error) {
	endpoint := docker.Endpoint{EndpointMeta: docker.EndpointMeta{Host: host}}
	options, err := endpoint.ClientOpts()
	if err != nil {
		return nil, err
	}
	if os.Getenv(client.EnvTLSVerify) == "" {
		return options, nil
	}

	certDir := cmp.Or(os.Getenv(client.EnvOverrideCertPath), configDir)
	withTLS := client.WithTLSClientConfig(
		filepath.Join(certDir, "ca.pem"),
		filepath.Join(certDir, "cert.pem"),
		filepath.Join(certDir, "key.pem"),
	)
	return append([]client.Opt{withTLS}, options...), nil
}

// contextOptions returns the options for the engine of a context that "docker context create" made.
func contextOptions(name, configDir string) ([]client.Opt, error) {
	endpointType := store.EndpointTypeGetter(docker.DockerEndpoint, func() any { return &docker.EndpointMeta{} })
	contexts := store.New(filepath.Join(configDir, "contexts"), store.NewConfig(nil, endpointType))

	metadata, err := contexts.GetMetadata(name)
	if err != nil {
		return nil, err
	}
	endpointMeta, err := docker.EndpointFromContext(metadata)
	if err != nil {
		return nil, err
	}
	endpoint, err := docker.WithTLSData(contexts, name, endpointMeta)
	if err != nil {
		return nil, err
	}
	return endpoint.ClientOpts()
}
