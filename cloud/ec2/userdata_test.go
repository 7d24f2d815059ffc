package ec2_test

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/cloud/ec2"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire/socket"
)

const agentProgram = "the agent"

// stubCommand replaces every system command that the script can find. It logs its
// arguments, fails if $FAIL names it, and changes nothing outside $ROOT. Only the
// download of the agent, on loopback, reaches the real curl.
const stubCommand = `#!/bin/sh
name=${0##*/}
echo "$name $*" >>"$ROOT/calls"
[ "$name" != "$FAIL" ] || exit 1
for last; do :; done
case "$name $last" in
"systemctl ecs.service") exit 5 ;; # as on an image without the ECS agent
"curl https://127.0.0.1:"*) exec "$REAL_CURL" --noproxy '*' "$@" ;;
"curl "*/latest/api/token) echo a-token ;;
"curl "*/instance-id) case "$*" in *"token: a-token"*) echo i-0abc ;; *) exit 22 ;; esac ;;
"curl "*) exit 7 ;;
"install "*) [ "$1" = -d ] || exec "$REAL_INSTALL" "$1" "$2" "$3" "$4" "$ROOT$5" ;;
esac
`

// A boot is one run of a launch's user data, with stubs for the system commands.
type boot struct {
	*testing.T
	installed string // the commands in the image, besides those that every image has
	failing   string // a command that fails
	settings  string // extra settings under cloud.ec2
	program   ec2.Program
	root      string // the folder that stands for the node's file system
}

// serveAgent serves the agent program over TLS. Its URL has characters that are special to the shell.
func serveAgent(t *testing.T) ec2.Program {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "%s", agentProgram)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return ec2.Program{
		URL:    server.URL + "/berth?a='$(x)'&b",
		SHA256: fmt.Sprintf("%X", sha256.Sum256([]byte(agentProgram))),
		Pin:    socket.Pin(server.Certificate()),
	}
}

// saveUserData launches a node, writes the user data that EC2 received to a file, and returns its path.
func (b *boot) saveUserData() string {
	server := startFakeEC2(b.T, fake.Options{})
	settings := "cloud: {driver: ec2, ec2: {image_id: ami-x86, " + b.settings + "}}\ninstance_types: [{name: m6i.large}]"
	_, req := prepareLaunch(b.T, settings)
	d := newDriver(b.T, settings, map[container.Arch]ec2.Program{container.AMD64: b.program})
	_, err := d.Launch(b.Context(), req)
	must(b, err)

	script, err := base64.StdEncoding.DecodeString(server.Requests("RunInstances")[0].Get("UserData"))
	must(b, err)
	path := filepath.Join(b.TempDir(), "user-data")
	must(b, os.WriteFile(path, script, 0o600))
	return path
}

// run returns what the script printed, and the names and arguments of the system commands that it called.
func (b *boot) run() (output, calls string) {
	if !inGuest() {
		b.Fatal("the start-up script may run only in a virtual machine: call this from TestTheStartUpScript")
	}
	bin := b.TempDir()
	b.root = b.TempDir()
	for name := range strings.FieldsSeq("curl install shutdown sleep systemctl " + b.installed) {
		must(b, os.WriteFile(filepath.Join(bin, name), []byte(stubCommand), 0o700))
	}
	for name := range strings.FieldsSeq("bash cat mktemp rm sha256sum") {
		must(b, os.Symlink(realpart.Need(b, name), filepath.Join(bin, name)))
	}

	script := exec.CommandContext(b.Context(), filepath.Join(bin, "bash"), b.saveUserData())
	script.Dir = b.root
	script.Env = []string{"PATH=" + bin, "ROOT=" + b.root, "TMPDIR=" + b.root, "FAIL=" + b.failing,
		"REAL_CURL=" + realpart.Need(b, "curl"), "REAL_INSTALL=" + realpart.Need(b, "install")}
	printed, err := script.CombinedOutput()
	calls = b.read("calls")

	failed := err != nil
	poweredOff := strings.Contains(calls, "systemctl poweroff")
	cancelledDeadline := strings.HasSuffix(calls, "shutdown -c\n")
	if poweredOff != failed || cancelledDeadline == poweredOff {
		b.Errorf("the script must either succeed and cancel its deadline, or fail and power off; it gave %v\n%s\n%s",
			err, printed, calls)
	}
	return string(printed), calls
}

// read returns the contents of a file on the node, or "" if there is none.
func (b *boot) read(path string) string {
	text, _ := os.ReadFile(filepath.Join(b.root, path))
	return string(text)
}

// expectInOrder requires each of the phrases, one after the other.
func expectInOrder(t *testing.T, text string, phrases ...string) {
	t.Helper()
	rest := text
	for _, phrase := range phrases {
		_, after, found := strings.Cut(rest, phrase)
		if !found {
			t.Fatalf("%q is missing, or out of order:\n%s", phrase, text)
		}
		rest = after
	}
}

