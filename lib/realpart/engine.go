package realpart

import (
	"archive/tar"
	"bytes"
	"cmp"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Image is the one image that a new [Engine] has: BusyBox.
const Image = "localhost/berth-test:1"

// An Engine is a Podman or a Docker of one test's own, which serves the Docker Engine API.
type Engine struct {
	Host  string // for DOCKER_HOST
	Layer []byte // the files of Image, as a tar archive

	dir     string
	kind    engineKind
	service *exec.Cmd
}

// An engineKind is what differs between Podman and Docker.
type engineKind interface {
	// setUp readies the engine's folder, and has all that the engine leaves there undone after the test.
	setUp(t testing.TB)
	serve() *exec.Cmd
	// cli runs the engine's own command line. Both take the same arguments.
	cli(args ...string) *exec.Cmd
}

// StartEngine starts a Podman, or a Docker if BERTH_TEST_ENGINE is docker.
func StartEngine(t testing.TB) *Engine {
	t.Helper()
	e := &Engine{dir: shortDir(t)}
	name, programs := cmp.Or(os.Getenv("BERTH_TEST_ENGINE"), "podman"), []string{"runc", "busybox"}
	switch name {
	case "podman":
		e.kind = podman{e}
	case "docker":
		e.kind, programs = docker{e}, append(programs, "dockerd")
	default:
		t.Fatalf("BERTH_TEST_ENGINE is %q; write podman or docker", name)
	}
	for _, program := range append(programs, name) {
		if _, err := exec.LookPath(program); err != nil {
			Missing(t, "a container engine ("+program+")")
		}
	}
	if os.Geteuid() != 0 {
		Missing(t, "root, to run a container engine with memory limits")
	}
	e.Host, e.Layer = "unix://"+e.path("sock"), busyBox(t)
	e.kind.setUp(t)
	load := e.kind.cli("import", "-", Image)
	load.Stdin = bytes.NewReader(e.Layer)
	if output, err := load.CombinedOutput(); err != nil {
		Missing(t, "a container engine that works here ("+strings.TrimSpace(string(output))+")")
	}
	if e.service == nil {
		e.Start(t)
	}
	return e
}

// Start starts the engine's service again after Crash.
func (e *Engine) Start(t testing.TB) {
	t.Helper()
	e.service = e.kind.serve()
	must(t, e.service.Start())
	Eventually(t, func() error { _, err := os.Stat(e.path("sock")); return err })
}

// Crash kills the engine's service. Its containers run on.
func (e *Engine) Crash() { e.stop(os.Kill) }

func (e *Engine) stop(signal os.Signal) {
	if e.service != nil && e.service.Process != nil {
		_, _, _ = e.service.Process.Signal(signal), e.service.Wait(), os.Remove(e.path("sock")) // it may be dead already
	}
}

func (e *Engine) path(name string) string { return filepath.Join(e.dir, name) }

// Containers returns the names of all that the engine has, running or not.
func (e *Engine) Containers(t testing.TB) []string {
	t.Helper()
	names, err := e.kind.cli("ps", "--all", "--format={{.Names}}").Output()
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
