package explain_test

import (
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/lib/wire"
)

func TestFailureLine(t *testing.T) {
	tests := map[string]struct {
		console   string
		want      string
		wantKnown bool
	}{
		"the download is still being retried": {
			console: "[   20.1] cloud-init[900]: curl: (28) Failed to connect to berth port 9280\n" +
				"[   21.0] audit: error 2\nlogin:",
			want:      "curl: (28) Failed to connect to berth port 9280",
			wantKnown: true,
		},
		"the script gave up": {
			console: "[ 9.0] cloud-init[900]: setup: line 1: foo: command not found\n" +
				"[ 9.1] cloud-init[900]: berth: start-up failed while running cloud.ec2.setup_script; powering off\n" +
				"[ 9.9] reboot: Power down",
			want: "berth: start-up failed while running cloud.ec2.setup_script; powering off " +
				"(after: setup: line 1: foo: command not found)",
			wantKnown: true,
		},
		"the agent cannot connect, after a download that needed a retry": {
			console: "curl: (6) Could not resolve host\n[ 30.0] berth[77]: time=2030-01-01T00:00:00Z level=WARN " +
				`msg="no connection to the dispatcher; retrying" error="Get \"https://berth\": i/o timeout"`,
			want:      `no connection to the dispatcher: Get "https://berth": i/o timeout`,
			wantKnown: true,
		},
		"some other error": {console: "mount: failed\nlogin:", want: "mount: failed"},
		"no error":         {console: "Booting\nStarting sshd\n", want: "Starting sshd"},
		"nothing":          {},
	}
	for name, test := range tests {
		line, isKnown := explain.FailureLine(test.console)
		if line != test.want || isKnown != test.wantKnown {
			t.Errorf("%s: got %q, %t; want %q, %t", name, line, isKnown, test.want, test.wantKnown)
		}
	}
}

func TestCleanLog(t *testing.T) {
	const secret = "0123456789abcdef0123456789abcdef"
	join := wire.Join{URL: "https://berth", Secret: secret}.Encode()
	tests := map[string]struct{ log, want string }{
		"control characters":    {"\x1b[1;31mred\x1b[0m\x00\a\u202e\r\nnext", "red\nnext"},
		"the join value":        {"BERTH_JOIN=" + join + " set", "BERTH_JOIN=[redacted] set"},
		"a wrapped join value":  {join[:40] + "\r\n" + join[40:], "[redacted]\n[redacted]"},
		"an interrupted secret": {secret[:8] + "\x00" + secret[8:], "[redacted]"},
		"too many lines":        {strings.Repeat("x", 200) + "\nlast", "last"},
	}
	for name, test := range tests {
		if got := explain.CleanLog(test.log, 100, []string{secret, join}); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
