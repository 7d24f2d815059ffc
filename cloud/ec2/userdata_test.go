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
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/cloud/ec2"
	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire/socket"
)

const agentProgram = "the agent"

// standIn is every system command that the script can find. It notes its call,
// fails if $FAIL names it, and changes nothing outside $ROOT. Only a request for
// the agent, on loopback, reaches the real curl.
const standIn = `#!/bin/sh
name=${0##*/}
echo "$name $*" >>"$ROOT/calls"
[ "$name" != "$FAIL" ] || exit 1
for last; do :; done
case "$name $last" in
"curl https://127.0.0.1:"*) exec "$REAL_CURL" --noproxy '*' "$@" ;;
"curl "*/latest/api/token) echo a-token ;;
"curl "*/instance-id) case "$*" in *"token: a-token"*) echo i-0abc ;; *) exit 22 ;; esac ;;
"curl "*) exit 7 ;;
"install "*) [ "$1" = -d ] || exec "$REAL_INSTALL" "$1" "$2" "$3" "$4" "$ROOT$5" ;;
esac
`

// A boot is one run of a launch's user data among stand-ins.
type boot struct {
	*testing.T
	has      string // the commands that the image has, besides those that all have
	fail     string
	settings string
	program  ec2.Program
	root     string
}

func serveAgent(t *testing.T) ec2.Program {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, "%s", agentProgram) }))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return ec2.Program{URL: server.URL + "/berth?a='$(x)'&b", SHA256: fmt.Sprintf("%X", sha256.Sum256([]byte(agentProgram))), Pin: socket.Pin(server.Certificate())}
}

// userData returns the path of the script as EC2 received it.
func (b *boot) userData() string {
	face := startFace(b.T, fake.Options{})
	settings := "cloud: {driver: ec2, ec2: {image_id: ami-x86, " + b.settings + "}}\ninstance_types: [{name: m6i.large}]"
	_, req := launchOf(b.T, settings)
	_, err := open(b.T, settings, map[container.Arch]ec2.Program{container.AMD64: b.program}).Launch(b.Context(), req)
	must(b, err)
	script, err := base64.StdEncoding.DecodeString(face.Requests("RunInstances")[0].Get("UserData"))
	must(b, err)
	path := filepath.Join(b.TempDir(), "user-data")
	must(b, os.WriteFile(path, script, 0o600))
	return path
}

// run returns what the script printed, and the names and arguments of the system commands that it called.
func (b *boot) run() (output, calls string) {
	bin := b.TempDir()
	b.root = b.TempDir()
	for name := range strings.FieldsSeq("curl install shutdown sleep systemctl " + b.has) {
		must(b, os.WriteFile(filepath.Join(bin, name), []byte(standIn), 0o700))
	}
	for name := range strings.FieldsSeq("bash cat mktemp rm sha256sum") {
		must(b, os.Symlink(realpart.Need(b, name), filepath.Join(bin, name)))
	}
	script := exec.CommandContext(b.Context(), filepath.Join(bin, "bash"), b.userData())
	script.Dir = b.root
	script.Env = []string{"PATH=" + bin, "ROOT=" + b.root, "TMPDIR=" + b.root, "FAIL=" + b.fail,
		"REAL_CURL=" + realpart.Need(b, "curl"), "REAL_INSTALL=" + realpart.Need(b, "install")}
	printed, err := script.CombinedOutput()
	calls = b.read("calls")
	if poweredOff := strings.Contains(calls, "systemctl poweroff"); poweredOff != (err != nil) || poweredOff == strings.HasSuffix(calls, "shutdown -c\n") {
		b.Errorf("it must either succeed and cancel its deadline, or fail and power off; it gave %v\n%s\n%s", err, printed, calls)
	}
	return string(printed), calls
}

func (b *boot) read(path string) string {
	text, _ := os.ReadFile(filepath.Join(b.root, path))
	return string(text)
}

// expectInOrder requires each of the phrases, one after the other.
func expectInOrder(t *testing.T, text string, phrases ...string) {
	t.Helper()
	rest := text
	for _, phrase := range phrases {
		var found bool
		if _, rest, found = strings.Cut(rest, phrase); !found {
			t.Fatalf("%q is missing, or out of order:\n%s", phrase, text)
		}
	}
}

