package host_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/berth-dispatch/berth/lib/host"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := host.WriteFile(path, []byte(text)); err != nil {
		t.Fatal(err)
	}
}

func TestTheEngineIsFoundAsDockerFindsIt(t *testing.T) {
	home := t.TempDir()
	write(t, filepath.Join(home, ".docker/config.json"), `{"currentContext": "current"}`)
	for _, name := range []string{"current", "named"} {
		write(t, filepath.Join(home, fmt.Sprintf(".docker/contexts/meta/%x/meta.json", sha256.Sum256([]byte(name)))),
			fmt.Sprintf(`{"Name": %q, "Metadata": {}, "Endpoints": {"docker": {"Host": "unix:///%[1]s.sock"}}}`, name))
	}
	for _, test := range []struct{ host, context, config, want string }{
		{"unix:///env.sock", "named", "", "unix:///env.sock"},
		{"", "named", "", "unix:///named.sock"},
		{"", "", "", "unix:///current.sock"},
		{"", "default", "", "unix:///var/run/docker.sock"},
		{"", "", t.TempDir(), "unix:///var/run/docker.sock"},
		{"", "absent", "", ""},
	} {
		t.Setenv("HOME", home)
		t.Setenv("DOCKER_HOST", test.host)
		t.Setenv("DOCKER_CONTEXT", test.context)
		t.Setenv("DOCKER_CONFIG", test.config)
		got := ""
		engine, err := host.Engine() // it does not connect
		if err == nil {
			got = engine.DaemonHost()
		}
		if got != test.want {
			t.Errorf("%+v: got %q, %v", test, got, err)
		}
	}
}
