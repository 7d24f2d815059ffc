package realpart

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Image is the one image that a new [Engine] has: BusyBox.
const Image = "localhost/berth-test:1"

// These settings let Podman run inside another sandbox, and pull from loopback without TLS.
const (
	containersConf = `[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
log_driver = "k8s-file"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
`
	registriesConf = `[[registry]]
location = "127.0.0.1"
insecure = true
`
)

// An Engine is a Podman of one test's own, which serves the Docker Engine API.
type Engine struct {
	Host  string // for DOCKER_HOST
	Layer []byte // the files of Image, as a tar archive

	dir     string
	service *exec.Cmd
}

// StartEngine starts an engine.
func StartEngine(t testing.TB) *Engine {
	t.Helper()
	for _, program := range []string{"podman", "runc", "busybox"} {
		if _, err := exec.LookPath(program); err != nil {
			Missing(t, "a container engine ("+program+")")
		}
	}
	if os.Geteuid() != 0 {
		Missing(t, "root, to run a container engine with memory limits")
	}
	e := &Engine{dir: shortDir(t), Layer: busyBox(t)}
	e.Host = "unix://" + e.path("sock")
	must(t, os.WriteFile(e.path("containers.conf"), []byte(containersConf), 0o600))
	must(t, os.WriteFile(e.path("registries.conf"), []byte(registriesConf), 0o600))
	t.Cleanup(func() {
		_ = e.podman("rm", "--all", "--force", "--time=0").Run() // removing the folder shows if anything is left
		_ = command("umount", e.path("root/overlay")).Run()
	})
	load := e.podman("import", "-", Image)
	load.Stdin = bytes.NewReader(e.Layer)
	if output, err := load.CombinedOutput(); err != nil {
		Missing(t, "a Podman that works here ("+strings.TrimSpace(string(output))+")")
	}
	t.Cleanup(e.Crash)
	e.Start(t)
	return e
}

// Start starts the engine's service again after Crash.
func (e *Engine) Start(t testing.TB) {
	t.Helper()
	e.service = e.podman("system", "service", "--time=0", e.Host)
	must(t, e.service.Start())
	Eventually(t, func() error { _, err := os.Stat(e.path("sock")); return err })
}

// Crash kills the engine's service. Its containers run on.
func (e *Engine) Crash() {
	if e.service != nil && e.service.Process != nil {
		_, _, _ = e.service.Process.Kill(), e.service.Wait(), os.Remove(e.path("sock")) // it may be dead already
	}
}

func (e *Engine) path(name string) string { return filepath.Join(e.dir, name) }

func (e *Engine) podman(args ...string) *exec.Cmd {
	cmd := command("podman", slices.Concat([]string{"--root", e.path("root"), "--runroot", e.path("run"), "--tmpdir", e.path("tmp")}, args)...)
	cmd.Dir = e.dir
	cmd.Env = append(os.Environ(), "CONTAINERS_CONF="+e.path("containers.conf"), "CONTAINERS_REGISTRIES_CONF="+e.path("registries.conf"))
	return cmd
}

// Containers returns the names of all that the engine has, running or not.
func (e *Engine) Containers(t testing.TB) []string {
	t.Helper()
	names, err := e.podman("ps", "--all", "--format={{.Names}}").Output()
	must(t, err)
	return strings.Fields(string(names))
}

func busyBox(t testing.TB) []byte {
	t.Helper()
	path, err := exec.LookPath("busybox")
	must(t, err)
	program, err := os.ReadFile(path)
	must(t, err)
	if file, err := elf.NewFile(bytes.NewReader(program)); err != nil || file.Section(".interp") != nil {
		Missing(t, "a statically linked busybox")
	}
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	must(t, archive.WriteHeader(&tar.Header{Name: "bin/busybox", Mode: 0o755, Size: int64(len(program))}))
	_, err = archive.Write(program)
	must(t, err)
	for applet := range strings.FieldsSeq(run(t, command(path, "--list"))) {
		if applet != "busybox" {
			must(t, archive.WriteHeader(&tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox"}))
		}
	}
	must(t, archive.Close())
	return layer.Bytes()
}