func TestTheUserDataPassesShellcheck(t *testing.T) {
	b := boot{T: t, settings: `setup_script: "` + strings.Repeat(`true #123\n`, 1024) + `"`, program: serveAgent(t)} // the longest that is allowed
	b.program.URL = "https://example.com/" + strings.Repeat("x", 1500)
	if output, err := exec.CommandContext(t.Context(), realpart.Need(t, "shellcheck"), b.userData()).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestANodeStartsOnEachKindOfImage(t *testing.T) {
	for has, engine := range map[string][]string{
		"dnf yum":        {"dnf install -y docker", "systemctl enable --now docker.service"},
		"apt-get":        {"apt-get update", "install -y docker.io", "systemctl enable --now docker.service"},
		"dockerd podman": {"systemctl enable --now docker.service"},
		"podman":         {"systemctl enable --now podman.socket"},
	} {
		t.Run(has, func(t *testing.T) {
			b := boot{T: t, has: has, program: serveAgent(t)}
			_, calls := b.run()
			expectInOrder(t, calls, append(append([]string{"shutdown --poweroff +15"}, engine...), "--url "+b.program.URL, "enable --now berth-agent.service", "shutdown -c")...)
			expectInOrder(t, b.read("etc/systemd/system/berth-agent.service"), "After=network-online.target "+strings.Fields(engine[len(engine)-1])[3],
				"ExecStart=/usr/local/bin/berth agent --instance-id i-0abc --state-dir /var/lib/berth --metadata-url", `"$$EXIT_STATUS" = 3`, "poweroff")
			join, err := os.Stat(filepath.Join(b.root, "etc/berth/join"))
			if err != nil || join.Mode() != 0o600 || b.read("etc/berth/join") != "BERTH_JOIN=berth1.abc\n" || b.read("usr/local/bin/berth") != agentProgram {
				t.Errorf("the join value is %q (%v), and the agent %q", b.read("etc/berth/join"), err, b.read("usr/local/bin/berth"))
			}
			if strings.Contains(calls, "berth1.") {
				t.Errorf("the join value is in a command's arguments:\n%s", calls)
			}
		})
	}
}

func TestANodeThatCannotStartPowersOff(t *testing.T) {
	for name, test := range map[string]struct {
		spoil func(*boot)
		while string
	}{
		"no package":       {func(b *boot) { b.fail = "dnf" }, "installing a container engine"},
		"a wrong checksum": {func(b *boot) { b.program.SHA256 = strings.Repeat("0", 64) }, "fetching the agent"},
		"a wrong key":      {func(b *boot) { b.program.Pin = base64.StdEncoding.EncodeToString(make([]byte, 32)) }, "fetching the agent"},
		"no trust":         {func(b *boot) { b.program.Pin = "" }, "fetching the agent"},
		"no agent":         {func(b *boot) { b.program = ec2.Program{} }, "looking for berth in the image"},
		"a failing set-up": {func(b *boot) { b.settings = `setup_script: "false\ntrue"` }, "running cloud.ec2.setup_script"},
	} {
		t.Run(name, func(t *testing.T) {
			b := boot{T: t, has: "dnf", program: serveAgent(t)}
			test.spoil(&b)
			output, calls := b.run()
			if expectInOrder(t, output, "start-up failed while "+test.while); strings.Contains(calls, "berth-agent") || b.read("usr/local/bin/berth") != "" {
				t.Errorf("it went on:\n%s", calls)
			}
		})
	}
}

func TestTheSetUpScriptStaysTextAndRunsFirst(t *testing.T) {
	b := boot{T: t, has: "dnf berth", settings: `setup_script: "cat >said <<'END_OF_SETUP'\r\n$HOME '\\ }\r\nEND_OF_SETUP\r\nsleep 77\r\nexit 0"`}
	_, calls := b.run()
	if expectInOrder(t, calls, "sleep 77", "dnf install", "berth-agent"); b.read("said") != "$HOME '\\ }\n" {
		t.Errorf("it wrote %q", b.read("said"))
	}
	expectInOrder(t, b.read("etc/systemd/system/berth-agent.service"), "ExecStart=/", "/berth agent") // the image's own
}
