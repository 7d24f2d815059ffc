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

// writeContext defines a Docker context whose socket is /NAME.sock, as "docker context create" would.
func writeContext(t *testing.T, home, name string) {
	t.Helper()
	path := fmt.Sprintf(".docker/contexts/meta/%x/meta.json", sha256.Sum256([]byte(name)))
	text := fmt.Sprintf(`{"Name": %q, "Metadata": {}, "Endpoints": {"docker": {"Host": "unix:///%[1]s.sock"}}}`, name)
	write(t, filepath.Join(home, path), text)
}

// Engine does not connect, so none of these sockets is used.
func TestTheEngineIsFoundAsDockerFindsIt(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	write(t, filepath.Join(home, ".docker/config.json"), `{"currentContext": "current"}`)
	writeContext(t, home, "current")
	writeContext(t, home, "named")

	tests := []struct {
		host, context, configDir string
		want                     string // It is empty if Engine should fail.
	}{
		{host: "unix:///env.sock", context: "named", want: "unix:///env.sock"},
		{context: "named", want: "unix:///named.sock"},
		{want: "unix:///current.sock"},
		{context: "default", want: "unix:///var/run/docker.sock"},
		{configDir: t.TempDir(), want: "unix:///var/run/docker.sock"},
		{context: "absent", want: ""},
	}
	for _, test := range tests {
		t.Setenv("DOCKER_HOST", test.host)
		t.Setenv("DOCKER_CONTEXT", test.context)
		t.Setenv("DOCKER_CONFIG", test.configDir)

		got := ""
		engine, err := host.Engine()
		if err == nil {
			got = engine.DaemonHost()
		}
		if got != test.want {
			t.Errorf("%+v: got %q, %v", test, got, err)
		}
	}
}
