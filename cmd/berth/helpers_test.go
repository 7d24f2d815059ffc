package main

import (
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-dispatch/berth/lib/realpart"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertEqual[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// assertContains fails the test for each phrase that text lacks.
func assertContains(t testing.TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from:\n%s", phrase, text)
		}
	}
}

// readFile returns "" for a file that does not exist, so that a test can poll for one.
func readFile(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

// writeFiles writes files under dir. The map goes from each file's name to its content.
func writeFiles(t testing.TB, dir string, files map[string]string) {
	for name, content := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(content), 0o644))
	}
}

// filesIn returns the content of every file under dir, by its relative name.
func filesIn(dir string) map[string]string {
	files := map[string]string{}
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, _ error) error {
		if entry != nil && !entry.IsDir() {
			files[name] = readFile(filepath.Join(dir, name))
		}
		return nil
	})
	return files
}

// writeNewFixture refuses to replace a file, because a fixture records what a released version did.
func writeNewFixture(t *testing.T, path string, data []byte) {
	if _, err := os.Stat(path); err == nil {
		t.Fatalf("%s exists, and a fixture never changes; name a new file", path)
	}
	must(t, os.WriteFile(path, data, 0o644))
}

// logTail returns as much of the end of a log as is worth printing after a failure.
func logTail(log string) string {
	const maxBytes = 8000
	return log[max(0, len(log)-maxBytes):]
}

// mountSmallDisk mounts a tmpfs of the given size on dir until the test ends.
func mountSmallDisk(t *testing.T, dir, size string) {
	must(t, os.MkdirAll(dir, 0o700))
	mount := exec.CommandContext(t.Context(), "mount", "-t", "tmpfs", "-o", "size="+size, "tmpfs", dir)
	if output, err := mount.CombinedOutput(); err != nil {
		realpart.Missing(t, "root, to mount a small file system ("+strings.TrimSpace(string(output))+")")
	}
	t.Cleanup(func() {
		must(t, exec.Command("umount", "--lazy", dir).Run()) //nolint:noctx // The test's context has ended.
	})
}

// mustRequest makes one HTTP request, requires status 200, and returns the reply's body.
func mustRequest(t testing.TB, client *http.Client, method, url, authorization, body string) []byte {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	must(t, err)
	request.Header.Set("Authorization", authorization)

	response, err := client.Do(request)
	must(t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%s %s: %s %s (%v)", method, url, response.Status, reply, err)
	}
	return reply
}

// A processLog is everything that a process has printed so far.
type processLog struct {
	t    *testing.T
	path string
}

// startLogged starts a process, and stops it at the end of the test if it is still running.
func startLogged(t *testing.T, process *exec.Cmd) processLog {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "output"))
	must(t, err)
	defer file.Close()

	process.Stdout = file
	process.Stderr = file
	must(t, process.Start())
	t.Cleanup(func() {
		_ = process.Process.Signal(syscall.SIGTERM)
		_ = process.Wait()
	})
	return processLog{t: t, path: file.Name()}
}

func (l processLog) text() string { return readFile(l.path) }

// await waits until the process has printed a phrase.
func (l processLog) await(phrase string) {
	l.t.Helper()
	realpart.Eventually(l.t, func() error {
		if text := l.text(); !strings.Contains(text, phrase) {
			return fmt.Errorf("the process has not printed %q:\n%s", phrase, text)
		}
		return nil
	})
}
