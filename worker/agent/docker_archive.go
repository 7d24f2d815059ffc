package agent

// This file moves files into and out of containers. It calls the engine without the client
// library, which can neither stop Podman from changing owners nor read all of Podman's replies.

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	docker "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

// call sends one request to the engine. The caller must close the reply's body.
func (e *engine) call(ctx context.Context, method, route string, query url.Values, body io.Reader) (*http.Response, error) {
	address := url.URL{Scheme: "http", Host: "engine.invalid", Path: route, RawQuery: query.Encode()}
	request, err := http.NewRequestWithContext(ctx, method, address.String(), body)
	if err != nil {
		return nil, err
	}

	// The client's dialer knows where the engine is, and adds TLS if that is needed.
	dial := e.client.Dialer()
	transport := &http.Transport{
		DialContext:           func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		ResponseHeaderTimeout: engineCallTimeout,
		DisableKeepAlives:     true,
		DisableCompression:    true,
	}
	return transport.RoundTrip(request)
}

// readEngineError returns the error in an engine's reply, and closes the reply.
func readEngineError(response *http.Response) error {
	const maxErrorBytes = 4096
	defer response.Body.Close()

	reply := struct{ Message string }{Message: response.Status}
	_ = json.NewDecoder(io.LimitReader(response.Body, maxErrorBytes)).Decode(&reply) // The status will do otherwise.
	return fmt.Errorf("the container engine answered: %s", reply.Message)
}

// archive returns a path in a container as a tar archive. It returns nil and no error if there is no such path.
func (e *engine) archive(ctx context.Context, containerName, path string) (io.ReadCloser, error) {
	content, _, err := e.archiveWithStat(ctx, containerName, path)
	if content == nil && err == nil {
		// The answer is the same if somebody has removed the container, which must not pass for a missing output.
		_, err = e.client.ContainerInspect(ctx, containerName, client.ContainerInspectOptions{})
	}
	return content, err
}

// archiveWithStat also describes the path itself. Unlike Podman's archive, the description
// tells a link from its target, and is there for a broken link too. It is nil if there is no such path.
func (e *engine) archiveWithStat(ctx context.Context, containerName, path string) (io.ReadCloser, *docker.PathStat, error) {
	query := url.Values{"path": {e.exactPath(path)}}
	response, err := e.call(ctx, http.MethodGet, "/containers/"+containerName+"/archive", query, nil)
	if err != nil {
		return nil, nil, err
	}

	stat := decodePathStat(response.Header.Get("X-Docker-Container-Path-Stat"))
	switch response.StatusCode {
	case http.StatusOK:
		return response.Body, stat, nil
	case http.StatusNotFound:
		return nil, stat, response.Body.Close()
	default:
		return nil, nil, readEngineError(response)
	}
}

// addedPaths lists what a container's own file system has and its image lacks.
func (e *engine) addedPaths(ctx context.Context, containerName string) ([]string, error) {
	diff, err := e.client.ContainerDiff(ctx, containerName, client.ContainerDiffOptions{})
	var added []string
	for _, change := range diff.Changes {
		if change.Kind == docker.ChangeAdd {
			added = append(added, change.Path)
		}
	}
	return added, err
}

// decodePathStat returns nil if the header is missing or damaged.
func decodePathStat(header string) *docker.PathStat {
	// Podman uses the alphabet that is meant for URLs, and Docker the standard one.
	text, err := base64.StdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/").Replace(header))
	var stat docker.PathStat
	if err != nil || json.Unmarshal(text, &stat) != nil {
		return nil
	}
	return &stat
}

// unpackArchive unpacks the tar archive that write produces in a folder of a container, with the archive's owners.
func (e *engine) unpackArchive(ctx context.Context, containerName, folder string, write func(io.Writer) error) error {
	reader, writer := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		writer.CloseWithError(write(writer))
	}()
	defer func() {
		_ = reader.Close()
		<-written
	}()

	// Unless it is told not to, Podman gives every file to the container's user,
	// and either engine may delete a folder to make room for a file.
	query := url.Values{"path": {folder}, "copyUIDGID": {"false"}, "noOverwriteDirNonDir": {"true"}}
	response, err := e.call(ctx, http.MethodPut, "/containers/"+containerName+"/archive", query, reader)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return readEngineError(response)
	}
	return response.Body.Close()
}
