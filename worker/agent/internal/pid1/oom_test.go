package pid1

import (
	"os"
	"path/filepath"
	"testing"
)

// The agent's tests run the init in real containers, but only on the kind of cgroups that their machine has.
func TestKillCounterIsFoundInEachLayout(t *testing.T) {
	const (
		version1 = "oom_kill_disable 0\nunder_oom 0\noom_kill "
		version2 = "low 0\nhigh 0\nmax 35\noom 4\noom_group_kill 0\noom_kill "
	)
	tests := []struct{ name, memberships, file, content string }{
		{"v2", "0::/\n", "memory.events", version2},
		{"v2 in the host's namespace", "0::/system.slice/docker-1f.scope\n", "system.slice/docker-1f.scope/memory.events", version2},
		{"v1", "5:cpu,cpuacct:/docker/1f\n4:memory:/docker/1f\n", "memory/memory.oom_control", version1},
		{"v1 with the whole tree", "4:memory:/a.slice:docker:1f\n", "memory/a.slice:docker:1f/memory.oom_control", version1},
		{"hybrid", "0::/docker/1f\n4:memory:/docker/1f\n", "memory/memory.oom_control", version1},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			root := t.TempDir()
			write(t, filepath.Join(root, "cgroup"), test.memberships)
			if _, ok := openKillCounter(findCgroup(filepath.Join(root, "cgroup"), root)).read(); ok {
				t.Error("got a count although there is no counter")
			}

			write(t, filepath.Join(root, test.file), test.content+"1\n")
			counter := openKillCounter(findCgroup(filepath.Join(root, "cgroup"), root))
			write(t, filepath.Join(root, test.file), test.content+"3\n")
			if count, ok := counter.read(); count != 2 || !ok {
				t.Errorf("got %d kills (%t), want the 2 since the counter was opened", count, ok)
			}
		})
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}
