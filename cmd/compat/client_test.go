package compat_test

import (
	"regexp"
	"strings"
	"testing"
)

// testReleasedClient runs the released command line against the current dispatcher, as a user would
// who has not upgraded yet.
func testReleasedClient(t *testing.T, berth programs) {
	c := newCluster(t, "")
	c.start(berth.current)
	c.submit(berth.released, `
- {name: first, owner: ann, hold: true, labels: {project: genomes}, command: [echo, one]}
- {name: second, after: [first], command: [echo, two]}
- {name: third, after: [first], command: [echo, three]}
`)
	token := c.createToken(berth.released, "ann")

	// Each step builds on the earlier ones. The patterns match codes, ids and numbers, never the server's prose.
	steps := []struct {
		command    string
		wantOutput string // A regular expression.
	}{
		{"ps", `c-1 .*first .*pending.*held`},
		{"why c-2", `dependency`},
		{"hold c-3", `1 container`},
		{"ps c-3", `held`},
		{"prioritize --priority 7 c-2", `1 container`},
		{"ps --json c-2", `"priority": 7`},
		{"cancel c-3", `1 container`},
		{"release --label project=genomes", `1 container`},
		{"wait --timeout 90s c-1 c-2", ``},
		{"ps --state cancelled", `c-3`},
		{"logs c-1", `^one\n$`},
		{"logs --follow c-2", `^two\n$`},
		{"run -- echo hello", `^hello\n$`},
		{"why c-1", `(?s)held.*running.*complete`},
		{"why --json", `"complete": 3`},
		{"status", `3 complete`},
		{"nodes", `n-1 .*small`},
		{"nodes hold n-1", ``},
		{"nodes --json", `"held": true`},
		{"nodes resume n-1", ``},
		{"decisions --action launch", `small`},
		{"usage --by label:project", `genomes`},
		{"token list", token.ID + ` +ann +user`},
		{"token revoke " + token.ID, ``},

		// These two parse /api/v1/settings strictly, so they fail if that reply has a key or a form
		// that the release does not know.
		{"simulate --since 2000-01-01T00:00:00Z --json", `"completed": 3`},
		{"tune --since 2000-01-01T00:00:00Z", `max_nodes`},

		{"nodes drain n-1", ``},
	}
	for _, step := range steps {
		output := c.run(berth.released, strings.Fields(step.command)...)
		if !regexp.MustCompile(step.wantOutput).MatchString(output) {
			t.Errorf("the output of `berth %s` does not match %q:\n%s", step.command, step.wantOutput, output)
		}
	}
}
