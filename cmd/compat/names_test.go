package compat_test

// Scripts, alert rules and settings files refer to berth by name. The tests in this file list the names
// that each program has, and check that none of the released ones is gone.

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func checkNamesRemain(t *testing.T, kind string, released, current []string) {
	t.Helper()
	if len(released) == 0 {
		t.Fatalf("found no %s in the released program, so nothing was compared", kind)
	}
	for _, name := range released {
		if !slices.Contains(current, name) {
			t.Errorf("the released %s %q is gone", kind, name)
		}
	}
}

func testCommandsAndFlags(t *testing.T, berth programs) {
	c := newCluster(t, "")
	checkNamesRemain(t, "command or flag", commandsAndFlags(c, berth.released), commandsAndFlags(c, berth.current))
}

var (
	// flagInHelp matches the start of a line such as "  -f, --follow   keep printing".
	flagInHelp = regexp.MustCompile(`(?m)^ {2,6}(?:(-\w), )?(--[\w-]+)`)

	// completedName matches a line of shell completion, which is a name, a tab and a description.
	completedName = regexp.MustCompile(`(?m)^([\w-]+)\t`)
)

// commandsAndFlags lists a command, its flags, and the same for each subcommand, in the form "token create --role".
func commandsAndFlags(c *cluster, program string, command ...string) []string {
	prefix := strings.Join(append([]string{"berth"}, command...), " ")
	names := []string{prefix}

	help := c.run(program, slices.Concat(command, []string{"--help"})...)
	for _, match := range flagInHelp.FindAllStringSubmatch(help, -1) {
		names = append(names, prefix+" "+match[2])
		if shorthand := match[1]; shorthand != "" {
			names = append(names, prefix+" "+shorthand+", "+match[2])
		}
	}

	// Completing `berth help COMMAND` lists the subcommands, however the help text lays them out.
	completions := c.run(program, slices.Concat([]string{"__complete", "help"}, command, []string{""})...)
	for _, match := range completedName.FindAllStringSubmatch(completions, -1) {
		subcommand := append(slices.Clone(command), match[1])
		names = append(names, commandsAndFlags(c, program, subcommand...)...)
	}
	return names
}

func testMetricsAndRoutes(t *testing.T, berth programs) {
	released := startUsedCluster(t, berth.released)
	current := startUsedCluster(t, berth.current)
	checkNamesRemain(t, "metric or label", metricsAndLabels(released), metricsAndLabels(current))
	checkNamesRemain(t, "route or parameter", routesAndParameters(released), routesAndParameters(current))
}

// startUsedCluster starts a cluster and runs a container on it, because some metrics appear only after that.
func startUsedCluster(t *testing.T, program string) *cluster {
	c := newCluster(t, "")
	c.start(program)
	c.submit(program, `{command: ["true"]}`)
	c.wait(program, "c-1")
	return c
}

var (
	metricSample = regexp.MustCompile(`(?m)^(berth_\w+)(\{.*\})? `)
	metricLabel  = regexp.MustCompile(`(\w+)="`)
)

// metricsAndLabels lists berth's own metrics and their labels, in the forms "berth_nodes" and "berth_nodes{type}".
func metricsAndLabels(c *cluster) []string {
	var names []string
	for _, sample := range metricSample.FindAllStringSubmatch(c.get(adminToken, "/metrics"), -1) {
		metric := sample[1]
		names = append(names, metric)
		for _, label := range metricLabel.FindAllStringSubmatch(sample[2], -1) {
			names = append(names, metric+"{"+label[1]+"}")
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// routesAndParameters lists what the OpenAPI document describes, in the form "get /api/v1/usage since".
func routesAndParameters(c *cluster) []string {
	type operation struct {
		Parameters []struct {
			Name string `json:"name"`
		} `json:"parameters"`
	}
	type openAPI struct {
		Paths map[string]map[string]operation `json:"paths"`
	}

	var names []string
	for path, operations := range decode[openAPI](c.t, c.get(adminToken, "/openapi.json")).Paths {
		for method, operation := range operations {
			route := method + " " + path
			names = append(names, route)
			for _, parameter := range operation.Parameters {
				names = append(names, route+" "+parameter.Name)
			}
		}
	}
	return names
}

// testSettings checks that the current program accepts the release's settings files. It also checks what
// the released `berth config show` makes of each, since that spells out every setting that has a default.
func testSettings(t *testing.T, berth programs, sourceDir string) {
	optionalSettings, err := filepath.Abs("testdata/optional-settings.yaml")
	if err != nil {
		t.Fatal(err)
	}
	files := []string{
		optionalSettings,
		filepath.Join(sourceDir, "docs/examples/berth.yaml"),
		filepath.Join(sourceDir, "docs/examples/ec2.yaml"),
	}

	c := newCluster(t, "")
	for _, file := range files {
		c.run(berth.current, "config", "check", file)

		withDefaults := c.path("with-defaults-" + filepath.Base(file))
		writeFile(t, withDefaults, c.run(berth.released, "config", "show", file))
		c.run(berth.current, "config", "check", withDefaults)
	}
}
