package agent

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/client"

	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/awscreds"
	"github.com/berth-dispatch/berth/worker/agent/internal/pid1"
	"github.com/berth-dispatch/berth/worker/agent/internal/stage"
)

const fetchCredentials = `wget -qO- --header "Authorization: $AWS_CONTAINER_AUTHORIZATION_TOKEN" ` +
	`$AWS_CONTAINER_CREDENTIALS_FULL_URI`

// withRole gives a task an endpoint, whose credentials are as long as real ones and end in "the-end".
func (h harness) withRole(task *task) *task {
	dispatcher := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(wire.AWSCredentials{
			Token:      strings.Repeat("x", 4000) + "the-end",
			Expiration: time.Now().Add(time.Hour),
		})
	}))
	h.Cleanup(dispatcher.Close)

	endpoint, err := awscreds.Listen(&stage.Dispatcher{
		Client:     func() (*http.Client, string, error) { return dispatcher.Client(), dispatcher.URL, nil },
		Connection: context.Background,
	}, wire.CheckedRole{Region: "eu-west-1"})
	must(h.T, err)
	h.Cleanup(endpoint.Close)
	task.AWSRole = "the-role"
	task.aws = endpoint
	return task
}

// importImageWithInit adds an image that has a user, a region and a proxy, and an /init that runs its arguments.
func importImageWithInit(t *testing.T, d *dockerRuntime, engine *realpart.Engine, name string) {
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	const script = "#!/bin/sh\nexec \"$@\"\n"
	must(t, archive.WriteHeader(&tar.Header{Name: "init", Mode: 0o755, Size: int64(len(script))}))
	_, err := io.WriteString(archive, script)
	must(t, err)
	must(t, archive.Flush())
	layer.Write(engine.Layer)

	e, err := d.connect(t.Context())
	must(t, err)
	changes := []string{"USER 1000", "ENV AWS_DEFAULT_REGION=ap-south-1", "ENV ALL_PROXY=http://127.0.0.1:1"}
	source := client.ImageImportSource{Source: &layer, SourceName: "-"}
	progress, err := e.client.ImageImport(t.Context(), source, name, client.ImageImportOptions{Changes: changes})
	must(t, err)
	defer progress.Close()
	_, err = io.Copy(io.Discard, progress)
	must(t, err)
}

func testInitForwardsCredentials(t *testing.T, d *dockerRuntime, engine *realpart.Engine) {
	const image = "localhost/berth-test-init:1"
	importImageWithInit(t, d, engine, image)
	h := newHarness(t, d, image)
	const fetch = fetchCredentials + " | grep -o the-end"

	// There are more requests than the init forwards at once.
	const manyRequests = `for i in $(seq 20); do ` + fetch + ` & done | wc -l; id -u; echo $AWS_REGION ${no_proxy##*,}`
	h.expectOutput(h.withRole(h.shell(manyRequests)), 0, "20\n1000\nap-south-1 127.0.0.1\n")

	h.expectOutput(h.withRole(h.command("/init", "sh", "-c", "echo $$ $BERTH_INIT_MODE; "+fetch)), 0, "1\nthe-end\n")

	onHost := h.withRole(h.shell(fetch))
	onHost.network = "host"
	h.expectOutput(onHost, 0, "the-end\n")

	noInit := newDockerRuntime(t.Context())
	noInit.initProgram.libraries = []initFile{{source: filepath.Join(t.TempDir(), "absent"), target: pid1.Folder + "/absent"}}
	h = newHarness(t, noInit, image)
	output := h.expectEnding(t.Context(), h.withRole(h.command("true")), wire.Exited, 0)
	if !strings.Contains(output, "cannot get the credentials of the-role") {
		t.Errorf("the output of a container without the init is %q, want it to say that it has no credentials", output)
	}
}

func TestAPlainProcessWithARoleIsLedAwayFromTheAgentsKeys(t *testing.T) {
	h := newHarness(t, processRuntime{}, "")
	own := filepath.Join(t.TempDir(), "config")
	must(t, os.WriteFile(own, []byte("own\n"), 0o600))

	task := h.withRole(h.shell(`cat $AWS_CONFIG_FILE; test ! -e "${AWS_SHARED_CREDENTIALS_FILE:?}"`))
	task.Env["AWS_CONFIG_FILE"] = own
	h.expectOutput(task, 0, "own\n")
}
