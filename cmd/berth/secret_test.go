package main

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/creack/pty"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

func (s *server) setSecret(name, value string) {
	s.t.Helper()
	command := s.command("secret", "set", name)
	command.Stdin = strings.NewReader(value + "\n")
	if output, err := command.CombinedOutput(); err != nil {
		s.t.Fatalf("berth secret set: %v: %s", err, output)
	}
}

// assertNoFileHas searches every regular file under some folders for some texts.
func assertNoFileHas(t *testing.T, texts []string, folders ...string) {
	t.Helper()
	for _, folder := range folders {
		searched := 0
		_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, _ error) error {
			if entry == nil || !entry.Type().IsRegular() {
				return nil
			}
			searched++
			content, _ := os.ReadFile(path) // It may have just been removed.
			for _, text := range texts {
				if bytes.Contains(content, []byte(text)) {
					t.Errorf("%s has %q", path, text)
				}
			}
			return nil
		})
		if searched == 0 {
			t.Errorf("%s has no files to search", folder)
		}
	}
}

// testSecretIsWrittenNowhere looks for a value while containers of each kind are running with it, and afterwards.
func testSecretIsWrittenNowhere(t *testing.T, engine *realpart.Engine) {
	s := startServer(t, twoSlots+"containers: {network: none, stop_grace: 1s}\ndefaults: {cpus: 0.5, memory: 32MiB}\n"+
		"storage: {allow: [FOLDER/events]}", "DOCKER_HOST="+engine.Host)
	must(t, os.Mkdir(s.path("events"), 0o700))
	value := rand.Text()
	s.setSecret("db", value)

	// The second time, the value is printed in two pieces.
	const script = `echo "$DB" >&2; printf %.9s "$DB"; sleep 0.1; echo "${DB#?????????}"; printf %s "$DB" | sha256sum`
	finishes := []string{"sh", "-c", script}
	stays := []string{"sh", "-c", script + "; exec sleep 300"}
	requests := []container.Request{
		{Command: stays},
		{Command: stays, Image: realpart.Image},
		{Executors: []container.Executor{{Command: finishes, Image: realpart.Image}, {Command: stays, Image: realpart.Image}}},
	}
	for i := range requests {
		requests[i].Secrets = map[string]string{"DB": "db"}
		requests[i].EventLog = s.path("events/log")
	}
	ids := s.mustSubmit(requests...).IDs
	for i, id := range ids {
		commands := len(requests[i].Commands())
		realpart.Eventually(t, func() error {
			output := s.output(id)
			hashes := strings.Count(output, fmt.Sprintf("%x", sha256.Sum256([]byte(value))))
			if hashes != commands || strings.Count(output, "***\n") != 2*commands {
				return fmt.Errorf("the output of %s is %q", id, output)
			}
			return nil
		})
	}

	forms := []string{value, hex.EncodeToString([]byte(value)), base64.RawStdEncoding.EncodeToString([]byte(value[:24]))}
	assertNoFileHas(t, forms, s.dir, engine.Folder())
	s.cancelAll()
	s.await(len(ids), container.Cancelled)

	paths := []string{"/api/v1/secrets", "/api/v1/containers", "/api/v1/nodes/n-1/logs", "/v1/tasks?view=FULL", "/metrics"}
	for _, id := range ids {
		paths = append(paths, "/api/v1/containers/"+id.String(), "/api/v1/containers/"+id.String()+"/why")
	}
	for i, path := range paths {
		reply := mustRequest(t, http.DefaultClient, http.MethodGet, s.url+path, "Bearer "+testToken, "")
		writeFiles(t, s.path("replies"), map[string]string{fmt.Sprint(i): string(reply)})
	}
	s.mustRun("backup -c berth.yaml backup")
	assertNoFileHas(t, forms, s.dir, engine.Folder())

	encodedKey := strings.TrimSpace(readFile(s.path("state/secrets.key")))
	key, err := base64.StdEncoding.DecodeString(encodedKey)
	must(t, err)
	must(t, os.Remove(s.path("state/secrets.key")))
	assertNoFileHas(t, []string{encodedKey, string(key), hex.EncodeToString(key)}, s.dir)
}

// submitWithSecret submits a container that fails unless the secret db has a value.
func (s *server) submitWithSecret(value string, hold bool) container.ID {
	s.t.Helper()
	request := container.Request{Secrets: map[string]string{"DB": "db"}, Hold: hold}
	return s.submitShellWith(request, `test "$DB" = `+value)[0]
}

func (s *server) awaitOutcomeSaying(id container.ID, code container.OutcomeCode, phrase string) {
	s.t.Helper()
	ended, err := s.Wait(s.t.Context(), id, nil)
	must(s.t, err)
	assertEqual(s.t, ended.Outcome.Code, code)
	assertContains(s.t, ended.Outcome.Message, phrase)
}

func (s *server) awaitKeyWarning(want bool) {
	s.t.Helper()
	s.awaitStatus(func(status api.Status) bool {
		return want == slices.ContainsFunc(status.Warnings, func(w api.Warning) bool { return w.Code == api.WarningSecretsKey })
	})
}

