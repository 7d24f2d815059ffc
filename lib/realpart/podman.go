package realpart

import (
	"os"
	"os/exec"
	"slices"
	"testing"
)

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

type podman struct{ *Engine }

func (p podman) setUp(t testing.TB) {
	t.Helper()
	must(t, os.WriteFile(p.path("containers.conf"), []byte(containersConf), 0o600))
	must(t, os.WriteFile(p.path("registries.conf"), []byte(registriesConf), 0o600))
	t.Cleanup(func() {
		p.Crash()
		_ = p.cli("rm", "--all", "--force", "--time=0").Run() // removing the folder shows if anything is left
		_ = command("umount", p.path("root/overlay")).Run()
	})
}

func (p podman) serve() *exec.Cmd { return p.cli("system", "service", "--time=0", p.Host) }

func (p podman) cli(args ...string) *exec.Cmd {
	cmd := command("podman", slices.Concat([]string{"--root", p.path("root"), "--runroot", p.path("run"), "--tmpdir", p.path("tmp")}, args)...)
	cmd.Dir = p.dir
	cmd.Env = append(os.Environ(), "CONTAINERS_CONF="+p.path("containers.conf"), "CONTAINERS_REGISTRIES_CONF="+p.path("registries.conf"))
	return cmd
}
