// Package realpart starts the real programs that berth's tests run against, where a mock would
// prove too little: PostgreSQL, a container engine, moto (a mock of AWS by other authors), and berth
// itself. Each listens only on loopback or on a socket of its own, and is stopped when its test ends.
// A test whose program is not installed is skipped: see [Missing].
//
// The package is only for berth's own tests, and no promise of compatibility covers it.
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

const (
	// waitTimeout is how long [Eventually] waits. It is long enough for a heavily loaded machine,
	// because it is there to end a test that is stuck, not to check speed.
	waitTimeout = 90 * time.Second

	maxPollInterval = 50 * time.Millisecond
)

// Missing skips a test because something that it needs is not available. The part completes the
// sentence "this test needs ...". If BERTH_TEST_SKIPS names a file, Missing adds a line to it, so
// that "make test" can list what was skipped.
//
// If the variable CI is set, everything should be installed, and Missing fails the test instead.
func Missing(t testing.TB, part string) {
	t.Helper()
	ci := os.Getenv("CI")
	if ci != "" && ci != "false" {
		t.Fatalf("this test needs %s, and in CI no test may be skipped", part)
	}

	skipsPath := os.Getenv("BERTH_TEST_SKIPS")
	if skipsPath != "" {
		skips, err := os.OpenFile(skipsPath, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		must(t, err)
		defer skips.Close()
		packageDir, _ := os.Getwd()
		fmt.Fprintf(skips, "%s: %s needs %s\n", filepath.Base(packageDir), t.Name(), part)
	}
	t.Skipf("needs %s", part)
}

// Need returns the path of a program in PATH. If there is none, it calls [Missing].
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Missing(t, program)
	}
	return path
}

// Eventually calls check repeatedly until it returns nil. If that has not happened after 90 seconds,
// it fails the test with the last error. Use it instead of sleeping.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(waitTimeout)
	interval := time.Millisecond
	for {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up after waiting %s: %v", waitTimeout, err)
		}
		time.Sleep(interval)
		interval = min(2*interval, maxPollInterval)
	}
}

// Program builds the berth command in the test's temporary folder, and returns its path.
func Program(t testing.TB) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "berth")
	run(t, command("go", "build", "-o", path, "github.com/berth-dispatch/berth/cmd/berth"))
	return path
}

// FreePort returns a loopback port that nothing listens on. The port is not reserved, so use it at once.
func FreePort(t testing.TB) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// shortTempDir makes a temporary folder that is removed when the test ends. The path from
// [testing.T.TempDir] includes the test's name, and can pass the limit of about 100 bytes for a socket.
func shortTempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "berth")
	must(t, err)
	t.Cleanup(func() { Eventually(t, func() error { return os.RemoveAll(dir) }) })
	return dir
}

// command returns a command that is not tied to the test's context. That context ends before the
// test's cleanup functions run, and they need to run commands too.
func command(name string, args ...string) *exec.Cmd {
	return exec.CommandContext(context.Background(), name, args...)
}

// run runs a command and returns its output. It fails the test if the command fails.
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
