// Package realpart starts the real parts that berth's own tests use: PostgreSQL,
// a container engine, moto and the berth program. It is for those tests alone, and no
// promise of compatibility covers it.
//
// Each part listens on loopback or on a socket of its own, and ends with its test.
package realpart

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

// patience is how long a test waits for a condition. It is no measure of speed.
const patience = 90 * time.Second

// Missing skips a test for want of a real part, and adds it to the file that
// BERTH_TEST_SKIPS names. In CI, where every part must be there, it fails the test.
func Missing(t testing.TB, part string) {
	t.Helper()
	if ci := os.Getenv("CI"); ci != "" && ci != "false" {
		t.Fatalf("this test needs %s, and in CI no test may be skipped", part)
	}
	if path := os.Getenv("BERTH_TEST_SKIPS"); path != "" {
		list, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		must(t, err)
		defer list.Close()
		dir, _ := os.Getwd()
		fmt.Fprintf(list, "%s: %s needs %s\n", filepath.Base(dir), t.Name(), part)
	}
	t.Skipf("needs %s", part)
}

// Eventually waits until check returns nil, and otherwise fails the test with its last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still, after %s: %v", patience, err)
		}
		time.Sleep(pause)
	}
}

// Program builds berth, and returns its path.
func Program(t testing.TB) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "berth")
	run(t, command("go", "build", "-o", path, "github.com/berth-dispatch/berth/cmd/berth"))
	return path
}

// FreePort returns a loopback port that nothing listens on just now.
func FreePort(t testing.TB) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// shortDir is a scratch folder whose path is short enough for a socket.
func shortDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "berth")
	must(t, err)
	t.Cleanup(func() { Eventually(t, func() error { return os.RemoveAll(dir) }) })
	return dir
}

// command is not bound to a test's context, since clean-ups run after that has ended.
func command(name string, args ...string) *exec.Cmd {
	return exec.CommandContext(context.Background(), name, args...)
}

func run(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