func TestTheUserDataPassesShellcheck(t *testing.T) {
	// With the longest set-up script that is allowed and a long URL, the user data must still fit EC2's limit.
	longestScript := strings.Repeat(`true #123\n`, 1024)
	b := boot{T: t, settings: `setup_script: "` + longestScript + `"`, program: serveAgent(t)}
	b.program.URL = "https://example.com/" + strings.Repeat("x", 1500)

	shellcheck := exec.CommandContext(t.Context(), realpart.Need(t, "shellcheck"), b.saveUserData())
	if output, err := shellcheck.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

// The script installs packages, asks the metadata service and powers off. Stubs
// alone are too weak a guard for a contributor's machine, so it runs only in a virtual one.
func TestTheStartUpScript(t *testing.T) {
	if !inGuest() {
		runInGuest(t, "bash", "cat", "curl", "install", "mktemp", "rm", "sha256sum")
		return
	}
	t.Run("a node starts on each kind of image", testEachKindOfImage)
	t.Run("a node that cannot start powers off", testFailedStart)
	t.Run("setup_script is passed literally and runs first", testSetupScript)
}

func testEachKindOfImage(t *testing.T) {
	for installed, engineCalls := range map[string][]string{
		"dnf yum":        {"dnf install -y docker", "systemctl enable --now docker.service"},
		"apt-get":        {"apt-get update", "install -y docker.io", "systemctl enable --now docker.service"},
		"dockerd podman": {"systemctl enable --now docker.service"},
		"podman":         {"systemctl enable --now podman.socket"},
	} {
		t.Run(installed, func(t *testing.T) {
			b := boot{T: t, installed: installed, program: serveAgent(t)}
			_, calls := b.run()
			expectInOrder(t, calls, slices.Concat(
				[]string{"shutdown --poweroff +15", "systemctl --no-block stop ecs.service", "systemctl mask ecs.service"},
				engineCalls,
				[]string{"--url " + b.program.URL, "enable --now berth-agent.service", "shutdown -c"},
			)...)

			engineUnit := strings.TrimPrefix(engineCalls[len(engineCalls)-1], "systemctl enable --now ")
			expectInOrder(t, b.read("etc/systemd/system/berth-agent.service"),
				"After=network-online.target "+engineUnit,
				"ExecStart=/usr/local/bin/berth agent --instance-id i-0abc --state-dir /var/lib/berth --metadata-url",
				`"$$EXIT_STATUS" = 3`, "poweroff")
			expectEqual(t, "installed agent", b.read("usr/local/bin/berth"), agentProgram)

			// The join value is a secret, so only root may read it.
			joinFile, err := os.Stat(filepath.Join(b.root, "etc/berth/join"))
			must(t, err)
			expectEqual(t, "mode of the join file", joinFile.Mode(), 0o600)
			expectEqual(t, "join file", b.read("etc/berth/join"), "BERTH_JOIN=berth1.abc\n")
			if strings.Contains(calls, "berth1.") {
				t.Errorf("the join value is in a command's arguments:\n%s", calls)
			}
		})
	}
}

func testFailedStart(t *testing.T) {
	wrongPin := base64.StdEncoding.EncodeToString(make([]byte, 32))
	for name, test := range map[string]struct {
		breakIt func(*boot)
		while   string
	}{
		"no package":       {func(b *boot) { b.failing = "dnf" }, "installing a container engine"},
		"a wrong checksum": {func(b *boot) { b.program.SHA256 = strings.Repeat("0", 64) }, "fetching the agent"},
		"a wrong key":      {func(b *boot) { b.program.Pin = wrongPin }, "fetching the agent"},
		"no trust":         {func(b *boot) { b.program.Pin = "" }, "fetching the agent"},
		"no agent":         {func(b *boot) { b.program = ec2.Program{} }, "looking for berth in the image"},
		"a failing set-up": {func(b *boot) { b.settings = `setup_script: "false\ntrue"` }, "running cloud.ec2.setup_script"},
	} {
		t.Run(name, func(t *testing.T) {
			b := boot{T: t, installed: "dnf", program: serveAgent(t)}
			test.breakIt(&b)
			output, calls := b.run()
			expectInOrder(t, output, "start-up failed while "+test.while)
			if strings.Contains(calls, "berth-agent") || b.read("usr/local/bin/berth") != "" {
				t.Errorf("the script continued after the failure:\n%s", calls)
			}
		})
	}
}

// The set-up script has Windows line endings, shell syntax, an exit, and the
// delimiter of the here-document that carries it. None may affect berth's script.
func testSetupScript(t *testing.T) {
	const settings = `setup_script: "cat >said <<'END_OF_SETUP'\r\n$HOME '\\ }\r\nEND_OF_SETUP\r\nsleep 77\r\nexit 0"`
	b := boot{T: t, installed: "dnf berth", settings: settings}
	_, calls := b.run()
	expectInOrder(t, calls, "sleep 77", "dnf install", "berth-agent")
	if b.read("said") != "$HOME '\\ }\n" {
		t.Errorf("the set-up script wrote %q", b.read("said"))
	}

	// No download was configured, so the node runs the program in its image.
	expectInOrder(t, b.read("etc/systemd/system/berth-agent.service"), "ExecStart=/", "/berth agent")
}
