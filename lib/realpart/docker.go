package realpart

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// daemonConf keeps Docker from changing this machine's network, and lets it run inside another
// container. With live-restore, containers keep running when a test kills the daemon.
const daemonConf = `{"bridge": "none", "iptables": false, "ip-forward": false, "ip-masq": false, "live-restore": true,
	"default-ulimits": {"nofile": {"Name": "nofile", "Soft": 4096, "Hard": 4096}}}`

// docker is the engineKind for Docker.
type docker struct{ *Engine }

// setUp also starts the daemon, because Docker's command line can do nothing without it.
func (d docker) setUp(t testing.TB) {
	t.Helper()
	must(t, os.WriteFile(d.path("daemon.json"), []byte(daemonConf), 0o600))
	t.Cleanup(func() {
		// Errors can be ignored here: if anything is left, removing the folder fails the test.
		for _, name := range d.Containers(t) {
			_ = d.cli("rm", "--force", name).Run()
		}
		d.stop(syscall.SIGTERM)
		_ = command("umount", d.path("root")).Run()
		_ = command("umount", d.path("run/netns/default")).Run()
	})
	d.Start(t)
}

func (d docker) serviceCommand() *exec.Cmd {
	// After a crash the old containerd may remain as a zombie, and Docker would wait for it to exit.
	_ = os.Remove(d.path("run/containerd/containerd.pid"))

	return command("dockerd",
		"--host", d.Host,
		"--config-file", d.path("daemon.json"),
		"--data-root", d.path("root"),
		"--exec-root", d.path("run"),
		"--pidfile", d.path("pid"),
	)
}

func (d docker) cli(args ...string) *exec.Cmd {
	return command("docker", append([]string{"--host", d.Host}, args...)...)
}
