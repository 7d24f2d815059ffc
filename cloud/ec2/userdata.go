package ec2

import (
	_ "embed" // for the script
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/lib/wire"
)

// script is all of the user data but its settings, which take the place of settingsLine.
//
//go:embed userdata.sh
var script string

const (
	settingsLine = "# SETTINGS\n"
	// spareMinutes lets the dispatcher be the one that gives up on a slow node, and say why.
	spareMinutes = 5
)

// userData returns the start-up script of a launch's instances.
func (d *Driver) userData(req cloud.LaunchRequest) string {
	program := d.programs[req.Offering.Arch]
	var settings strings.Builder
	fmt.Fprintf(&settings, "%s=%s\n", wire.JoinVariable, req.Join) // it is made to need no quotes
	for _, variable := range [...]struct{ name, value string }{
		{"agent_url", program.URL},
		{"agent_sha256", strings.ToLower(program.SHA256)},
		{"agent_pin", program.Pin},
		{"runtime", string(d.config.Runtime)},
		{"deadline_minutes", fmt.Sprint(int(math.Ceil(time.Duration(d.config.Pool.BootTimeout).Minutes())) + spareMinutes)},
	} {
		fmt.Fprintf(&settings, "%s='%s'\n", variable.name, strings.ReplaceAll(variable.value, "'", `'\''`))
	}
	fmt.Fprintf(&settings, "setup_script() {\n\tcat %s}\n", hereDocument(d.config.Cloud.EC2.SetupScript))
	return strings.Replace(script, settingsLine, settings.String(), 1)
}

// hereDocument returns the redirection that gives a command the text, whatever is in it.
func hereDocument(text string) string {
	end := "END_OF_SETUP"
	for strings.Contains(text, end) {
		end += "_"
	}
	return fmt.Sprintf("<<'%s'\n%s\n%[1]s\n", end, strings.TrimSuffix(strings.ReplaceAll(text, "\r\n", "\n"), "\n"))
}
