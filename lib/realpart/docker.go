package realpart

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// daemonConf keeps Docker's hands off this machine's network, and lets it run inside another sandbox.
const daemonConf = `{"bridge": "none", "iptables": false, "ip-forward": false, "ip-masq": false, "live-restore": true,
	"default-ulimits": {"nofile": {"Name": "nofile", "Soft": 4096, "Hard": 4096}}}`

type docker struct{ *Engine }

// setUp also starts the service, which Docker's command line needs.
func (d docker) setUp(t testing.TB) {
	t.Helper()
	must(t, os.WriteFile(d.path("daemon.json"), []byte(daemonConf), 0o600))
	t.Cleanup(func() {
		for _, name := range d.Containers(t) {
			_ = d.cli("rm", "--force", name).Run() // removing the folder shows if anything is left
		}
		d.stop(syscall.SIGTERM)
		_, _ = command("umount", d.path("root")).Run(), command("umount", d.path("run/netns/default")).Run()
	})
	d.Start(t)
}

func (d docker) serve() *exec.Cmd {
	_ = os.Remove(d.path("run/containerd/containerd.pid")) // after a crash, Docker would wait for that one while it is a zombie
	return command("dockerd", "--host", d.Host, "--config-file", d.path("daemon.json"),
		"--data-root", d.path("root"), "--exec-root", d.path("run"), "--pidfile", d.path("pid"))
}

func (d docker) cli(args ...string) *exec.Cmd {
	return command("docker", append([]string{"--host", d.Host}, args...)...)
}