// testFailoverWithoutSecretsKey has a follower that lacks the key become the leader.
func testFailoverWithoutSecretsKey(t *testing.T, database string) {
	first := startServer(t, plainProcesses+"database: "+database)
	first.setSecret("db", "one")
	second := startServer(t, plainProcesses+"database: "+database)
	second.awaitKeyWarning(true)

	second.setSecret("db", "two") // The leader encrypts it.
	before := second.submitWithSecret("two", true)
	after := second.submitWithSecret("two", true)
	must(t, first.stop(syscall.SIGTERM))
	second.awaitStatus(isLeader)

	missing := second.path("state/secrets.key") + " is missing"
	second.mustRun("release " + before.String())
	second.awaitOutcomeSaying(before, container.OutcomeSecretError, missing)
	second.mustFail("run --secret db -- true", missing)
	_, err := second.SetSecret(t.Context(), "", "other", "three")
	assertContains(t, fmt.Sprint(err), missing)
	second.mustRun("run -- true")

	writeFiles(t, second.dir, map[string]string{"state/secrets.key": readFile(first.path("state/secrets.key"))})
	second.mustRun("release " + after.String())
	second.awaitOutcomeSaying(after, container.OutcomeExit, "status 0")
	second.awaitKeyWarning(false)
}

func TestARestoredBackupNeedsTheKeyForSecrets(t *testing.T) {
	t.Parallel()
	s := startServer(t, plainProcesses+"database: ''\nsecrets: {key_file: keys/secrets}\nstorage: {allow: [FOLDER]}")
	must(t, os.Mkdir(s.path("keys"), 0o700))
	s.setSecret("db", "one")
	s.mustFail("run --input "+s.path("keys/secrets")+"=/key -- true", "no request may name")
	must(t, os.Symlink(s.path("keys"), s.path("link")))
	s.mustFail("run --input "+s.path("link")+"=/keys -- true", "no request may name")
	s.mustRun("backup -c berth.yaml backup")
	s.assertPromptHidesSecret(t)

	restored := startServer(t, plainProcesses+"database: ''")
	must(t, restored.stop(syscall.SIGTERM))
	restored.switchToEmptyDatabase("")
	assertContains(t, restored.mustRun("restore -c berth.yaml "+s.path("backup")), "secrets.key")
	restored.start()
	restored.awaitKeyWarning(true)
	restored.mustFail("run --secret db -- true", "is missing")

	writeFiles(t, restored.dir, map[string]string{"state/secrets.key": readFile(s.path("keys/secrets"))})
	restored.awaitOutcomeSaying(restored.submitWithSecret("one", false), container.OutcomeExit, "status 0")

	must(t, os.Remove(restored.path("state/secrets.key")))
	assertContains(t, restored.mustRun("secret delete --unreadable"), "deleted 1 secret", "db ")
	restored.setSecret("db", "two")
	restored.awaitOutcomeSaying(restored.submitWithSecret("two", false), container.OutcomeExit, "status 0")
}

func TestReadingASecretFromAPipe(t *testing.T) {
	largest := strings.Repeat("x", container.MaxSecretBytes)
	for input, want := range map[string]string{
		"a": "a", "a\n": "a", "a\r\n": "a", "a\r": "a\r", "a\n b \n\n": "a\n b \n", largest + "\r\n": largest,
		"\ufeffa": "a", "\ufeff" + largest + "\r\n": largest,
	} {
		got, err := readPipedSecret(strings.NewReader(input), false)
		must(t, err)
		assertEqual(t, got, want)
	}

	got, err := readPipedSecret(strings.NewReader("a\n"), true)
	must(t, err)
	assertEqual(t, got, "a\n")

	got, err = readPipedSecret(strings.NewReader(largest+"\r\nmore"), false)
	must(t, err)
	assertContains(t, fmt.Sprint(container.CheckSecretValue(got)), "larger than")
}

func TestReadingASecretThatIsTyped(t *testing.T) {
	got, err := readTypedSecret(iotest.OneByteReader(strings.NewReader("\x7fwrong\x15hunté\x7fer2\r")))
	must(t, err)
	assertEqual(t, got, "hunter2")

	for keys, want := range map[string]string{"one\rtwo\r": "several lines", "one\x03": "not set", "one": "not set"} {
		_, err := readTypedSecret(strings.NewReader(keys))
		assertContains(t, fmt.Sprint(err), want)
	}
}

// assertPromptHidesSecret types a value that is longer than a terminal's own limit on a line.
func (s *server) assertPromptHidesSecret(t *testing.T) {
	keyboard, device, err := pty.Open()
	must(t, err)
	defer keyboard.Close()
	defer device.Close()

	command := s.command("secret", "set", "db")
	command.Stdin = device
	printed := startLogged(t, command)
	printed.await("Value for db")
	value := strings.Repeat("x", 5000)
	_, err = keyboard.WriteString(value + "\r")
	must(t, err)
	must(t, command.Wait())
	s.awaitOutcomeSaying(s.submitWithSecret(value, false), container.OutcomeExit, "status 0")

	// The first thing to be echoed is what is typed afterwards.
	_, err = keyboard.WriteString("!")
	must(t, err)
	echoed := make([]byte, 1)
	_, err = keyboard.Read(echoed)
	must(t, err)
	assertEqual(t, string(echoed), "!")
}
