package agent

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/pid1"
)

// Together, these values are more than a pipe holds.
func testSecretsArriveWhole(h harness) {
	first := strings.Repeat("é=\n ", container.MaxSecretBytes/5)
	second := strings.Repeat("z", container.MaxSecretBytes)

	task := h.shell(`printf %s "$A$B" | sha256sum; echo "$B$` + pid1.SecretsVariable + `."; printf zz`)
	task.Secrets = map[string]string{"A": first, "B": second}
	h.expectOutput(task, 0, fmt.Sprintf("%x  -\n***.\nzz", sha256.Sum256([]byte(first+second))))
}

func testSecretsInOtherImages(t *testing.T, d *dockerRuntime, engine *realpart.Engine) {
	// Like s6-overlay and systemd, this program refuses to run unless it is the first process.
	const script = "#!/bin/sh\n[ $$ = 1 ] && echo $A $1; exit 3\n"
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	must(t, archive.WriteHeader(&tar.Header{Name: "init", Mode: 0o755, Size: int64(len(script))}))
	_, err := archive.Write([]byte(script))
	must(t, err)
	must(t, archive.Flush())
	layer.Write(engine.Layer)

	const image = "localhost/berth-test-secrets:1"
	importLayer(t, d, image, &layer, "USER 1000")
	h := newHarness(t, d, image)
	h.expectOutput(withSecret(h.shell("id -u; echo $A")), 0, "1000\n***\n")
	h.expectOutput(withSecret(h.command("/init", "first")), 3, "*** first\n")
	h.expectEnding(t.Context(), withSecret(h.command("/sbin/init")), wire.Exited, statusNotFound)
}

func withSecret(t *task) *task {
	t.Secrets = map[string]string{"A": "hunter2"}
	return t
}

func testSecretsNeedTheInit(t *testing.T, _ *dockerRuntime, _ *realpart.Engine) {
	d := newDockerRuntime(t.Context())
	h := newHarness(t, d, realpart.Image)

	// What is not the init's fault is reported as it would be without secrets.
	task := withSecret(h.shell("echo ran"))
	task.Workdir = "/bin/sh"
	h.expectEnding(t.Context(), task, wire.Exited, statusCannotExecute)

	task = withSecret(h.shell("echo ran"))
	task.Env["GODEBUG"] = "cgocheck=2"
	if got := h.expectEnding(t.Context(), task, wire.BadSecret, noStatus); strings.Contains(got, "ran\n") {
		t.Errorf("the command ran without its secret: %q", got)
	}

	d.initProgram.libraries = []initFile{{source: filepath.Join(t.TempDir(), "absent"), target: pid1.Folder + "/absent"}}
	h.expectEnding(t.Context(), withSecret(h.shell("echo ran")), wire.BadSecret, noStatus)
}
