package realpart

import (
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/shirou/gopsutil/v4/process"
)

// These settings let Podman run inside another container, and pull from a registry on loopback without TLS.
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

// podman is the engineKind for Podman.
type podman struct{ *Engine }

func (p podman) setUp(t testing.TB) {
	t.Helper()
	must(t, os.WriteFile(p.path("containers.conf"), []byte(containersConf), 0o600))
	must(t, os.WriteFile(p.path("registries.conf"), []byte(registriesConf), 0o600))
	t.Cleanup(func() {
		p.Crash()
		// Errors can be ignored here: if anything is left, removing the folder fails the test.
		_ = p.cli("rm", "--all", "--force", "--time=0").Run()
		p.killMonitors()
		_ = command("umount", p.path("root/overlay")).Run()
	})
}

// killMonitors kills the engine's conmon processes. Podman keeps one for five minutes
// after each exec, and it would then make the engine's folders again.
func (p podman) killMonitors() {
	processes, _ := process.Processes() // After an error, they are only left to end by themselves.
	for _, candidate := range processes {
		args, _ := candidate.CmdlineSlice()
		if slices.Contains(args, "--exec-attach") && slices.Contains(args, p.path("root")) {
			_ = candidate.Kill()
		}
	}
}

func (p podman) serviceCommand() *exec.Cmd { return p.cli("system", "service", "--time=0", p.Host) }

func (p podman) cli(args ...string) *exec.Cmd {
	dirFlags := []string{"--root", p.path("root"), "--runroot", p.path("run"), "--tmpdir", p.path("tmp")}
	cmd := command("podman", slices.Concat(dirFlags, args)...)
	cmd.Dir = p.dir
	cmd.Env = append(os.Environ(),
		"CONTAINERS_CONF="+p.path("containers.conf"),
		"CONTAINERS_REGISTRIES_CONF="+p.path("registries.conf"),
	)
	return cmd
}
