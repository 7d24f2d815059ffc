package ec2

import (
	_ "embed" // for userDataTemplate
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/wire"
)

// userDataTemplate is the start-up script of every node. It runs the operator's
// set-up script, installs a container engine, downloads the agent and starts it.
//
// The file is sent as it is, comments included, so edit it with care:
//
//   - EC2 limits user data to 16 KiB, of which cloud.ec2.setup_script may use 10.
//   - After any change, a launch that is repeated across an upgrade no longer
//     matches its client token. EC2 refuses it, and only listings can settle it.
//
//go:embed userdata.sh
var userDataTemplate string

const (
	// settingsPlaceholder is the line of the template that a launch's settings replace.
	settingsPlaceholder = "# SETTINGS\n"

	// A node that is still booting powers itself off this long after
	// pool.boot_timeout. The delay lets the dispatcher give up first, and record why.
	powerOffDelayMinutes = 5
)

// userData returns the start-up script for the instances of a launch.
func (d *Driver) userData(req cloud.LaunchRequest) string {
	program := d.programs[req.Offering.Arch]
	bootTimeoutMinutes := int(math.Ceil(time.Duration(d.config.Pool.BootTimeout).Minutes()))

	lines := []string{
		wire.JoinVariable + "=" + req.Join, // The join value's encoding needs no quotes.
		"agent_url=" + shellQuote(program.URL),
		"agent_sha256=" + shellQuote(strings.ToLower(program.SHA256)),
		"agent_pin=" + shellQuote(program.Pin),
		"runtime=" + shellQuote(string(d.config.Runtime)),
		"deadline_minutes=" + shellQuote(strconv.Itoa(bootTimeoutMinutes+powerOffDelayMinutes)),

		// This shell function only prints the operator's script. The template runs
		// that in a separate shell, where an "exit" cannot end the start-up.
		"setup_script() {",
		"\tcat " + hereDocument(d.config.Cloud.EC2.SetupScript),
		"}",
	}
	settings := strings.Join(lines, "\n") + "\n"
	return strings.Replace(userDataTemplate, settingsPlaceholder, settings, 1)
}

// shellQuote quotes value so that the shell reads it as one literal word.
func shellQuote(value string) string {
	return "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
}

// hereDocument returns a shell redirection that passes text to a command with no
// expansion. Windows line endings become Unix ones.
func hereDocument(text string) string {
	delimiter := "END_OF_SETUP"
	for strings.Contains(text, delimiter) {
		delimiter += "_"
	}
	body := strings.TrimSuffix(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	return fmt.Sprintf("<<'%s'\n%s\n%s", delimiter, body, delimiter)
}
